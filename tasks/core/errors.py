"""Failures that a user can mend, each with its exit status. Any other exception is a bug."""

import difflib
import re
from collections.abc import Iterable

GATES_FAILED = 4
NEEDS_EXTRA = "{} needs more packages. Install Linewarden with its `{}` extra."


def masked(text: str) -> str:
    """Return the text with the password of each address in it replaced by stars."""
    return re.sub(r"(://[^/\s:@]*:)\S*(@)|(password=)[^\s&]+", r"\1\3***\2", text)


class LinewardenError(Exception):
    """A failure that is shown as one message, with `status` as the exit status."""

    status: int

    def __init__(self, message: str) -> None:
        super().__init__(masked(message))


class UsageError(LinewardenError):
    """A wrong call, setting or path."""

    status = 2


class Diverged(UsageError):
    """A loss stopped being a number."""


class SuiteError(UsageError):
    """A suite of expectations cannot be read or checked. That says nothing of the data."""


class DataError(LinewardenError):
    """The data failed validation."""

    status = 3


class Refused(LinewardenError):
    """A decision was refused, or a record does not match what it describes."""

    status = 5


class ServiceError(LinewardenError):
    """A disk, server or download failed."""

    status = 6


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Return a sentence on a name that is not among the known ones, with the nearest right one."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name).casefold(), known, n=1, cutoff=0.5)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(known) or 'none'}."
    return f"unknown {kind} {name!r}. {advice}"
