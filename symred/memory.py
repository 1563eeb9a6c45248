"""A guard against requests that no machine of this size can hold."""

import psutil

from symred.errors import UserError


def require_memory(size: int, what: str) -> None:
    total = psutil.virtual_memory().total
    if size > total:
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. Ask for less at a time."
        )
