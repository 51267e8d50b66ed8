"""Runs exported launches once each through the CUDA driver.

Usage: replay.py FOLDER [--digests]

With `--digests` it runs only the small launches, and prints a digest of each buffer that they changed.
"""

import csv
import ctypes
import json
import math
import mmap
import struct
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

FORMATS = dict(zip("i8 u8 i16 u16 i32 u32 i64 u64 f16 f32 f64".split(), "bBhHiIqQefd", strict=True))
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


def digest(data: bytes, element: str) -> float:
    """A sum that depends on each element's place. `outputs.rs` has its twin."""
    total = 0.0
    for index, (value,) in enumerate(struct.iter_unpack("<" + FORMATS[element], data)):
        total += (1 + index % 251) * (float(value) if math.isfinite(value) else -1.0)
    return total


class Replayer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.library = ctypes.CDLL("libcuda.so.1")
        self.modules: dict[str, c_void_p] = {}
        context = c_void_p()
        self.driver("cuInit", 0)
        self.driver("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.driver("cuCtxSetCurrent", context)

    def driver(self, function: str, *arguments: object) -> None:
        if code := getattr(self.library, function)(*arguments):
            raise RuntimeError(f"{function} failed with code {code}")

    def module(self, name: str) -> c_void_p:
        if name not in self.modules:
            self.modules[name] = c_void_p()
            self.driver("cuModuleLoadData", byref(self.modules[name]), (self.folder / name).read_bytes())
        return self.modules[name]

    def upload(self, buffer: dict[str, Any], module: c_void_p) -> c_uint64:
        with (self.folder / buffer["file"]).open("r+b") as file:
            mapped, address = mmap.mmap(file.fileno(), 0), c_uint64()
        data = (ctypes.c_char * len(mapped)).from_buffer(mapped)
        if buffer["is_symbol"]:
            self.driver("cuModuleGetGlobal_v2", byref(address), None, module, buffer["name"].encode())
        else:
            self.driver("cuMemAlloc_v2", byref(address), c_size_t(len(data)))
        self.driver("cuMemcpyHtoD_v2", address, data, c_size_t(len(data)))
        return address

    def download(self, buffer: dict[str, Any], address: c_uint64) -> bytes:
        data = ctypes.create_string_buffer((self.folder / buffer["file"]).stat().st_size)
        self.driver("cuMemcpyDtoH_v2", data, address, c_size_t(len(data)))
        return data.raw

    def call(self, call: dict[str, Any], addresses: list[c_uint64]) -> None:
        kernel, values = c_void_p(), []
        self.driver("cuModuleGetFunction", byref(kernel), self.module(call["module"]), call["kernel"].encode())
        self.driver("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, call["shared_bytes"])
        for argument in call["arguments"]:
            value = bytearray(argument["bytes"])
            for at_byte, buffer in argument["pointers"]:
                struct.pack_into("<Q", value, at_byte, addresses[buffer].value)
            values.append(ctypes.create_string_buffer(bytes(value)))
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.driver("cuLaunchKernel", kernel, *call["grid"], *call["block"], call["shared_bytes"], None, pointers, None)
        self.driver("cuCtxSynchronize")

    def launch(self, launch: dict[str, Any], wants_digests: bool) -> list[tuple[str, float]]:
        addresses = [self.upload(buffer, self.module(launch["timed"][0]["module"])) for buffer in launch["buffers"]]
        for call in launch["setup"] + launch["timed"]:
            self.call(call, addresses)
        digests = []
        for buffer, address in zip(launch["buffers"], addresses, strict=True):
            if wants_digests:
                data = self.download(buffer, address)
                if data != (self.folder / buffer["file"]).read_bytes():
                    digests.append((buffer["name"], digest(data, buffer["type"])))
            if not buffer["is_symbol"]:
                self.driver("cuMemFree_v2", address)
        return digests


def main() -> None:
    folder, wants_digests = Path(sys.argv[1]), "--digests" in sys.argv
    replayer, writer = Replayer(folder), csv.writer(sys.stdout, lineterminator="\n")
    if wants_digests:
        writer.writerow(["benchmark", "axes", "buffer", "digest"])
    for launch in json.loads((folder / "launches.json").read_text()):
        if launch["is_small"] or not wants_digests:
            digests = replayer.launch(launch, wants_digests)
            writer.writerows([launch["benchmark"], launch["axes"], *row] for row in digests)


if __name__ == "__main__":
    main()
