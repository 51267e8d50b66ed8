"""Writes a first benchmark file for a kernel. Its autotuner's configurations become axes, and the rest is guessed."""

import ast
import json
import re
from typing import Any

import triton.language as tl
from triton.runtime.autotuner import Autotuner

from .arguments import Json
from .errors import BadCall
from .kernel import Kernel, kernel_names
from .partial_module import PartialModule
from .usage import called_name, memory_uses

OPTION_KEYS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
SIZE = 1024
BLOCK_SIDE = 64
INDEX_NAME = re.compile(r"idx|index|indices|seqlen|offset|ids|label|target|lock", re.IGNORECASE)
FLOAT_NAME = re.compile(r"eps|scale|alpha|beta|^p$|_p$|prob|temperature|softcap|^lr$", re.IGNORECASE)
FLAG_NAME = re.compile(r"^(is|has|use|store|return|do|need|even|output)_|causal|specialize|fp8", re.IGNORECASE)


def draft(module: PartialModule, wanted: str, source_key: str) -> Json:
    names = launchable_names(module)
    if not wanted and not names:
        raise BadCall("there is no @triton.jit function in it")
    file = Draft(Kernel(module, wanted or names[0]))
    return {
        "text": file.text(source_key),
        "kernel": file.kernel.name,
        "other_kernels": [name for name in names if name != file.kernel.name],
        "guesses": list(file.guesses),
    }


def launchable_names(module: PartialModule) -> list[str]:
    """Leaves out the functions that other functions call, since a kernel is launched with `kernel[grid](...)`."""
    calls = [node for each in module.statements for node in ast.walk(each.node) if isinstance(node, ast.Call)]
    called = {called_name(call) for call in calls if isinstance(call.func, ast.Name)}
    return [name for name in dict.fromkeys(kernel_names(module)) if name not in called]


def toml(value: Any) -> str:
    """Writes a value of an axis."""
    if isinstance(value, tl.dtype):
        return json.dumps(repr(value).replace("triton.language.", "tl."))
    return json.dumps(value if isinstance(value, bool | int | float | str) else repr(value), ensure_ascii=False)


