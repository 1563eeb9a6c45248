"""The `symred` command."""

import io
import logging
import sys
import warnings

from symred.app.cli.commands import app
from symred.errors import ModelWarning, UserError
from symred.machine import importing


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake exits with status 2 and no traceback."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("symred").setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A Windows code page has no φ or ω.
            stream.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings(), importing():
            warnings.simplefilter("always", ModelWarning)
            warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
            app(arguments, prog_name="symred")
    except (UserError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
