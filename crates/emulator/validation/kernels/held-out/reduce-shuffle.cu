// Adds up an array with shuffles and one atomic for each block.

__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
  return value;
}

__global__ void reduce_shuffle(float* total, const float4* values) {
  __shared__ float partial[8];
  const float4 four = values[blockIdx.x * 256 + threadIdx.x];
  const float sum = warp_sum(four.x + four.y + four.z + four.w);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  const float all = warp_sum(threadIdx.x < 8 ? partial[threadIdx.x] : 0);
  if (threadIdx.x == 0) atomicAdd(total, all);
}
