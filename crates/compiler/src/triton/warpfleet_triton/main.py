"""Reads `request.json` in the folder that Python was started with, and appends one answer for each call to `answers.jsonl`.

The standard streams lead to the file `log` there. python.rs has the other end of these files.
"""

import contextlib
import dataclasses
import io
import json
import sys
from pathlib import Path
from typing import Any

import triton

from . import cache, errors, lines
from .arguments import Json, Layout, python_value
from .draft import draft
from .importing import Export, Importer
from .kernel import Kernel
from .target import WARP_SIZE, Target


class Compiler:
    """Compiles calls of one kernel for one target."""

    def __init__(self, request: Json, importer: Importer) -> None:
        self.importer = importer
        self.cache_root = Path(request["cache_folder"])
        self.kernel = Kernel(importer.load_source(), request["kernel"])
        # Hashing the kernel visits all that it refers to, and so imports the remaining files.
        _ = self.kernel.function.cache_key
        # Triton answers a repeated compilation from memory, so its files stay where they were first put.
        self.stems: dict[str, Path] = {}

    def answer(self, call: Json) -> Json:
        values = self.kernel.bind([python_value(argument) for argument in call["arguments"]], call["keywords"])
        folder = cache.use_folder_for(self.importer.modules, self.cache_root)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            # This is the JIT's own path, up to the launch. So it alone decides how the arguments are specialised.
            compiled = self.kernel.function.run(grid=(1,), warmup=True, **values)

        metadata = compiled.metadata
        stem = self.stems.setdefault(metadata.hash, folder / metadata.hash)
        self.store(compiled, stem, printed.getvalue(), call["is_for_gpu"])
        return {
            "stem": str(stem),
            "compiler": f"Triton {triton.__version__}",
            "launch": {
                "threads": metadata.num_warps * WARP_SIZE,
                "shared_bytes": metadata.shared,
                "cluster": getattr(metadata, "cluster_dims", None) or [metadata.num_ctas, 1, 1],
                "cooperative": getattr(metadata, "launch_cooperative_grid", False),
                "parameters": Layout(compiled, self.kernel.defaults() | values).parameters,
            },
        }

    def store(self, compiled: Any, stem: Path, printed: str, is_for_gpu: bool) -> None:
        """The files named `listing` name source lines, as the JIT's own do. Those named `timed` do not."""
        timed_ptx = stem.with_suffix(".timed.ptx")
        if not timed_ptx.exists():
            ptx = compiled.asm["ptx"]
            listing = lines.with_users_lines(ptx, [module.path for module in self.importer.modules])
            if printed:
                cache.store(stem.with_suffix(".log"), printed.encode())
            cache.store(stem.with_suffix(".listing.ptx"), listing.encode())
            cache.store(stem.with_suffix(".listing.cubin"), compiled.asm["cubin"])
            cache.store(timed_ptx, lines.without_lines(ptx).encode())

        timed_cubin = stem.with_suffix(".timed.cubin")
        if is_for_gpu and not timed_cubin.exists():
            target = compiled.metadata.target
            backend = triton.compiler.make_backend(target)
            options = backend.parse_options(compiled.metadata._asdict())
            cache.store(timed_cubin, backend.make_cubin(timed_ptx.read_text(), {}, options, target.arch))


def main() -> None:
    folder = Path(sys.argv[0])
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    export = request["export"] and Export(Path(request["export"]["checkout"]), Path(request["export"]["folder"]))
    importer = Importer(Path(request["source"]), [Path(path) for path in request["include_folders"]], export)
    Target(**request["target"]).install()

    compiler = None
    outcome: Json = {}
    with (folder / "answers.jsonl").open("a") as answers, (folder / "log").open(errors="replace") as log:
        for call in request["calls"]:
            log.read()
            try:
                if "source_key" in call:
                    outcome = {"Ok": draft(importer.load_source(), request["kernel"], call["source_key"])}
                elif not outcome:
                    # If this fails, every call gets the same failure.
                    compiler = Compiler(request, importer)
                if compiler:
                    outcome = {"Ok": compiler.answer(call)}
            except (Exception, SystemExit, errors.Unknowable) as error:
                outcome = {"Err": dataclasses.asdict(errors.describe(error, importer.modules, log.read()))}
            answer = {
                "outcome": outcome,
                "files": [str(module.path) for module in importer.modules],
                "source_hash": cache.source_hash(importer.modules),
            }
            print(json.dumps(answer), file=answers, flush=True)
