"""Finds the modules that a kernel's file imports. The user's own become partial modules, and libraries stay whole."""

import ast
import importlib
import importlib.abc
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from .partial_module import PartialModule
from .statements import FileAnalysis, Statement

# A file's changes to these affect what is imported or compiled.
SETTINGS = ("sys.path", "os.environ", "triton.")
ALWAYS_LIBRARIES = ("torch", "triton")
# A library's code is not read, so only a function's name shows that it changes the library, as `random.seed` does.
LIBRARY_SETTER = re.compile(r"\.(seed|set\w*|configure)$")


@dataclass
class Export:
    """Another revision of a checkout, whose files are to be imported in place of the working tree's."""

    checkout: Path
    folder: Path

    def counterpart(self, path: Path) -> Path:
        if path.is_relative_to(self.checkout) and not path.is_relative_to(self.folder):
            exported = self.folder / path.relative_to(self.checkout)
            if exported.exists():
                return exported
        return path


@dataclass(eq=False)
class PendingCall:
    """A statement that changes names in another of the user's modules. It runs once one of them is needed."""

    caller: PartialModule
    statement: Statement
    module_name: str
    names: set[str]


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, source: Path, include_folders: list[Path], export: Export | None) -> None:
        self.source = source
        self.export = export
        self.modules: list[PartialModule] = []
        self.pending_calls: list[PendingCall] = []
        self.packages = packages_around(source)

        if export:
            sys.path[:] = [str(export.counterpart(Path(entry).resolve())) for entry in sys.path]
        root = (self.packages[0] if self.packages else source).parent
        sys.path[:0] = map(str, [*include_folders, root])
        # Inside a package, a sibling must not hide a library of its name.
        sys.path.append(str(source.parent))
        sys.meta_path.insert(0, self)

    def load_source(self) -> PartialModule:
        prefix = ""
        for folder in self.packages:
            start = folder / "__init__.py"
            name = prefix + module_name(folder.name, prefix)
            spec = self.spec_of(name, start) if start.is_file() else ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            self.load(spec)
            prefix = name + "."
        if not any(module.path == self.source for module in self.modules):
            self.load(self.spec_of(prefix + module_name(self.source.stem, prefix), self.source))
        return next(module for module in self.modules if module.path == self.source)

    def load(self, spec: ModuleSpec) -> None:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        if spec.loader is self:
            self.exec_module(module)

    def spec_of(self, name: str, path: Path) -> ModuleSpec:
        spec = ModuleSpec(name, self, origin=str(path))
        spec.has_location = True
        if path.name == "__init__.py":
            spec.submodule_search_locations = [str(path.parent)]
        return spec

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = find_with_others(self, name, path)
        if spec is None and path is None:
            # A project is often run from its top folder, which has no `__init__.py` to mark it.
            above = [str(folder.parent) for folder in self.source.parents if folder.name == name]
            spec = PathFinder.find_spec(name, above)
        if spec is None or spec.origin is None or not isinstance(spec.loader, SourceFileLoader):
            return spec

        file = Path(spec.origin).absolute()
        if self.is_library(name, file):
            return spec
        file = file.resolve()
        return self.spec_of(name, self.export.counterpart(file) if self.export else file)

    def is_library(self, name: str, file: Path) -> bool:
        if name.partition(".")[0] in ALWAYS_LIBRARIES:
            return True
        depth = name.count(".") + (file.name == "__init__.py")
        root = file.parents[min(depth, len(file.parents) - 1)]
        # The kernel's own package may be an installed one.
        is_own = file.parent == self.source.parent or root / name.partition(".")[0] in self.packages
        return not is_own and holds_libraries(root)

    def exec_module(self, module: ModuleType) -> None:
        partial = PartialModule(module, Path(module.__file__ or ""), self.call_matters, self.run_needed_calls)
        self.modules.append(partial)
        partial.apply_settings(self.is_setting)
        for statement in partial.statements:
            for function in sorted(statement.foreign_calls):
                if function in statement.roots_of_calls and self.is_library_setter(function):
                    statement.writes.add(statement.roots_of_calls[function])
                for name, changed in self.changes_of(function, set()):
                    self.pending_calls.append(PendingCall(partial, statement, name, changed))
        self.run_needed_calls()

    def run_needed_calls(self) -> None:
        while needed := self.next_needed_call():
            call, module = needed
            self.pending_calls.remove(call)
            if failure := call.caller.run_for_other_module(call.statement):
                module.spoil(call.names, failure)

    def next_needed_call(self) -> tuple[PendingCall, PartialModule] | None:
        for call in self.pending_calls:
            for module in self.modules:
                is_needed = module.name == call.module_name and call.names & module.complete
                if is_needed and not module.running and call.caller.has_reached(call.statement):
                    return call, module
        return None

    def call_matters(self, function: str, callers_text: str) -> bool:
        package = function.partition(".")[0]
        if package in ALWAYS_LIBRARIES:
            return False
        if self.locate(package, None) is None:
            # The caller may be about to put the package on the path.
            return "sys.path" in callers_text
        return self.is_library_setter(function) or bool(self.changes_of(function, set()))

    def is_library_setter(self, function: str) -> bool:
        spec = self.locate(function.partition(".")[0], None)
        is_library = spec is not None and spec.origin is not None and spec.loader is not self
        return is_library and LIBRARY_SETTER.search(function) is not None

    def changes_of(self, function: str, seen: set[str]) -> list[tuple[str, set[str]]]:
        """Finds the user's modules that a call may change, with the names in each. It imports nothing."""
        spec, path = self.split_at_module(function)
        if function in seen or not path or spec is None or spec.loader is not self:
            return []
        seen.add(function)
        try:
            tree = ast.parse(Path(spec.origin or "").read_bytes())
        except SyntaxError:
            # The import reports this, if the kernel needs the module.
            return []
        analysis = FileAnalysis(tree, spec.parent or "", call_matters=lambda function: True)
        call = analysis.statement(ast.parse(".".join(path) + "()").body[0])
        changes = [(spec.name, call.writes)] if call.writes else []
        return changes + [change for inner in call.foreign_calls for change in self.changes_of(inner, seen)]

    def split_at_module(self, full_name: str) -> tuple[ModuleSpec | None, list[str]]:
        """Gives the innermost module in a dotted name, and the parts that follow it."""
        first, *rest = full_name.split(".")
        spec = self.locate(first, None) if first not in ALWAYS_LIBRARIES else None
        while spec and spec.submodule_search_locations is not None and len(rest) > 1:
            inner = self.locate(f"{spec.name}.{rest[0]}", list(spec.submodule_search_locations))
            if inner is None:
                break
            spec = inner
            del rest[0]
        return spec, rest

    def locate(self, name: str, folders: list[str] | None) -> ModuleSpec | None:
        if loaded := sys.modules.get(name):
            return loaded.__spec__
        try:
            return self.find_spec(name, folders)
        except KeyError:
            # Python describes a nested folder without `__init__.py` only once its parent is imported.
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(Path(each, name.rpartition(".")[2])) for each in folders or []]
            return spec

    def is_setting(self, changed: str) -> bool:
        if changed.startswith(SETTINGS):
            return True
        package = changed.partition(".")[0]
        if not package or package in ALWAYS_LIBRARIES:
            return False
        spec = self.locate(package, None)
        return spec is not None and spec.loader is self


