"""The `symred` command."""

import logging
import sys

from symred.cli.commands import app
from symred.errors import UserError


def main(arguments: list[str] | None = None) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("symred").setLevel(logging.INFO)
    try:
        app(arguments, prog_name="symred")
    except (UserError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
