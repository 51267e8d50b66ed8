// Blurs an 8-bit image with a 5 x 5 box.

__global__ void blur_bytes(unsigned char* out, const unsigned char* in, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  int sum = 0, count = 0;
  for (int row = y - 2; row <= y + 2; row++) {
    for (int column = x - 2; column <= x + 2; column++) {
      if (row >= 0 && row < n && column >= 0 && column < n) sum += in[row * n + column], count++;
    }
  }
  out[y * n + x] = sum / count;
}
