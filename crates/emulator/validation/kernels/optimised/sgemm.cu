// A product of square float matrices, with four kinds of register tile.

constexpr int DEPTH = 8;

// A block of 512 threads computes 64 x 64 results, and each thread a column of eight.
__global__ void column_tile(float* c, const float* a, const float* b, int n) {
  __shared__ float a_tile[64][DEPTH];
  __shared__ float b_tile[DEPTH][64];
  const int top = blockIdx.y * 64;
  const int left = blockIdx.x * 64;
  const int x = threadIdx.x % 64;
  const int y = threadIdx.x / 64;
  float sums[8] = {};
  for (int start = 0; start < n; start += DEPTH) {
    a_tile[threadIdx.x / DEPTH][threadIdx.x % DEPTH] = a[(top + threadIdx.x / DEPTH) * n + start + threadIdx.x % DEPTH];
    b_tile[y][x] = b[(start + y) * n + left + x];
    __syncthreads();
    for (int k = 0; k < DEPTH; k++) {
      for (int row = 0; row < 8; row++) sums[row] += a_tile[y * 8 + row][k] * b_tile[k][x];
    }
    __syncthreads();
  }
  for (int row = 0; row < 8; row++) c[(top + y * 8 + row) * n + left + x] = sums[row];
}

// A block of 256 threads computes 128 x 128 results, and each thread a square of 8 x 8.
__global__ void square_tile(float* c, const float* a, const float* b, int n) {
  __shared__ float a_tile[128][DEPTH];
  __shared__ float b_tile[DEPTH][128];
  const int top = blockIdx.y * 128;
  const int left = blockIdx.x * 128;
  const int x = threadIdx.x % 16 * 8;
  const int y = threadIdx.x / 16 * 8;
  float sums[8][8] = {};
  for (int start = 0; start < n; start += DEPTH) {
    for (int part = 0; part < 4; part++) {
      const int i = part * 256 + threadIdx.x;
      a_tile[i / DEPTH][i % DEPTH] = a[(top + i / DEPTH) * n + start + i % DEPTH];
      b_tile[i / 128][i % 128] = b[(start + i / 128) * n + left + i % 128];
    }
    __syncthreads();
    for (int k = 0; k < DEPTH; k++) {
#pragma unroll
      for (int row = 0; row < 8; row++) {
        for (int column = 0; column < 8; column++) sums[row][column] += a_tile[y + row][k] * b_tile[k][x + column];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int row = 0; row < 8; row++) {
    for (int column = 0; column < 8; column++) c[(top + y + row) * n + left + x + column] = sums[row][column];
  }
}

// The tile of A is transposed, so that a thread reads it in vectors. The padding keeps its stores free of conflicts.
struct alignas(16) Tiles {
  float a[DEPTH][128 + 4];
  float b[DEPTH][128];
};

// One thread's share of the tiles, on its way from global to shared memory.
struct Share {
  float4 a;
  float4 b;
};

__device__ float4 load_four(const float* address) { return *reinterpret_cast<const float4*>(address); }

__device__ Share load_share(const float* a, const float* b, int start, int n) {
  return {load_four(a + (blockIdx.y * 128 + threadIdx.x / 2) * n + start + threadIdx.x % 2 * 4),
          load_four(b + (start + threadIdx.x / 32) * n + blockIdx.x * 128 + threadIdx.x % 32 * 4)};
}

__device__ void store_share(Tiles& tiles, Share share) {
  const int row = threadIdx.x / 2;
  const int k = threadIdx.x % 2 * 4;
  tiles.a[k][row] = share.a.x;
  tiles.a[k + 1][row] = share.a.y;
  tiles.a[k + 2][row] = share.a.z;
  tiles.a[k + 3][row] = share.a.w;
  *reinterpret_cast<float4*>(&tiles.b[threadIdx.x / 32][threadIdx.x % 32 * 4]) = share.b;
}

// A thread's 8 x 8 results are four squares that lie 64 apart, so that neighbouring threads read neighbouring vectors.
__device__ __forceinline__ void multiply_tiles(float (&sums)[8][8], const Tiles& tiles) {
#pragma unroll
  for (int k = 0; k < DEPTH; k++) {
    const float4 upper = load_four(&tiles.a[k][threadIdx.x / 16 * 4]);
    const float4 lower = load_four(&tiles.a[k][threadIdx.x / 16 * 4 + 64]);
    const float4 left = load_four(&tiles.b[k][threadIdx.x % 16 * 4]);
    const float4 right = load_four(&tiles.b[k][threadIdx.x % 16 * 4 + 64]);
    const float from_a[8] = {upper.x, upper.y, upper.z, upper.w, lower.x, lower.y, lower.z, lower.w};
    const float from_b[8] = {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
#pragma unroll
    for (int row = 0; row < 8; row++) {
      for (int column = 0; column < 8; column++) sums[row][column] += from_a[row] * from_b[column];
    }
  }
}

__device__ __forceinline__ void store_results(float* c, const float (&sums)[8][8], int n) {
#pragma unroll
  for (int row = 0; row < 8; row++) {
    const int y = blockIdx.y * 128 + row / 4 * 64 + threadIdx.x / 16 * 4 + row % 4;
    float4* line = reinterpret_cast<float4*>(c + y * n + blockIdx.x * 128);
    line[threadIdx.x % 16] = make_float4(sums[row][0], sums[row][1], sums[row][2], sums[row][3]);
    line[threadIdx.x % 16 + 16] = make_float4(sums[row][4], sums[row][5], sums[row][6], sums[row][7]);
  }
}

__global__ void vector_loads(float* c, const float* a, const float* b, int n) {
  __shared__ Tiles tiles;
  float sums[8][8] = {};
  for (int start = 0; start < n; start += DEPTH) {
    store_share(tiles, load_share(a, b, start, n));
    __syncthreads();
    multiply_tiles(sums, tiles);
    __syncthreads();
  }
  store_results(c, sums, n);
}

// The next tiles are loaded while the current ones are multiplied, and a step needs only one barrier.
__global__ void __launch_bounds__(256, 2) double_buffered(float* c, const float* a, const float* b, int n) {
  __shared__ Tiles tiles[2];
  float sums[8][8] = {};
  int current = 0;
  store_share(tiles[current], load_share(a, b, 0, n));
  __syncthreads();
  for (int start = DEPTH; start < n; start += DEPTH) {
    const Share next = load_share(a, b, start, n);
    multiply_tiles(sums, tiles[current]);
    current = 1 - current;
    store_share(tiles[current], next);
    __syncthreads();
  }
  multiply_tiles(sums, tiles[current]);
  store_results(c, sums, n);
}

__global__ void reference(float* c, const float* a, const float* b, int n) {
  const int row = blockIdx.x;
  for (int column = threadIdx.x; column < n; column += blockDim.x) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
  }
}
