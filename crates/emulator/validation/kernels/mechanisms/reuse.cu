// Copies, so that what one call or sample leaves in L2 can serve the next.

__global__ void copy(float4* to, const float4* from) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i];
}
