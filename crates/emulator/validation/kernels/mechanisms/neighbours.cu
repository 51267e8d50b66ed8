// Sums a run of rows for each element, so that blocks share what they read with those above and below.

__global__ void neighbours(float* out, const float* in, int n, int rows, int apart) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int row = 0; row < rows; row++) sum += in[(y + row * apart) * n + x];
  out[y * n + x] = sum;
}
