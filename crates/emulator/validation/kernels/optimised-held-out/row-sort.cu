// Sorts rows of 512 integers with a bitonic network.

constexpr int WIDTH = 512;

// A thread takes one pair of each step, in shared memory.
__global__ void in_shared(int* out, const int* in) {
  __shared__ int keys[WIDTH];
  const int t = threadIdx.x;
  for (int j = t; j < WIDTH; j += 256) keys[j] = in[blockIdx.x * WIDTH + j];
  __syncthreads();
  for (int size = 2; size <= WIDTH; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      const int low = 2 * t - (t & (gap - 1)), a = keys[low], b = keys[low + gap];
      if ((a > b) == ((low & size) == 0)) keys[low] = b, keys[low + gap] = a;
      __syncthreads();
    }
  }
  for (int j = t; j < WIDTH; j += 256) out[blockIdx.x * WIDTH + j] = keys[j];
}

// A thread holds ITEMS keys. Short gaps stay in registers, longer ones shuffle, and the rest use shared memory.
template <int ITEMS>
__global__ void in_registers(int* __restrict__ out, const int* __restrict__ in) {
  constexpr int THREADS = WIDTH / ITEMS;
  __shared__ int exchange[ITEMS][THREADS];
  const int t = threadIdx.x % THREADS, row = (blockIdx.x * blockDim.x + threadIdx.x) / THREADS;
  int keys[ITEMS];
#pragma unroll
  for (int k = 0; k < ITEMS; k++) keys[k] = in[row * WIDTH + k * THREADS + t];
#pragma unroll
  for (int level = 1; level <= 9; level++) {
#pragma unroll
    for (int bit = 8; bit >= 0; bit--) {
      if (bit >= level) continue;
      const int size = 1 << level, gap = 1 << bit;
      if (gap >= 32 * ITEMS) {
        __syncthreads();
#pragma unroll
        for (int k = 0; k < ITEMS; k++) exchange[k][t] = keys[k];
        __syncthreads();
      }
      int others[ITEMS];
#pragma unroll
      for (int k = 0; k < ITEMS; k++) {
        if (gap < ITEMS) others[k] = keys[(k ^ gap) % ITEMS];
        else if (gap < 32 * ITEMS) others[k] = __shfl_xor_sync(~0u, keys[k], gap / ITEMS);
        else others[k] = exchange[k][t ^ gap / ITEMS];
      }
#pragma unroll
      for (int k = 0; k < ITEMS; k++) {
        const int place = t * ITEMS | k;
        const bool keeps_low = ((place & size) == 0) == ((place & gap) == 0);
        keys[k] = keeps_low ? min(keys[k], others[k]) : max(keys[k], others[k]);
      }
    }
  }
  int* to = out + row * WIDTH + t * ITEMS;
  if constexpr (ITEMS == 1) {
    *to = keys[0];
  } else {
#pragma unroll
    for (int k = 0; k < ITEMS; k += 4) *(int4*)(to + k) = make_int4(keys[k], keys[k + 1], keys[k + 2], keys[k + 3]);
  }
}

// Each key counts the keys that belong before it.
__global__ void reference(int* out, const int* in) {
  const int* row = in + blockIdx.x * WIDTH;
  const int t = threadIdx.x;
  int rank = 0;
  for (int j = 0; j < WIDTH; j++) rank += row[j] < row[t] || (row[j] == row[t] && j < t);
  out[blockIdx.x * WIDTH + rank] = row[t];
}
