"""Flattens the JSON of a run into one record for each result."""

from __future__ import annotations

from typing import Any

Record = dict[str, Any]

# The entries of these maps in a result become columns. As in the CSV, only those that could collide get a prefix.
COLUMN_PREFIXES = {"axes": "axis.", "metrics": "", "counters": "", "resources": "", "environment": "environment."}


def records_of(run: dict[str, Any]) -> list[Record]:
    labels = {f"label.{key}": value for key, value in run["labels"].items()}
    return [{"run": run["run"], **flattened(result), "commit": run["commit"], **labels} for result in run["results"]]


def flattened(result: dict[str, Any]) -> Record:
    record: Record = {}
    for field, value in result.items():
        if field in COLUMN_PREFIXES:
            record.update({COLUMN_PREFIXES[field] + name: entry for name, entry in value.items()})
        else:
            record[field] = value
    return record
