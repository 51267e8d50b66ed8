// Convolves an image with a 7 x 7 mask in constant memory.

__constant__ float mask[49];

__global__ void convolution_2d(float* out, const float* in, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int dy = 0; dy < 7; dy++) {
    for (int dx = 0; dx < 7; dx++) {
      sum += mask[dy * 7 + dx] * in[min(max(y + dy - 3, 0), n - 1) * n + min(max(x + dx - 3, 0), n - 1)];
    }
  }
  out[y * n + x] = sum;
}
