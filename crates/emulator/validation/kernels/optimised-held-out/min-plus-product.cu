// The min-plus product of two square matrices, which is one squaring step of all-pairs shortest paths.

constexpr float FAR = 1e30f;

__global__ void direct(float* c, const float* a, const float* b, int n) {
  const int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
  float best = FAR;
  for (int k = 0; k < n; k++) best = fminf(best, a[row * n + k] + b[k * n + column]);
  c[row * n + column] = best;
}

// A thread keeps SIDE by SIDE results, which lie 16 apart.
template <int SIDE>
__global__ void tiled(float* c, const float* a, const float* b, int n) {
  constexpr int TILE = 16 * SIDE;
  __shared__ float left[TILE][16], right[16][TILE];
  const int x = threadIdx.x, y = threadIdx.y;
  const int column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
  float best[SIDE][SIDE];
  for (int i = 0; i < SIDE; i++)
    for (int j = 0; j < SIDE; j++) best[i][j] = FAR;
  for (int first = 0; first < n; first += 16) {
    for (int i = 0; i < SIDE; i++) {
      left[y + 16 * i][x] = a[(row + 16 * i) * n + first + x];
      right[y][x + 16 * i] = b[(first + y) * n + column + 16 * i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) best[i][j] = fminf(best[i][j], left[y + 16 * i][k] + right[k][x + 16 * j]);
    __syncthreads();
  }
  for (int i = 0; i < SIDE; i++)
    for (int j = 0; j < SIDE; j++) c[(row + 16 * i) * n + column + 16 * j] = best[i][j];
}

// A thread keeps 8 by 4 results, reads vectors, and fetches the next tiles while it works on these.
__global__ void __launch_bounds__(128)
prefetched(float* __restrict__ c, const float* __restrict__ a, const float* __restrict__ b, int n) {
  __shared__ __align__(16) float left[2][8][68], right[2][8][64];
  const int t = threadIdx.x, x = t % 16, y = t / 16;
  const float* from_a = a + (blockIdx.y * 64 + t / 2) * n + t % 2 * 4;
  const float* from_b = b + y * n + blockIdx.x * 64 + x * 4;
  float4 next_a = *(const float4*)from_a, next_b = *(const float4*)from_b;
  float4 best[8];
  for (int i = 0; i < 8; i++) best[i] = make_float4(FAR, FAR, FAR, FAR);
  for (int first = 0, stage = 0; first < n; first += 8, stage ^= 1) {
    left[stage][t % 2 * 4][t / 2] = next_a.x;
    left[stage][t % 2 * 4 + 1][t / 2] = next_a.y;
    left[stage][t % 2 * 4 + 2][t / 2] = next_a.z;
    left[stage][t % 2 * 4 + 3][t / 2] = next_a.w;
    *(float4*)&right[stage][y][x * 4] = next_b;
    __syncthreads();
    if (first + 8 < n) {
      next_a = *(const float4*)(from_a + first + 8);
      next_b = *(const float4*)(from_b + (first + 8) * n);
    }
#pragma unroll
    for (int k = 0; k < 8; k++) {
      const float4 low = *(float4*)&left[stage][k][y * 8], high = *(float4*)&left[stage][k][y * 8 + 4];
      const float4 across = *(float4*)&right[stage][k][x * 4];
      const float down[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int i = 0; i < 8; i++) {
        best[i].x = fminf(best[i].x, down[i] + across.x);
        best[i].y = fminf(best[i].y, down[i] + across.y);
        best[i].z = fminf(best[i].z, down[i] + across.z);
        best[i].w = fminf(best[i].w, down[i] + across.w);
      }
    }
  }
  for (int i = 0; i < 8; i++) *(float4*)&c[(blockIdx.y * 64 + y * 8 + i) * n + blockIdx.x * 64 + x * 4] = best[i];
}

__global__ void reference(float* c, const float* a, const float* b, int n) {
  const int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
  float best = FAR;
  for (int k = 0; k < n; k++) {
    const float length = a[row * n + k] + b[k * n + column];
    if (length < best) best = length;
  }
  c[row * n + column] = best;
}
