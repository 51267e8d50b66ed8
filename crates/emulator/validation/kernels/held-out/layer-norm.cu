// Normalises rows of 1,024 values, a block for each row.

__device__ float block_sum(float value, float* partial) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
  for (int warp = 0; warp < 8; warp++) sum += partial[warp];
  return sum;
}

__global__ void layer_norm(float* out, const float* in, const float* gain, int width) {
  __shared__ float partial[2][8];
  const float* row = in + blockIdx.x * width;
  float sum = 0, squares = 0;
  for (int j = threadIdx.x; j < width; j += blockDim.x) sum += row[j];
  const float mean = block_sum(sum, partial[0]) / width;
  for (int j = threadIdx.x; j < width; j += blockDim.x) squares += (row[j] - mean) * (row[j] - mean);
  const float scale = rsqrtf(block_sum(squares, partial[1]) / width + 1e-5f);
  for (int j = threadIdx.x; j < width; j += blockDim.x) out[blockIdx.x * width + j] = (row[j] - mean) * scale * gain[j];
}
