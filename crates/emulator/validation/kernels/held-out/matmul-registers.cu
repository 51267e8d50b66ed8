// A matrix product in which each thread keeps 4 x 4 results in registers.

__global__ void matmul_registers(float* c, const float* a, const float* b, int n) {
  __shared__ float left[64][16], right[16][64];
  const int t = threadIdx.y * 16 + threadIdx.x, top = blockIdx.y * 64, first = blockIdx.x * 64;
  float sums[4][4] = {};
  for (int start = 0; start < n; start += 16) {
    for (int part = 0; part < 4; part++) {
      const int j = part * 256 + t;
      left[j / 16][j % 16] = a[(top + j / 16) * n + start + j % 16];
      right[j / 64][j % 64] = b[(start + j / 64) * n + first + j % 64];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++) {
      for (int y = 0; y < 4; y++) {
        for (int x = 0; x < 4; x++) sums[y][x] += left[threadIdx.y * 4 + y][k] * right[k][threadIdx.x * 4 + x];
      }
    }
    __syncthreads();
  }
  for (int y = 0; y < 4; y++) {
    for (int x = 0; x < 4; x++) c[(top + threadIdx.y * 4 + y) * n + first + threadIdx.x * 4 + x] = sums[y][x];
  }
}
