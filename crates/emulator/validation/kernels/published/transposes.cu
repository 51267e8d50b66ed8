// Copies and transposes of a square matrix. A block takes a tile of 32 x 32, in steps of its own height.

enum Way { COPY, WRITE_COLUMNS, READ_COLUMNS, READ_COLUMNS_CACHED, TILED, PADDED };

template <typename T, Way WAY, int HEIGHT>
__global__ void transposes(T* out, const T* in, int n) {
  __shared__ T tile[32][WAY == PADDED ? 33 : 32];
  const int left = blockIdx.x * 32, top = blockIdx.y * 32, x = left + threadIdx.x;
#pragma unroll
  for (int step = 0; step < 32; step += HEIGHT) {
    const int y = top + threadIdx.y + step;
    if (HEIGHT == 32 && (x >= n || y >= n)) break;
    if (WAY == COPY) out[y * n + x] = in[y * n + x];
    if (WAY == WRITE_COLUMNS) out[x * n + y] = in[y * n + x];
    if (WAY == READ_COLUMNS) out[y * n + x] = in[x * n + y];
    if (WAY == READ_COLUMNS_CACHED) out[y * n + x] = __ldg(&in[x * n + y]);
    if (WAY >= TILED) tile[threadIdx.y + step][threadIdx.x] = in[y * n + x];
  }
  if (WAY < TILED) return;
  __syncthreads();
#pragma unroll
  for (int step = 0; step < 32; step += HEIGHT) {
    const int column = top + threadIdx.x, row = left + threadIdx.y + step;
    if (HEIGHT < 32 || (column < n && row < n)) out[row * n + column] = tile[threadIdx.x][threadIdx.y + step];
  }
}
