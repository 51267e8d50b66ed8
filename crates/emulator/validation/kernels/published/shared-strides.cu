// Volatile reads of shared memory at a stride.

template <typename T>
__global__ void shared_strides(int stride) {
  __shared__ volatile T elements[128 * 32];
  const int own = threadIdx.x * stride;
  for (int read = 0; read < 4096; read++) elements[own];
}

// Each thread swaps its six slots round, with fences between the swaps.
template <typename T>
__global__ void shared_swaps(T* out) {
  __shared__ T slots[6][256];
  for (int slot = 0; slot < 6; slot++) slots[slot][threadIdx.x] = out[slot];
#pragma unroll 1
  for (int round = 0; round < 1024; round++) {
    for (int swap = 0; swap < 5; swap++) {
      T &first = slots[swap * 2 % 5][threadIdx.x], &second = slots[swap * 2 % 5 + 1][threadIdx.x];
      const T held = first;
      first = second;
      second = held;
      if (swap == 2 || swap == 4) __threadfence_block();
    }
  }
  out[6 + blockIdx.x * 256 + threadIdx.x] = slots[0][threadIdx.x];
}
