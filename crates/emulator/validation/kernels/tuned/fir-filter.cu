// A filter of 64 taps over a tile in dynamic shared memory.

__global__ void fir_filter(float* out, const float* in, const float* taps, int count) {
  extern __shared__ float tile[];
  const int base = blockIdx.x * blockDim.x;
  for (int j = threadIdx.x; j < blockDim.x + count; j += blockDim.x) tile[j] = in[base + j];
  __syncthreads();
  float sum = 0;
  for (int tap = 0; tap < count; tap++) sum += taps[tap] * tile[threadIdx.x + tap];
  out[base + threadIdx.x] = sum;
}
