"""The errors that reach users as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message names the file or value and the cause; the exit status is 2."""


class MissingDataError(InputError):
    """A data file is absent. The runner adds the suite's advice on where to get it."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no `what`, with the nearest known name or else all of them."""
    choices = list(known)
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return f"unknown {what} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {what} {name!r}; choose from: {', '.join(choices) or '(none)'}"
