"""Notes with which constants and options a program compiles its Triton kernels, which no cubin tells.

Python imports this file at its start, because its folder leads PYTHONPATH. The notes go into that folder.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
# Benchmark files know Triton's other names for types.
TYPE_NAMES = {"fp16": "f16", "fp32": "f32", "fp64": "f64", "i1": "bool", "u1": "bool"}


def as_python(value: Any) -> str:
    value = getattr(value, "value", value) if type(value).__name__ == "constexpr" else value
    if isinstance(value, tuple):
        return "(" + "".join(as_python(item) + "," for item in value) + ")"
    if isinstance(value, float):
        return f"float('{value}')"
    if hasattr(value, "codegen_name"):
        return f"tl.{value.codegen_name()}"
    return str(getattr(value, "__name__", repr(value)))


def describe_parameter(name: str, signature: Any, constant: Any) -> dict[str, Any]:
    if signature == "constexpr":
        return {"kind": "constant", "name": name, "python": as_python(constant)}
    if descriptor := re.match(r"tensordesc<(\w+)\[([\d, ]+)\]", str(signature)):
        block = [int(side) for side in descriptor[2].split(",")]
        return {
            "kind": "descriptor",
            "name": name,
            "type": TYPE_NAMES.get(descriptor[1], descriptor[1]),
            "block": block,
        }
    if plain := re.fullmatch(r"(\*k?)?(\w+)", str(signature)):
        return {"kind": "pointer" if plain[1] else "scalar", "name": name, "type": TYPE_NAMES.get(plain[2], plain[2])}
    return {"kind": "other", "name": name}


def note_compilation(source: Any, metadata: dict[str, Any], files: dict[str, str]) -> None:
    function = source.fn.fn
    parameters = [
        describe_parameter(name, source.signature[name], source.constants.get((index,)))
        for index, name in enumerate(source.fn.arg_names)
    ]
    note = {"file": os.path.abspath(function.__code__.co_filename), "function": function.__name__}
    options = {key: metadata.get(key) for key in ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion")}
    cache_folder = os.path.basename(os.path.dirname(next(iter(files.values()))))
    with open(os.path.join(FOLDER, f"{cache_folder}.json"), "w") as file:
        json.dump({**note, **options, "parameters": parameters}, file)


def listen(*, src: Any, metadata: dict[str, Any], metadata_group: dict[str, str], **_: Any) -> None:
    # The program must go on, whatever this release of Triton passes.
    with contextlib.suppress(Exception):
        note_compilation(src, metadata, metadata_group)


class KnobsFinder(MetaPathFinder):
    """Sets Triton's listener as soon as the program imports Triton. Importing it here would slow down every Python."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "triton.knobs":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_listen(knobs: ModuleType) -> None:
            execute(knobs)
            knobs.compilation.listener = listen

        spec.loader.exec_module = execute_and_listen
        return spec if isinstance(spec, ModuleSpec) else None


def import_hidden_namesake() -> None:
    """Runs the `sitecustomize` that Python would have found without this one."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != FOLDER]
    own_module = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError:
        sys.modules[__name__] = own_module


sys.meta_path.insert(0, KnobsFinder())
import_hidden_namesake()
