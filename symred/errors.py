"""The one error and the one warning that users are meant to see."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake that the user can mend. The command line shows it without a traceback.

    Example:
        >>> raise UserError("`dt` must be positive.")
        Traceback (most recent call last):
        symred.errors.UserError: `dt` must be positive.
    """


class ModelWarning(UserWarning):
    """A model or a forecast should not be trusted, for the reason given.

    Example:
        >>> import warnings
        >>> warnings.simplefilter("error", ModelWarning)  # doctest: +SKIP
    """


def warn(message: str) -> None:
    """Issue a `ModelWarning`. Python shows it every time, and not once for each line of code."""
    warnings.warn_explicit(message, ModelWarning, "symred", 0, registry={})


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among the `known` ones, with the nearest as a hint."""
    by_lower = {choice.lower(): choice for choice in sorted(known)}
    close = get_close_matches(name.lower(), by_lower, n=1)
    hint = f" Did you mean '{by_lower[close[0]]}'?" if close else ""
    choices = ", ".join(by_lower.values()) or "none"
    return UserError(f"Unknown {what} '{name}'.{hint} Known: {choices}.")
