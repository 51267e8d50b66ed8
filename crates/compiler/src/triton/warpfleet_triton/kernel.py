"""A `@triton.jit` function with the decorators around it, and how a benchmark's call binds to it."""

import difflib
import inspect
from typing import Any

import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

from .errors import BadCall
from .partial_module import PartialModule

# A benchmark can use these names even if the kernel's file does not import them.
GLOBAL_NAMES = {"triton": triton, "tl": tl}


def kernel_names(module: PartialModule) -> list[str]:
    """Lists the functions that have a decorator called `jit`, without running anything."""
    return [name for statement in module.statements for name in statement.jit_functions]


class Kernel:
    def __init__(self, module: PartialModule, name: str) -> None:
        self.name = name
        self.module = module
        if name.isidentifier():
            module.require([name])
            if name not in module.namespace and name not in module.failures:
                known = kernel_names(module)
                raise BadCall(f"{module.path.name} has no kernel `{name}`{suggestion(name, known)}")

        # The outermost comes first.
        self.wrappers: list[Any] = []
        function = module.evaluate(name, GLOBAL_NAMES)
        while not isinstance(function, JITFunction):
            self.wrappers.append(function)
            if not hasattr(function, "fn"):
                known = kernel_names(module)
                raise BadCall(f"`{name}` is not a @triton.jit function{suggestion('', known)}")
            function = function.fn
        self.function = function

    def decorated_names(self) -> set[str]:
        """The parameters that `@triton.heuristics` and `@triton.autotune` supply."""
        names: set[str] = set()
        for wrapper in self.wrappers:
            if isinstance(wrapper, Heuristics):
                names.update(wrapper.values)
            elif isinstance(wrapper, Autotuner):
                names.update(name for config in wrapper.configs for name in config.all_kwargs())
        return names

    def bind(self, arguments: list[Any], keywords: dict[str, str]) -> dict[str, Any]:
        """Gives the keyword arguments with which the decorators would call the function."""
        values = {name: self.evaluate(name, expression) for name, expression in keywords.items()}
        self.check_names(values)

        supplied = values.keys() | self.decorated_names()
        rest = [each for each in self.function.params if not each.is_constexpr and each.name not in supplied]
        if len(arguments) > len(rest) or not all(each.has_default for each in rest[len(arguments) :]):
            names = ", ".join(each.name for each in rest)
            raise BadCall(
                f"besides its constexprs, `{self.name}` has {len(rest)} parameters ({names}), "
                f"but `args` gives {len(arguments)}"
            )
        values |= {each.name: argument for each, argument in zip(rest, arguments, strict=False)}

        for wrapper in self.wrappers:
            if isinstance(wrapper, Heuristics):
                self.apply_heuristics(wrapper, values)
            elif isinstance(wrapper, Autotuner):
                self.apply_configuration(wrapper, values)
            elif "num_warps" not in values:
                raise BadCall(f"a {type(wrapper).__name__} may choose how `{self.name}` is compiled: give `num_warps`")

        self.require_values([each.name for each in self.function.params if not each.has_default], values)
        return values

    def defaults(self) -> dict[str, Any]:
        parameters = self.function.signature.parameters.values()
        return {each.name: each.default for each in parameters if each.default is not inspect.Parameter.empty}

    def evaluate(self, name: str, expression: str) -> Any:
        try:
            return self.module.evaluate(expression, GLOBAL_NAMES)
        except (AttributeError, NameError, SyntaxError) as error:
            if error in self.module.failures.values():
                raise
            raise BadCall(f"`{name}` is given as the Python `{expression}`: {error}") from error

    def check_names(self, values: dict[str, Any]) -> None:
        target = triton.runtime.driver.active.get_current_target()
        options = vars(triton.compiler.make_backend(target).parse_options({}))
        for name in values:
            if name not in self.function.arg_names and name not in options:
                constexprs = [each.name for each in self.function.params if each.is_constexpr]
                raise BadCall(f"`{self.name}` has no constexpr `{name}`{suggestion(name, constexprs)}")

    def require_values(self, names: list[str], values: dict[str, Any]) -> None:
        if missing := [name for name in names if name not in values]:
            raise BadCall(f"`constexprs` lacks {', '.join(missing)}, which `{self.name}` needs")

    def apply_heuristics(self, heuristics: Any, values: dict[str, Any]) -> None:
        for name, heuristic in heuristics.values.items():
            if name not in values:
                try:
                    values[name] = heuristic(dict(values))
                except KeyError as error:
                    self.require_values([each for each in self.function.arg_names if each in error.args], values)
                    raise

    def apply_configuration(self, autotuner: Any, values: dict[str, Any]) -> None:
        """The autotuner would time its configurations. Here the benchmark must pick one."""
        matching = [config for config in autotuner.configs if not differences(config, values)]
        if not matching:
            raise BadCall(self.describe_mismatch(autotuner, values))
        candidates = [config.all_kwargs() for config in matching]
        undecided = []
        for name in dict.fromkeys(name for candidate in candidates for name in candidate if name not in values):
            choices = dict.fromkeys(repr(candidate.get(name)) for candidate in candidates)
            if len(choices) > 1:
                undecided.append(f"{name} ({', '.join(choices)})")
        if undecided:
            raise BadCall(
                f"@triton.autotune would choose {'; '.join(undecided)}. "
                "Give these values, from axes that `tuning` lists if the fastest is to count"
            )

        values |= candidates[0] | values
        if hook := matching[0].pre_hook:
            hook(dict(values))

    def describe_mismatch(self, autotuner: Any, values: dict[str, Any]) -> str:
        nearest = min((differences(config, values) for config in autotuner.configs), key=len)
        offered = ", ".join(f"{name} = {value!r}" for name, value in nearest.items())
        given = ", ".join(f"{name} = {values[name]!r}" for name in nearest)
        inner = self.name + ".fn" * (self.wrappers.index(autotuner) + 1)
        return (
            f"no configuration of @triton.autotune has these values: the nearest has {offered}, not {given}. "
            f'Give the values of a configuration, or write `kernel = "{inner}"` to leave the autotuner out'
        )


def differences(config: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Gives those values of a configuration that the benchmark contradicts."""
    return {name: value for name, value in config.all_kwargs().items() if values.get(name, value) != value}


def suggestion(name: str, known: list[str]) -> str:
    by_lower_case = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"; did you mean `{by_lower_case[close[0]]}`?"
    return f"; there are: {', '.join(known)}" if known else ""
