"""One run of a study: `python -m symred.cli.worker FOLDER`."""

import sys
from pathlib import Path

from symred.cli import main
from symred.pipeline.lifeline import hold

if __name__ == "__main__":
    hold()
    main(["run", str(Path(sys.argv[1], "config.toml")), "--out", sys.argv[1]])
