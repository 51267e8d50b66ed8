// Smooths a signal, copying the next tile asynchronously while it works on this one.

__device__ void start_copy(float* to, const float* from) {
  const unsigned address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
}

__global__ void async_smooth(float* out, const float* in) {
  __shared__ alignas(16) float tiles[2][1024];
  const int t = threadIdx.x, base = blockIdx.x * 8192;
  start_copy(&tiles[0][4 * t], in + base + 4 * t);
  for (int tile = 0; tile < 8; tile++) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (tile < 7) start_copy(&tiles[(tile + 1) % 2][4 * t], in + base + (tile + 1) * 1024 + 4 * t);
    const float* now = tiles[tile % 2];
    for (int j = t; j < 1024; j += 256) out[base + tile * 1024 + j] = 0.5f * (now[j] + now[(j + 1) % 1024]);
  }
}
