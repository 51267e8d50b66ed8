// Atomic additions to a table in global or shared memory.

enum Pattern { FIRST_LANE, WHOLE_WARP, NEIGHBOURS, RANDOM };

__device__ unsigned scrambled(unsigned x) {
  x = (x ^ x >> 16) * 0x9e3779b1u;
  x = (x ^ x >> 15) * 0x2545f491u;
  return x ^ x >> 16;
}

// `bins` is a power of two.
template <typename T, Pattern PATTERN>
__device__ void add_to(T* table, unsigned bins, int additions) {
  const unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (PATTERN == FIRST_LANE && threadIdx.x % 32 != 0) return;
  for (int addition = 0; addition < additions; addition++) {
    const unsigned random = scrambled((PATTERN == RANDOM ? id : id / 32) * additions + addition);
    atomicAdd(&table[(PATTERN == NEIGHBOURS ? random * 32 + id % 32 : random) & (bins - 1)], T(id % 3 + 1));
  }
}

template <typename T, Pattern PATTERN>
__global__ void global_atomics(T* table, unsigned bins, int additions) {
  add_to<T, PATTERN>(table, bins, additions);
}

template <typename T, Pattern PATTERN>
__global__ void shared_atomics(T* out, unsigned bins, int additions) {
  __shared__ T table[1024];
  for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) table[bin] = 0;
  __syncthreads();
  add_to<T, PATTERN>(table, bins, additions);
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = table[0];
}