class Draft:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.uses = memory_uses(kernel.function)
        self.guesses = {"sizes": "every size is `size`, and a buffer holds its square", "grid": "it is one program"}
        self.constexprs: dict[str, str] = {}
        self.options: dict[str, str] = {}
        self.arguments: list[str] = []
        # The values that differ among the autotuner's configurations, by their names.
        self.tuning: dict[str, list[str]] = {}

        for wrapper in kernel.wrappers:
            if isinstance(wrapper, Autotuner):
                self.add_configurations([config.all_kwargs() for config in wrapper.configs])
        supplied = kernel.decorated_names()
        for parameter in kernel.function.params:
            if parameter.name in supplied:
                continue
            if not parameter.is_constexpr:
                self.arguments.append(f"{{ name = {toml(parameter.name)}, {self.argument(parameter)} }}")
            elif parameter.has_default:
                self.guesses[parameter.name] = f"it is the default, {parameter.default!r}, but a launch may set it"
            else:
                self.add_constexpr(parameter.name)
        self.mark_default_options(supplied)

    def mark_default_options(self, supplied: set[str]) -> None:
        """Any launch has warps. The other options are marked if some call in the file passes them."""
        nodes = ast.walk(ast.parse(self.kernel.module.text))
        passed = {node.arg for node in nodes if isinstance(node, ast.keyword)}
        for name in OPTION_KEYS:
            is_marked = name == "num_warps" or name in passed
            if is_marked and name not in supplied:
                self.guesses.setdefault(name, "it is Triton's default, but a launch may set it")

    def add_configurations(self, configs: list[dict[str, Any]]) -> None:
        for name in dict.fromkeys(name for config in configs for name in config):
            values = [toml(config.get(name, 0 if name == "maxnreg" else None)) for config in configs]
            if len(set(values)) > 1:
                self.tuning[name] = values
            if len(set(values)) > 1 or name != "num_ctas" or values[0] != "1":
                fixed = as_constexpr(values[0])
                (self.options if name in OPTION_KEYS else self.constexprs)[name] = (
                    toml(name) if name in self.tuning else fixed
                )

    def add_constexpr(self, name: str) -> None:
        if FLAG_NAME.search(name):
            value = "false"
        elif "type" in name.lower():
            value = '"tl.float32"'
        elif FLOAT_NAME.search(name):
            value = "1.0"
        else:
            value = "2" if name == "num_stages" else str(BLOCK_SIDE)
        self.constexprs[name] = value
        self.guesses[name] = "the file does not say"

    def argument(self, parameter: Any) -> str:
        name = parameter.name
        uses = self.uses[name]
        if uses or re.search(r"ptrs?$", name, re.IGNORECASE):
            self.guesses["types and fills"] = "a kernel does not state its tensors' types"
            buffer = f'type = "{"i32" if INDEX_NAME.search(name) else "f32"}", length = "size * size"'
            if uses - {"descriptor"} != {"written"}:
                buffer += ', fill = "zero"' if INDEX_NAME.search(name) else ', fill = "normal"'
            if {"read", "written"} <= uses:
                buffer += ", refill = true"
            if "descriptor" not in uses:
                return buffer
            self.guesses["tensor maps"] = "each `box` must be the descriptor's block, innermost side first"
            sides = f'shape = ["size", "size"], box = [{BLOCK_SIDE}, {BLOCK_SIDE}]'
            return f'tensor_map = {{ buffer = {{ name = "{name}_data", {buffer} }}, {sides} }}'
        if FLOAT_NAME.search(name) and "stride" not in name or "float" in parameter.annotation:
            self.guesses[name] = "the file does not say"
            return 'type = "f32", value = 0.5'
        if "stride" in name:
            self.guesses["strides"] = "a tensor's last stride is 1, and its others are `size`"
        return f'type = "i32", value = {1 if self.is_last_stride(name) else toml("size")}'

    def is_last_stride(self, name: str) -> bool:
        """A tensor's strides differ in their last letter, as `stride_am` and `stride_ak` do."""
        siblings = [other for other in self.kernel.function.arg_names if other[:-1] == name[:-1]]
        return "stride" in name and len(siblings) > 1 and siblings[-1] == name

    def text(self, source_key: str) -> str:
        lines = [
            f"name = {toml(self.kernel.name.strip('_'))}",
            f"source = {toml(source_key)}",
            f"kernel = {toml(self.kernel.name)}",
            "grid = [1]",
            *(f"{key} = {value}" for key, value in self.options.items()),
            "args = [",
            *(f"  {argument}," for argument in self.arguments),
            "]",
        ]
        if self.tuning:
            lines.append(f"tuning = {json.dumps(list(self.tuning))}")
        if self.constexprs:
            lines += ["", "[constexprs]", *(f"{name} = {value}" for name, value in self.constexprs.items())]
        lines += ["", "[axes]", f"size = [{SIZE}]"]
        if self.tuning:
            rows = dict.fromkeys(", ".join(row) for row in zip(*self.tuning.values(), strict=True))
            lines += [f"{toml(','.join(self.tuning))} = [", *(f"  [{row}]," for row in rows), "]"]
        lines += ["", "# Check each guess, and then delete its line.", "[guessed]"]
        lines += [f"{toml(subject)} = {toml(reason)}" for subject, reason in self.guesses.items()]
        return "\n".join(lines) + "\n"


def as_constexpr(value: str) -> str:
    """Text needs inner quotes there, unless it stands for a value of Python."""
    text = json.loads(value)
    is_string = isinstance(text, str) and text != "None" and not text.startswith("tl.")
    return toml(f"'{text}'") if is_string else value
