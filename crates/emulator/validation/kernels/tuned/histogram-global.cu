// Counts bytes with atomics on global memory.

__global__ void histogram_global(unsigned* bins, const unsigned char* bytes, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&bins[bytes[i]], 1);
}
