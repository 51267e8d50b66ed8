// Kernels that go wrong on purpose, or use a kind of launch that only a real GPU has. Each ends by itself.
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

__global__ void fine(int* out) { out[threadIdx.x] = threadIdx.x; }
__global__ void wrong(int* out) { out[threadIdx.x] = threadIdx.x + (threadIdx.x == 7); }
__global__ void lazy(int* out) { if (threadIdx.x != 3) out[threadIdx.x] = threadIdx.x; }
__global__ void illegal(int* out) { out[1ll << 36] = 1; }
__global__ void asserting(int* out) { assert(threadIdx.x != 5); }
__global__ void printing(int* out) { printf("noise\n"); out[threadIdx.x] = threadIdx.x; }

// Some seconds.
__global__ void slow(int* out) {
  for (const long long start = clock64(); clock64() - start < 6000000000ll;) {}
}

// Right only on its first run, unless the variable is reset.
__device__ int runs = 0;
__global__ void stateful(int* out) {
  out[threadIdx.x] = threadIdx.x + runs;
  __syncthreads();
  if (threadIdx.x == 0) runs++;
}

__global__ void large_shared(int* out) {
  extern __shared__ int room[];
  room[15000 + threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[31 - threadIdx.x] = room[15031 - threadIdx.x];
}

__global__ void whole_grid(int* out) {
  if (blockIdx.x == 0) out[threadIdx.x] = threadIdx.x - 1;
  cg::this_grid().sync();
  if (blockIdx.x == gridDim.x - 1) out[threadIdx.x]++;
}

__global__ void clustered(int* out) {
#if __CUDA_ARCH__ >= 900
  out[threadIdx.x] = threadIdx.x + cg::this_cluster().num_blocks() - 2;
#endif
}

struct View { char tag; int* data; double offset; };
__global__ void by_struct(View view, const int* absent) {
  view.data[threadIdx.x] = (int)threadIdx.x + view.tag + view.offset + (absent != nullptr);
}

// Traps on its second run, unless its buffer is refilled.
__global__ void consuming(int* out, int* ticket) {
  if (threadIdx.x == 0 && (*ticket)++ != 0) __trap();
  out[threadIdx.x] = threadIdx.x;
}

__global__ void nothing(void*) {}
