#!/usr/bin/env python3
"""A test double for cargo, with which maturin packs the binary in PREBUILT_WARPFLEET. Name this file in CARGO.

A build of maturin's own would compile most dependencies again, because `cargo test` selects other features. Every
command but that build goes to the real cargo.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def report_prebuilt_binary() -> None:
    """Prints the message with which cargo announces a binary."""
    metadata = json.loads(subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT))
    package = next(package for package in metadata["packages"] if package["name"] == "warpfleet")

    # maturin moves the file that it is given, so it gets a copy.
    copy = Path(metadata["target_directory"]) / "prebuilt" / "warpfleet"
    copy.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "-o", copy, os.environ["PREBUILT_WARPFLEET"]], check=True)

    message = {
        "reason": "compiler-artifact",
        "package_id": package["id"],
        "manifest_path": package["manifest_path"],
        "target": next(target for target in package["targets"] if target["kind"] == ["bin"]),
        "profile": {"opt_level": "0", "debug_assertions": True, "overflow_checks": True, "test": False},
        "features": [],
        "filenames": [str(copy)],
        "executable": str(copy),
        "fresh": True,
    }
    print(json.dumps(message))


if __name__ == "__main__":
    if sys.argv[1] == "rustc":
        report_prebuilt_binary()
    else:
        del os.environ["CARGO"]
        os.execvp("cargo", ["cargo", *sys.argv[1:]])
