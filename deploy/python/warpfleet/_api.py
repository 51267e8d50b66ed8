"""The module's functions, `run` and `results`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ._arguments import AxisValue, FilePath, axis_option, label_options, listed, place_options, target_options
from ._command import ask
from ._errors import BadInputError, RunFailedError, WarpfleetError
from ._records import Record, records_of

MAX_QUOTED_REASONS = 3


def run(
    files: FilePath | Iterable[FilePath],
    *,
    targets: str | Iterable[str] | None = None,
    axes: Mapping[str, AxisValue | Iterable[AxisValue]] | None = None,
    labels: Mapping[str, object] | None = None,
    db: FilePath | None = None,
    coordinator: str | None = None,
    options: str | Iterable[str] = (),
    check: bool = True,
) -> list[Record]:
    """Runs matrices, benchmark files or built-ins as `warpfleet run` does, and returns a record for each result.

    `targets` and `axes` replace the files' own, and `labels` are stored with the run. `options` are more arguments
    for the command, such as `["--counters"]`.

    Raises `BadInputError` if a file or an argument is invalid. Raises `RunFailedError` if the run did not finish
    and, unless `check` is false, if a cell failed or every cell was skipped.
    """
    paths = [os.fspath(path) for path in listed(files)]
    if not paths:
        raise BadInputError("`files` is empty")
    arguments = [
        *target_options(targets),
        *(axis_option(name, values) for name, values in (axes or {}).items()),
        *label_options(labels or {}),
        *place_options(db, coordinator),
        *listed(options),
    ]
    answer = ask("run", arguments, paths)

    records = records_of(answer.document)
    if answer.failure is not None and (check or answer.document["state"] != "done"):
        raise RunFailedError("\n".join([answer.failure, *first_reasons(records)]), records)
    return records


def results(run_id: int | None = None, *, db: FilePath | None = None, coordinator: str | None = None) -> list[Record]:
    """Returns the records of a stored run, by default the latest, whether or not its cells succeeded."""
    answer = ask("results", place_options(db, coordinator), [] if run_id is None else [str(run_id)])
    if answer.failure is not None:
        raise WarpfleetError(answer.failure)
    return records_of(answer.document)


def first_reasons(records: list[Record]) -> list[str]:
    """Says why cells failed or, if none did, why they were skipped."""
    failed = [record for record in records if record["status"] == "failed"]
    skipped = [record for record in records if record["status"] == "skipped"]
    reasons = [f"  {record['benchmark']} on {record['target']}: {record['reason']}" for record in failed or skipped]
    return list(dict.fromkeys(reasons))[:MAX_QUOTED_REASONS]
