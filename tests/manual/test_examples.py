"""The manual's Python runs as it stands, each piece in an empty folder and a new interpreter."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import symred

ROOT = Path(__file__).parents[2]
GALLERY = ROOT / "examples" / "gallery"
SOUND = "This model passes every check against the data."


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def python_of(page):
    return "".join(re.findall(r"^```python\n(.*?)^```$", read(page), re.DOTALL | re.MULTILINE))


def printed_by(code, folder):
    """A `ModelWarning` fails the example, since the manual should show sound models."""
    (folder / "example.py").write_text(code, encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "example.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "ModelWarning" not in done.stderr
    return done.stdout


def test_the_start_is_ten_lines_and_the_same_in_the_readme():
    assert python_of("README.md") == python_of("docs/index.md")
    assert len(python_of("README.md").splitlines()) <= 10


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: symred\.(\w+)$", read("docs/api.md"), re.MULTILINE)
    assert sorted(listed) == sorted(symred.__all__)


@pytest.mark.manual
def test_the_start(tmp_path):
    printed = printed_by(python_of("docs/index.md"), tmp_path)
    assert SOUND in printed
    assert "The dimension is estimated as 2" in printed
    assert SOUND in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.manual
@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("python", SOUND),
        ("equations", "identified"),
        ("fields", "identified"),
        ("branches", "hopf 24.7"),
        ("meshes", SOUND),
        ("parameters", "test interpolation"),
        ("finding-symmetry", "confirmed  u(x) → -u(-x)"),
    ],
)
def test_the_blocks_of_a_page_run_in_order(page, expected, tmp_path):
    assert expected in printed_by(python_of(f"docs/{page}.md"), tmp_path)


@pytest.mark.manual
def test_the_notebook(tmp_path):
    import nbclient
    import nbformat

    notebook = nbclient.execute(nbformat.read(GALLERY / "chaos.ipynb", 4), cwd=str(tmp_path))
    outputs = nbformat.writes(notebook)
    assert SOUND in outputs
    assert "image/png" in outputs


@pytest.mark.manual
@pytest.mark.parametrize("name", sorted(path.stem for path in GALLERY.glob("*.py")))
def test_an_example_draws_the_figure_that_the_gallery_shows(name, tmp_path):
    printed_by(read(GALLERY / f"{name}.py"), tmp_path)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert f"figures/gallery/{name}.png" in read("docs/gallery.md")
