// A user's first program. Neighbouring threads of its kernel read elements that lie far apart.
#include <cuda_runtime.h>

__global__ void scale(float* out, const float* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2.0f * in[i * 33 % n];
}

int main() {
  float *out, *in;
  cudaMalloc(&out, 1048576 * sizeof(float));
  cudaMalloc(&in, 1048576 * sizeof(float));
  scale<<<4096, 256>>>(out, in, 1048576);
  return cudaDeviceSynchronize();
}
