// Max pooling of 2 x 2 over 64 channels, with the indices taken apart by division.

__global__ void pool_max(float* out, const float* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int half = n / 2, x = i % half, y = i / half % half, channel = i / (half * half);
  if (channel >= 64) return;
  const float* corner = in + (channel * n + 2 * y) * n + 2 * x;
  out[i] = fmaxf(fmaxf(corner[0], corner[1]), fmaxf(corner[n], corner[n + 1]));
}
