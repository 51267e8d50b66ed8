"""The exceptions that the module raises."""

from __future__ import annotations

from collections.abc import Iterable

from ._records import Record


class WarpfleetError(Exception):
    """Warpfleet could not do what it was asked. The message is the command's own, if the command was started."""


class BadInputError(WarpfleetError, ValueError):
    """A file or an argument is invalid, and nothing has run."""


class RunFailedError(WarpfleetError):
    """A cell failed, every cell was skipped, or the run did not finish. `records` has the results that there are."""

    def __init__(self, message: str, records: Iterable[Record] = ()) -> None:
        super().__init__(message)
        self.records = list(records)
