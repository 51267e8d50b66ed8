"""Stands in for a call's tensors, and lays out the compiled kernel's parameters as Triton's launcher would."""

import ctypes
import importlib
import struct
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

from .errors import BadCall, Unknowable
from .target import BYTES_BY_DTYPE, DATA_TYPES

# Every buffer starts at a multiple of this, as CUDA's allocations do.
BUFFER_ALIGNMENT = 256
SWIZZLE_BYTES = [0, 32, 64, 128]

Json = dict[str, Any]


@dataclass
class Tensor:
    # The place among the call's pointers and tensor maps.
    number: int
    dtype_name: str
    misalignment: int

    @property
    def dtype(self) -> Any:
        torch = sys.modules.get("torch")
        return getattr(torch, self.dtype_name) if torch else DATA_TYPES[self.dtype_name]

    def data_ptr(self) -> int:
        return BUFFER_ALIGNMENT + self.misalignment

    def element_size(self) -> int:
        return BYTES_BY_DTYPE[self.dtype_name]

    def zero_(self) -> "Tensor":
        """A configuration's hook may clear an output. In a benchmark, the buffer's `fill` and `refill` do that."""
        return self

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("shape", "size", "stride", "numel", "ndim", "dim", "device", "is_contiguous"):
            raise Unknowable(f"a benchmark's buffers have no `{name}`; give the value that needs it in `constexprs`")
        raise AttributeError(name)


def python_value(argument: Json) -> Any:
    ((kind, fields),) = argument.items()
    if kind == "tuple":
        return tuple(map(python_value, fields))
    if kind == "float":
        return float(fields)
    if kind == "tensor":
        return Tensor(fields["number"], fields["dtype"], fields["misalignment"])
    if kind == "descriptor":
        descriptor = importlib.import_module("triton.tools.tensor_descriptor").TensorDescriptor
        padding = {"padding": "nan"} if fields["pads_with_nan"] else {}
        base = python_value({"tensor": fields["base"]})
        try:
            return descriptor(base, fields["shape"], fields["strides"], fields["block_shape"], **padding)
        except (AssertionError, ValueError) as error:
            raise BadCall(f"Triton refuses the tensor map: {error}") from error
    return fields


class Layout:
    """Lists where each parameter of a compiled kernel gets its value."""

    def __init__(self, compiled: Any, values: dict[str, Any]) -> None:
        metadata = compiled.metadata
        self.parameters: list[Json] = []
        self.tensor_maps = list(getattr(metadata, "tensordesc_meta", None) or [])
        for name, kind in compiled.src.signature.items():
            try:
                self.add(kind, values[name])
            except (OverflowError, TypeError) as error:
                raise BadCall(f"`{name}` is {kind} in the kernel, and its argument does not fit") from error
        for scratch in ("global_scratch_size", "profile_scratch_size"):
            if hasattr(metadata, scratch):
                size = getattr(metadata, scratch)
                self.parameters.append({"scratch": {"bytes_per_block": size}} if size else {"bytes": [0] * 8})

    def add(self, kind: str | tuple[Any, ...], value: Any) -> None:
        if isinstance(kind, tuple):
            for item_kind, item in zip(kind, value, strict=True):
                self.add(item_kind, item)
        elif kind.startswith("tensordesc"):
            self.add_descriptor(value)
        elif kind.startswith("*") and isinstance(value, Tensor):
            self.parameters.append({"pointer": {"number": value.number}})
        elif kind.startswith("*"):
            self.add("u64", value or 0)
        elif kind != "constexpr":
            self.parameters.append({"bytes": list(scalar_bytes(kind, value))})

    def add_descriptor(self, descriptor: Any) -> None:
        if self.tensor_maps:
            chosen = self.tensor_maps.pop(0)
            if chosen.get("fp4_padded") or getattr(descriptor, "round_f32_to_tf32", False):
                raise BadCall("the kernel needs a tensor map of fp4 or tf32 values, which a benchmark cannot describe")
            tensor_map = {
                "number": descriptor.base.number,
                "box_shape": chosen["block_size"][::-1],
                "swizzle_bytes": SWIZZLE_BYTES[chosen["swizzle"]],
            }
            self.parameters.append({"tensor_map": tensor_map})
        else:
            # A GPU without the tensor memory accelerator gets a pointer. Later releases have added the two flags.
            self.add("*", descriptor.base)
            for size in (*descriptor.shape, *descriptor.strides):
                self.add("i64", size)
            if hasattr(descriptor, "padding"):
                self.add("u1", descriptor.padding == "nan")
            if hasattr(descriptor, "round_f32_to_tf32"):
                self.add("u1", descriptor.round_f32_to_tf32)
        for side in descriptor.shape:
            self.add("i32", side)
        for stride in descriptor.strides:
            self.add("i64", stride)


def scalar_bytes(kind: str, value: Any) -> bytes:
    if kind == "fp64":
        return bytes(ctypes.c_double(value))
    if kind == "fp32":
        return bytes(ctypes.c_float(value))
    if kind == "bf16":
        return bytes(ctypes.c_float(value))[2:]
    if kind == "fp16":
        return struct.pack("<e", value)
    if kind[0] not in "iu" or not isinstance(value, int):
        raise TypeError(kind)
    return value.to_bytes(max(int(kind[1:]) // 8, 1), "little", signed=kind[0] == "i")
