"""A module that runs only those top-level statements that the names asked of it depend on.

People's files run tests and benchmarks at the top level, and import packages that their kernels never use.
"""

import __future__

import ast
import importlib
import importlib.util
import linecache
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from .statements import STAR_IMPORT, FileAnalysis, Statement, names_in

ABSENT = object()


@dataclass
class Outcome:
    """What running a statement has done to the module's names."""

    values: dict[str, Any] = field(default_factory=dict)
    failures: dict[str, BaseException] = field(default_factory=dict)


class PartialModule:
    def __init__(
        self,
        module: ModuleType,
        path: Path,
        call_matters: Callable[[str, str], bool],
        after_require: Callable[[], None],
    ) -> None:
        """`call_matters` gets the full name of a function that the file calls, and the file's text."""
        self.name = module.__name__
        self.path = path
        self.after_require = after_require
        self.namespace = vars(module)
        self.text = importlib.util.decode_source(path.read_bytes())
        # Triton reads a kernel's source through this cache, and must see the text that was hashed.
        linecache.cache[str(path)] = (len(self.text), None, (self.text + "\n").splitlines(True), str(path))

        tree = ast.parse(self.text, str(path))
        self.flags = __future__.annotations.compiler_flag if postpones_annotations(tree) else 0
        analysis = FileAnalysis(tree, module.__package__ or "", lambda function: call_matters(function, self.text))
        self.statements = analysis.statements()
        self.outcomes: dict[Statement, Outcome] = {}
        # Why a name has no value. That matters only if something goes on to use the name.
        self.failures: dict[str, BaseException] = {}
        # The names that another file's call would have changed, had it not failed.
        self.spoiled = Outcome()
        self.running: list[Statement] = []
        self.wanted: set[str] = set()
        # All statements that write these names have run.
        self.complete: set[str] = set()

        self.namespace["__getattr__"] = self.get
        self.namespace[STAR_IMPORT] = self.import_wanted
        self.last_namespace = dict(self.namespace)

    def apply_settings(self, matters: Callable[[str], bool]) -> None:
        """Runs the statements that change something in another module, if that `matters`."""
        for statement in self.statements:
            if any(map(matters, statement.foreign_writes)):
                self.require([], [statement])
                for failure in self.outcomes[statement].failures.values():
                    raise failure

    def evaluate(self, expression: str, fallbacks: dict[str, Any]) -> Any:
        tree = ast.parse(expression, "<benchmark>", "eval")
        names = names_in(tree)
        self.require(names)
        for name in names & self.failures.keys():
            raise self.failures[name]
        return eval(compile(tree, "<benchmark>", "eval"), fallbacks | self.namespace)

    def get(self, name: str) -> Any:
        is_written = any(name in statement.writes for statement in self.statements)
        if is_written or not name.startswith("__"):
            self.require([name])
        if name in self.failures:
            raise self.failures[name]
        if name not in self.namespace:
            raise AttributeError(f"{self.path.name} defines no `{name}`")
        return self.namespace[name]

    def require(self, names: Iterable[str], statements: Iterable[Statement] = ()) -> None:
        chosen = self.choose(names, statements)
        if self.running:
            # This is a circular import, so the namespace must stay as the running statement has it.
            for statement in self.statements:
                if statement in chosen and statement not in self.outcomes:
                    self.run(statement)
        else:
            self.run_in_order(chosen)
            self.after_require()

    def has_reached(self, statement: Statement) -> bool:
        """Tells whether Python would have run the statement by now."""
        return not self.running or self.statements.index(statement) < self.statements.index(self.running[-1])

    def run_for_other_module(self, statement: Statement) -> BaseException | None:
        """Runs a statement even in the middle of a later one, and returns its failure."""
        interrupted = dict(self.namespace) if self.running else {}
        self.run_in_order(self.choose([], [statement]))
        self.namespace.update(interrupted)
        return next(iter(self.outcomes[statement].failures.values()), None)

    def spoil(self, names: set[str], failure: BaseException) -> None:
        self.spoiled.failures |= dict.fromkeys(names, failure)
        self.apply(self.spoiled)

    def run_in_order(self, chosen: set[Statement]) -> None:
        set_by_others = {
            name: value for name, value in self.namespace.items() if self.last_namespace.get(name, ABSENT) is not value
        }
        # What has run before is applied again in the file's order, so that each statement sees the values of its time.
        for statement in self.statements:
            if statement in chosen and (statement not in self.outcomes or statement.has_star_import):
                self.run(statement)
            elif statement in self.outcomes:
                self.apply(self.outcomes[statement])
        for outcome in self.outcomes.values():
            for name in outcome.values.keys() - self.complete:
                self.namespace.pop(name, None)
        self.last_namespace = dict(self.namespace)
        self.namespace.update(set_by_others)
        self.apply(self.spoiled)

    def choose(self, names: Iterable[str], statements: Iterable[Statement]) -> set[Statement]:
        """Finds the statements that the names and the statements depend on."""
        chosen: set[Statement] = set()
        unvisited = [*statements, *self.writers(set(names))]
        while unvisited:
            statement = unvisited.pop()
            if statement not in chosen:
                chosen.add(statement)
                unvisited += self.writers(statement.reads_at_once, before=statement)
                unvisited += self.writers(statement.reads_when_called)
        return chosen

    def writers(self, names: set[str], before: Statement | None = None) -> list[Statement]:
        self.wanted |= names
        if before is None:
            self.complete |= names
        candidates = self.statements[: self.statements.index(before)] if before else self.statements
        return [
            statement for statement in candidates if names & statement.writes or names and statement.has_star_import
        ]

    def run(self, statement: Statement) -> None:
        outcome = self.outcomes[statement] = Outcome()
        module = ast.Module([statement.node], [])
        self.running.append(statement)
        try:
            exec(compile(module, str(self.path), "exec", self.flags, dont_inherit=True), self.namespace)
            outcome.values |= {name: self.namespace[name] for name in statement.writes & self.namespace.keys()}
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            # An earlier value must not stand in for the one that the statement would have given.
            names = set() if imports_submodule(statement.node) else statement.writes
            outcome.failures = dict.fromkeys(names or [f"line {statement.node.lineno}"], error)
        finally:
            self.running.pop()
        self.apply(outcome)

    def apply(self, outcome: Outcome) -> None:
        for name, value in outcome.values.items():
            self.namespace[name] = value
            self.failures.pop(name, None)
        for name, failure in outcome.failures.items():
            self.namespace.pop(name, None)
            self.failures[name] = failure

    def import_wanted(self, module_name: str) -> None:
        module = importlib.import_module(module_name, self.namespace["__package__"])
        exported = getattr(module, "__all__", None)
        outcome = self.outcomes[self.running[-1]]
        for name in sorted(self.wanted):
            if not name.startswith("_") if exported is None else name in exported:
                try:
                    outcome.values[name] = self.namespace[name] = getattr(module, name)
                except AttributeError:
                    continue
                except Exception as error:
                    outcome.failures[name] = error


def postpones_annotations(tree: ast.Module) -> bool:
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    return any(alias.name == "annotations" for node in futures for alias in node.names)


def imports_submodule(node: ast.stmt) -> bool:
    """If `import a.b` fails, `a` is still what an `import a` has made it."""
    return isinstance(node, ast.Import) and "." in node.names[0].name and node.names[0].asname is None
