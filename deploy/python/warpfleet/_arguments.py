"""Turns Python values into the command's options, and refuses those that the command would read as something else."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Union

from ._errors import BadInputError

FilePath = Union[str, "os.PathLike[str]"]
AxisValue = Union[int, float, bool, str]


def without_numpy(value: object) -> object:
    """Gives Python's own number or list for a scalar, an array or a column of NumPy or pandas."""
    return value.tolist() if hasattr(value, "tolist") else value


def listed(items: object) -> list[Any]:
    """A single value stands for a list of one. A string is a single value, and not a list of letters."""
    items = without_numpy(items)
    if isinstance(items, (str, bytes)) or not isinstance(items, Iterable):
        return [items]
    return list(items)


def target_options(targets: str | Iterable[str] | None) -> list[str]:
    if targets is None:
        return []
    patterns = listed(targets)
    if not patterns:
        raise BadInputError("`targets` is empty; pass None for the files' own targets")
    return [f"--target={pattern}" for pattern in patterns]


def axis_option(name: str, values: AxisValue | Iterable[AxisValue]) -> str:
    if "=" in name or "," in name:
        raise BadInputError(f"{name!r} is not the name of one axis")
    return f"--axis={name}={','.join(axis_text(name, value) for value in listed(values))}"


def axis_text(name: str, value: object) -> str:
    plain = without_numpy(value)
    if isinstance(plain, bool):
        return "true" if plain else "false"
    if isinstance(plain, (int, float)):
        return str(plain)
    if not isinstance(plain, str):
        raise BadInputError(f"the axis `{name}` takes numbers, booleans and strings, but not {value!r}")

    # `--axis` splits at commas, drops empty values, and trims the others.
    if not plain or "," in plain or plain != plain.strip().strip("[]\"'"):
        raise BadInputError(
            f"the axis `{name}` cannot be given {plain!r} from Python: a value that is empty, has a comma, "
            "or starts or ends with a space, a bracket or a quote must stand in the file"
        )
    return plain


def label_options(labels: Mapping[str, object]) -> list[str]:
    for key in labels:
        if "=" in key:
            raise BadInputError(f"the key of a label cannot contain `=`, as {key!r} does")
    return [f"--label={key}={value}" for key, value in labels.items()]


def place_options(db: FilePath | None, coordinator: str | None) -> list[str]:
    options = []
    if db is not None:
        options.append(f"--db={os.fspath(db)}")
    if coordinator is not None:
        options.append(f"--coordinator={coordinator}")
    return options
