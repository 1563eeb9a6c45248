"""One run of a study: `python -m symred.app.cli.worker FOLDER`."""

import sys
from pathlib import Path

from symred.app.cli import main
from symred.app.pipeline.lifeline import hold

if __name__ == "__main__":
    hold()
    main(["run", str(Path(sys.argv[1], "config.toml")), "--out", sys.argv[1]])