def find_with_others(finder: object, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Asks the finders that come after this one."""
    later = sys.meta_path[[id(known) for known in sys.meta_path].index(id(finder)) + 1 :]
    return next(filter(None, (other.find_spec(name, path) for other in later)), None)


@cache
def holds_libraries(folder: Path) -> bool:
    return folder.is_relative_to(sysconfig.get_path("stdlib")) or any(folder.glob("*.dist-info"))


def packages_around(source: Path) -> list[Path]:
    """Lists the packages that hold a file, the outermost first. Its relative imports show those without `__init__.py`."""
    dots = re.findall(rb"^\s*from\s+(\.+)[\w.]*\s+import\b", source.read_bytes(), re.MULTILINE)
    least_depth = max(map(len, dots), default=0)
    packages: list[Path] = []
    for folder in list(source.parents)[:-1]:
        if len(packages) >= least_depth and not (folder / "__init__.py").is_file():
            break
        packages.insert(0, folder)
    return packages


def module_name(stem: str, prefix: str) -> str:
    """A file or a folder may be called `triton`, or have a dot in its name."""
    name = stem.replace(".", "_")
    is_taken = not prefix and (name in sys.modules or name in ALWAYS_LIBRARIES or name in sys.stdlib_module_names)
    return name + "_" if is_taken else name
