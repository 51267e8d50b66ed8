"""Times cells with nvbench, cold measurement only. compare.py runs this.

Usage: peer.py KERNEL:SIZE,... [nvbench's options]. The kernel `memcpy` is the driver's own copy, of SIZE MiB.
"""

import sys
from pathlib import Path

import cupy
from cuda import bench

MODULE = cupy.RawModule(code=Path(__file__).with_name("kernels.cu").read_text())


def cell(state: bench.State) -> None:
    name, size_text = state.get_string("cell").split(":")
    size = int(size_text)
    length = size * (262144 if name == "memcpy" else 1024)
    out = cupy.empty(length, dtype=cupy.float32)
    source = cupy.random.random(length, dtype=cupy.float32)
    kernel = None if name == "memcpy" else MODULE.get_function(name)
    stream = cupy.cuda.Stream.from_external(state.get_stream())
    cupy.cuda.Device().synchronize()

    def launch(_: bench.Launch) -> None:
        if kernel is None:
            out.data.copy_from_device_async(source.data, source.nbytes, stream)
        else:
            kernel((size,), (256,), (out, source, cupy.int32(size)), stream=stream)

    state.exec(launch, batched=False)


if __name__ == "__main__":
    # Plain allocations, as Warpfleet makes them.
    cupy.cuda.set_allocator(None)
    bench.register(cell).add_string_axis("cell", sys.argv[1].split(","))
    bench.run_all_benchmarks([sys.argv[0], *sys.argv[2:]])
