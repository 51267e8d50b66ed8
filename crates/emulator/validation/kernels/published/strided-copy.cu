// Thread i copies the float at i * stride + offset.

__global__ void strided_copy(float* out, const float* in, int threads, int stride, int offset) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < threads) out[i * stride + offset] = in[i * stride + offset];
}
