"""Finds the modules that a kernel's file imports. The user's own become partial modules, and libraries stay whole."""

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

# A file's changes to these affect what is imported or compiled.
SETTINGS = ("sys.path", "os.environ", "triton.")
ALWAYS_LIBRARIES = ("torch", "triton")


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


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, source: Path, include_folders: list[Path], export: Export | None) -> None:
        self.source = source
        self.export = export
        self.modules: list[PartialModule] = []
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
        partial = PartialModule(module, Path(module.__file__ or ""))
        self.modules.append(partial)
        partial.apply_settings(self.is_setting)

    def is_setting(self, changed: str) -> bool:
        if changed.startswith(SETTINGS):
            return True
        package = changed.partition(".")[0]
        if not package or package in ALWAYS_LIBRARIES:
            return False
        loaded = sys.modules.get(package)
        spec = loaded.__spec__ if loaded else self.find_spec(package, None)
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
