"""`python -m symred`."""

from symred.app.cli import main

main()
