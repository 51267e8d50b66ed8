// A prefix sum of each run of 1,024 values, with shuffles.

__device__ int warp_scan(int value) {
  for (int distance = 1; distance < 32; distance *= 2) {
    const int before = __shfl_up_sync(~0u, value, distance);
    if (threadIdx.x % 32 >= distance) value += before;
  }
  return value;
}

__global__ void scan_warps(int* out, const int* in) {
  __shared__ int totals[32];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int warp = threadIdx.x / 32, value = warp_scan(in[i]);
  if (threadIdx.x % 32 == 31) totals[warp] = value;
  __syncthreads();
  if (warp == 0) totals[threadIdx.x] = warp_scan(totals[threadIdx.x]);
  __syncthreads();
  out[i] = value + (warp > 0 ? totals[warp - 1] : 0);
}
