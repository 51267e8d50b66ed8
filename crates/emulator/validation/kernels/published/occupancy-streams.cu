// One double for each thread, and no loop.

__global__ void init(double* out, const double* in) { out[blockIdx.x * blockDim.x + threadIdx.x] = 0.25; }

__global__ void read(double* out, const double* in) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  // Never true, but the compiler cannot know that.
  if (in[i] == 2) out[i] = 0;
}

__global__ void scale(double* out, const double* in) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 1.5 * in[i];
}
