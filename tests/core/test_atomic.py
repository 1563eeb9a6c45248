import subprocess
import sys

from symred.atomic import replacing, write_text

KILLED = """
import os, pathlib, sys
from symred.atomic import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(1)
"""


def test_a_write_removes_the_draft_of_a_killed_process_and_not_of_a_living_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, path := tmp_path / "a[1].txt"])
    (abandoned,) = tmp_path.iterdir()
    with replacing(path) as draft:
        draft.write_text("last")
        write_text(path, "first")
        assert (draft.exists(), abandoned.exists()) == (True, False)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["last"]
