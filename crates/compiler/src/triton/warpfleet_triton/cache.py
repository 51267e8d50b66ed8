"""Gives Triton a folder to cache in for each state of the user's files and of Triton itself.

Triton's own key is not enough. It misses a constant that a kernel reads as `module.NAME`, and it ignores the files'
paths, which explanations need.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from functools import cache
from pathlib import Path

import triton
import triton.language as tl

from .partial_module import PartialModule

MAX_AGE_S = 30 * 24 * 3600
PLAIN_TYPES = (bool, int, float, str, tuple, list, dict, tl.constexpr, tl.dtype)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()


def source_hash(modules: list[PartialModule]) -> str:
    """It is the same in every checkout of the same files."""
    return digest(sorted({module.text for module in modules}))


@cache
def installation_hash() -> str:
    """Looks at the files' sizes and ctimes. Triton would read all of its compiler, which takes a second."""
    package = Path(triton.__file__).parent
    files = sorted(path for pattern in ("*.py", "*.so") for path in package.rglob(pattern))
    own_texts = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return digest([own_texts, [(path, path.stat().st_size, path.stat().st_ctime_ns) for path in files]])


def use_folder_for(modules: list[PartialModule], root: Path) -> Path:
    # A value may come from the environment or from a data file.
    states = [(str(module.path), module.text, plain_values(module)) for module in modules]
    folder = root / digest([installation_hash(), sorted(states)])
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        remove_old_folders(root)
    os.environ["TRITON_CACHE_DIR"] = str(folder)
    for home_of_key in (triton.runtime.cache, triton.compiler.compiler):
        vars(home_of_key)["triton_key"] = installation_hash
    return folder


def plain_values(module: PartialModule) -> list[tuple[str, str]]:
    values = {name: value for name, value in module.namespace.items() if not name.startswith("__")}
    texts = {name: repr(value) for name, value in values.items() if isinstance(value, PLAIN_TYPES)}
    # An object's address is another in each process.
    return sorted((name, text) for name, text in texts.items() if " at 0x" not in text)


def remove_old_folders(root: Path) -> None:
    for folder in root.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > MAX_AGE_S:
                shutil.rmtree(folder)


def store(path: Path, contents: bytes) -> None:
    """Another process may be reading the file."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(contents)
    os.replace(file.name, path)
