"""Edits the source lines that Triton's PTX names."""

import re
from pathlib import Path


def without_lines(ptx: str) -> str:
    """Removes all that changes when a comment is added to the source, or when its folder is moved."""
    ptx = re.sub(r"\s*\.section\s+\.debug_\w+\s*\{.*?\}", "", ptx, flags=re.DOTALL)
    ptx = re.sub(r"^\s*\.(loc|file)\s.*|//.*", "", ptx, flags=re.MULTILINE)
    return "".join(line.rstrip() + "\n" for line in ptx.splitlines() if line.strip())


def with_users_lines(ptx: str, files: list[Path]) -> str:
    """Gives the code of a library's function, such as `tl.sum`, the user's line that calls it.

    The callers stand in a comment, as in `.loc 2 291 36 // standard.py:291:36 @[ kernel.py:12:20 ]`. Every line of
    the PTX keeps its number, by which the cubin refers to it.
    """
    paths = {int(number): Path(path) for number, path in re.findall(r'^\s*\.file\s+(\d+)\s+"(.*)"', ptx, re.MULTILINE)}
    own_numbers = {path.name: number for number, path in paths.items() if path in files}

    def moved(location: re.Match[str]) -> str:
        if int(location[1]) not in own_numbers.values():
            for name, line, column in re.findall(r"@\[ (.+?):(\d+):(\d+)", location[0]):
                if name in own_numbers:
                    return f".loc {own_numbers[name]} {line} {column}"
        return location[0]

    return re.sub(r"\.loc\s+(\d+)\s.*", moved, ptx)
