// Adds values to random places with atomics.

__global__ void scatter_add(float* sums, const int* places, const float* values, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&sums[places[i]], values[i]);
}
