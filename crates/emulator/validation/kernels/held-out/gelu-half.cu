// The GELU activation on pairs of halves.

#include <cuda_fp16.h>

__device__ float gelu(float x) { return 0.5f * x * (1 + tanhf(0.7978846f * (x + 0.044715f * x * x * x))); }

__global__ void gelu_half(__half2* out, const __half2* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float2 pair = __half22float2(in[i]);
  out[i] = __floats2half2_rn(gelu(pair.x), gelu(pair.y));
}
