// A user's first kernel. Neighbouring threads read elements that lie far apart.
__global__ void scale(float* out, const float* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2.0f * in[i * 33 % n];
}
