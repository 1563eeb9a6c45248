"""`python -m symred`."""

from symred.cli import main

main()
