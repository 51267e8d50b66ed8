// Softmax of rows of 1,024 values, a warp for each row.

__global__ void softmax(float* out, const float* in, int width) {
  const int start = (blockIdx.x * 4 + threadIdx.x / 32) * width, lane = threadIdx.x % 32;
  float top = -1e30f, sum = 0;
  for (int j = lane; j < width; j += 32) top = fmaxf(top, in[start + j]);
  for (int distance = 16; distance > 0; distance /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, distance));
  for (int j = lane; j < width; j += 32) sum += expf(in[start + j] - top);
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  for (int j = lane; j < width; j += 32) out[start + j] = expf(in[start + j] - top) / sum;
}
