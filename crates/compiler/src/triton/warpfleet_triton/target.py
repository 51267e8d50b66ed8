"""Answers a file's questions about its GPU, through Triton or PyTorch, with the facts of the target.

The answers are the same whichever GPU this machine has, and whether or not PyTorch is installed.
"""

import importlib
import importlib.abc
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import triton
from triton.backends.compiler import GPUTarget

from .errors import Unknowable
from .importing import find_with_others

WARP_SIZE = 32
REGISTERS_PER_SM = 65536
BYTES_BY_DTYPE = {
    **dict.fromkeys(["bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"], 1),
    **dict.fromkeys(["int16", "uint16", "float16", "bfloat16"], 2),
    **dict.fromkeys(["int32", "uint32", "float32"], 4),
    **dict.fromkeys(["int64", "uint64", "float64"], 8),
}
DTYPE_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "long": "int64"}
# Other vendors' packages add these to PyTorch.
OTHER_ACCELERATORS = ("npu", "mlu", "musa", "hpu")


@dataclass
class Target:
    architecture: int
    sm_count: int
    max_shared_bytes: int

    def install(self) -> None:
        triton.runtime.driver.set_active(Driver(self))
        sys.meta_path.insert(0, TorchImporter(self))


@dataclass(frozen=True)
class DataType:
    """Stands for a `torch.dtype`."""

    name: str

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    @property
    def itemsize(self) -> int:
        return BYTES_BY_DTYPE[self.name]

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name


DATA_TYPES = {name: DataType(name) for name in BYTES_BY_DTYPE}


class Facts(SimpleNamespace):
    """A missing fact is an error even for `hasattr`, since a guess could select other code."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unknowable(f"the GPU's `{name}` is not known while compiling; pass what depends on it in `constexprs`")


def refuse_to_run(*arguments: Any, **keywords: Any) -> NoReturn:
    raise Unknowable("the kernel's definition depends on this line, which needs a GPU")


class Driver:
    """Takes the place of `triton.runtime.driver.active`."""

    launcher_cls = staticmethod(refuse_to_run)

    def __init__(self, target: Target) -> None:
        self.target = target
        properties = {
            "max_shared_mem": target.max_shared_bytes,
            "multiprocessor_count": target.sm_count,
            "max_num_regs": REGISTERS_PER_SM,
            "warpSize": WARP_SIZE,
        }
        self.utils = SimpleNamespace(get_device_properties=lambda device: properties, load_binary=refuse_to_run)

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.target.architecture, WARP_SIZE)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return divmod(self.target.architecture, 10)

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return importlib.import_module("torch").cuda

    def get_benchmarker(self) -> Any:
        return refuse_to_run


class TorchImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports PyTorch, or else a stand-in with its types, and makes `torch.cuda` describe the target."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.real: ModuleSpec | None = None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.startswith("torch.") and self.real is None:
            return lacks_torch(name)
        if name != "torch":
            return None
        real = find_with_others(self, name, path)
        if real is None or real.origin is None:
            return ModuleSpec(name, self, is_package=True)
        self.real = real
        spec = ModuleSpec(name, self, origin=real.origin)
        spec.has_location = True
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if self.real and self.real.loader:
            module.__spec__ = self.real
            module.__loader__ = self.real.loader
            self.real.loader.exec_module(module)
        else:
            fill_stand_in(module)

        major, minor = divmod(self.target.architecture, 10)
        properties = Facts(
            major=major,
            minor=minor,
            multi_processor_count=self.target.sm_count,
            shared_memory_per_block_optin=self.target.max_shared_bytes,
            regs_per_multiprocessor=REGISTERS_PER_SM,
            warp_size=WARP_SIZE,
        )
        vars(module.cuda).update(
            is_available=lambda: True,
            device_count=lambda: 1,
            current_device=lambda: 0,
            is_bf16_supported=lambda including_emulation=True: including_emulation or major >= 8,
            get_device_capability=lambda device=None: (major, minor),
            get_device_properties=lambda device=None: properties,
            get_device_name=lambda device=None: properties.name,
        )


def lacks_torch(name: str) -> NoReturn:
    raise Unknowable(f"the kernel's definition depends on `{name}`, so {sys.executable} needs PyTorch")


class Device:
    """Stands for a `torch.device`."""

    def __init__(self, name: str | int, index: int | None = None) -> None:
        self.type, _, number = (f"cuda:{name}" if isinstance(name, int) else name).partition(":")
        self.index = int(number) if number else index


def fill_stand_in(torch: ModuleType) -> None:
    def make_partial(module: ModuleType, **attributes: Any) -> ModuleType:
        def get(name: str) -> NoReturn:
            if name in OTHER_ACCELERATORS or name.startswith("__") and name != "__version__":
                raise AttributeError(name)
            lacks_torch(f"{module.__name__}.{name}")

        vars(module).update(attributes, __getattr__=get)
        sys.modules[module.__name__] = module
        return module

    make_partial(
        torch,
        **DATA_TYPES,
        **{alias: DATA_TYPES[name] for alias, name in DTYPE_ALIASES.items()},
        dtype=DataType,
        device=Device,
        Tensor=type("Tensor", (), {}),
        cuda=make_partial(ModuleType("torch.cuda")),
        xpu=make_partial(ModuleType("torch.xpu"), is_available=lambda: False),
        version=make_partial(ModuleType("torch.version"), hip=None),
    )
