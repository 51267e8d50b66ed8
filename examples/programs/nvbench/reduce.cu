#include <thrust/device_vector.h>

#include <cstddef>
#include <cub/device/device_reduce.cuh>
#include <nvbench/nvbench.cuh>

static void reduce(nvbench::state& state) {
  const auto n = state.get_int64("n");
  thrust::device_vector<float> values(n, 1.0f);
  thrust::device_vector<float> total(1);
  state.add_global_memory_reads<float>(n);

  // Given no scratch memory, CUB only says how much it needs.
  std::size_t bytes = 0;
  NVBENCH_CUDA_CALL(cub::DeviceReduce::Sum(nullptr, bytes, values.data().get(), total.data().get(), n));
  thrust::device_vector<char> scratch(bytes);

  state.exec([&](nvbench::launch& launch) {
    NVBENCH_CUDA_CALL(cub::DeviceReduce::Sum(scratch.data().get(), bytes, values.data().get(), total.data().get(), n,
                                             launch.get_stream()));
  });
}

NVBENCH_BENCH(reduce).add_int64_power_of_two_axis("n", {20, 23, 26});
