// A matrix of halves times a vector, a warp for each row.

#include <cuda_fp16.h>

__global__ void gemv_warps(float* y, const __half2* matrix, const __half2* x, int n) {
  const int row = blockIdx.x * 4 + threadIdx.x / 32;
  float sum = 0;
  for (int pair = threadIdx.x % 32; pair < n / 2; pair += 32) {
    const __half2 product = __hmul2(matrix[row * (n / 2) + pair], x[pair]);
    sum += __low2float(product) + __high2float(product);
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) y[row] = sum;
}
