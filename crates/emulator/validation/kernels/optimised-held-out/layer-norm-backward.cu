// The backward pass of layer normalisation on rows of 1,024 floats, from the saved mean and scale of each row.
// The buffer `dw` holds the gradient of the gain and then that of the bias, both averaged over the rows.

constexpr int WIDTH = 1024;
constexpr int THREADS = 256;
constexpr int CHUNK = 16;

// Averages two sums over a row. Calls that follow one another must use different stages.
__device__ float2 row_means(float2 sums, int stage) {
  __shared__ float2 warp_sums[2][THREADS / 32];
  for (int distance = 16; distance > 0; distance /= 2) {
    sums.x += __shfl_xor_sync(~0u, sums.x, distance);
    sums.y += __shfl_xor_sync(~0u, sums.y, distance);
  }
  if (threadIdx.x % 32 == 0) warp_sums[stage][threadIdx.x / 32] = sums;
  __syncthreads();
  float2 total = {0, 0};
  for (int warp = 0; warp < THREADS / 32; warp++) {
    total.x += warp_sums[stage][warp].x;
    total.y += warp_sums[stage][warp].y;
  }
  return {total.x / WIDTH, total.y / WIDTH};
}

__device__ float2 row_terms(const float* x, const float* dy, const float* gain, float2 stat) {
  float2 sums = {0, 0};
  for (int j = threadIdx.x; j < WIDTH; j += THREADS) {
    const float g = dy[blockIdx.x * WIDTH + j] * gain[j];
    sums.x += g;
    sums.y += g * (x[blockIdx.x * WIDTH + j] - stat.x) * stat.y;
  }
  return row_means(sums, 0);
}

__global__ void reduce_rows(float2* terms, const float* x, const float* dy, const float* gain, const float2* stats) {
  const float2 term = row_terms(x, dy, gain, stats[blockIdx.x]);
  if (threadIdx.x == 0) terms[blockIdx.x] = term;
}

__global__ void apply(float* dx, const float2* terms, const float* x, const float* dy, const float* gain,
                      const float2* stats) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  const float2 stat = stats[i / WIDTH], term = terms[i / WIDTH];
  dx[i] = stat.y * (dy[i] * gain[i % WIDTH] - term.x - (x[i] - stat.x) * stat.y * term.y);
}

// One kernel does both steps, and relies on the cache for its second reading of the row.
__global__ void fused_rows(float* dx, const float* x, const float* dy, const float* gain, const float2* stats) {
  const float2 stat = stats[blockIdx.x], term = row_terms(x, dy, gain, stat);
  for (int j = threadIdx.x; j < WIDTH; j += THREADS) {
    const int i = blockIdx.x * WIDTH + j;
    dx[i] = stat.y * (dy[i] * gain[j] - term.x - (x[i] - stat.x) * stat.y * term.y);
  }
}

__global__ void reduce_columns(float* parts, const float* x, const float* dy, const float2* stats) {
  const int j = blockIdx.x * THREADS + threadIdx.x;
  float dgain = 0, dbias = 0;
  for (int row = blockIdx.y * CHUNK; row < (blockIdx.y + 1) * CHUNK; row++) {
    dgain += dy[row * WIDTH + j] * (x[row * WIDTH + j] - stats[row].x) * stats[row].y;
    dbias += dy[row * WIDTH + j];
  }
  parts[blockIdx.y * 2 * WIDTH + j] = dgain;
  parts[(blockIdx.y * 2 + 1) * WIDTH + j] = dbias;
}

// A block walks a chunk of rows, reads each once as vectors, and keeps the column sums in registers.
__global__ void single_pass(float4* __restrict__ dx, float4* __restrict__ parts, const float4* __restrict__ x,
                            const float4* __restrict__ dy, const float4* __restrict__ gain,
                            const float2* __restrict__ stats) {
  const float4 w = gain[threadIdx.x];
  const float weights[4] = {w.x, w.y, w.z, w.w};
  float dgain[4] = {}, dbias[4] = {};
#pragma unroll 2
  for (int step = 0; step < CHUNK; step++) {
    const int row = blockIdx.x * CHUNK + step, i = row * THREADS + threadIdx.x;
    const float4 a = x[i], b = dy[i];
    const float2 stat = stats[row];
    float unit[4] = {a.x, a.y, a.z, a.w}, g[4] = {b.x, b.y, b.z, b.w};
    float2 sums = {0, 0};
    for (int k = 0; k < 4; k++) {
      unit[k] = (unit[k] - stat.x) * stat.y;
      dgain[k] += g[k] * unit[k];
      dbias[k] += g[k];
      g[k] *= weights[k];
      sums.x += g[k];
      sums.y += g[k] * unit[k];
    }
    const float2 term = row_means(sums, step % 2);
    for (int k = 0; k < 4; k++) g[k] = stat.y * (g[k] - term.x - unit[k] * term.y);
    dx[i] = make_float4(g[0], g[1], g[2], g[3]);
  }
  parts[blockIdx.x * 2 * THREADS + threadIdx.x] = make_float4(dgain[0], dgain[1], dgain[2], dgain[3]);
  parts[(blockIdx.x * 2 + 1) * THREADS + threadIdx.x] = make_float4(dbias[0], dbias[1], dbias[2], dbias[3]);
}

__global__ void finish(float* dw, const float* parts, int n) {
  __shared__ float sums[8][32];
  const int j = blockIdx.x * 32 + threadIdx.x;
  float sum = 0;
  for (int chunk = threadIdx.y; chunk < n / CHUNK; chunk += 8) sum += parts[chunk * 2 * WIDTH + j];
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0) return;
  for (int k = 1; k < 8; k++) sum += sums[k][threadIdx.x];
  dw[j] = sum / n;
}

// Thread i takes row i and column i, where they exist.
__global__ void reference(float* dx, float* dw, const float* x, const float* dy, const float* gain,
                          const float2* stats, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  auto unit = [&](int row, int j) { return (double(x[row * WIDTH + j]) - stats[row].x) * stats[row].y; };
  if (i < n) {
    double plain = 0, weighted = 0;
    for (int j = 0; j < WIDTH; j++) {
      plain += dy[i * WIDTH + j] * gain[j];
      weighted += dy[i * WIDTH + j] * gain[j] * unit(i, j);
    }
    for (int j = 0; j < WIDTH; j++)
      dx[i * WIDTH + j] = stats[i].y * (dy[i * WIDTH + j] * gain[j] - (plain + unit(i, j) * weighted) / WIDTH);
  }
  if (i < WIDTH) {
    double dgain = 0, dbias = 0;
    for (int row = 0; row < n; row++) {
      dgain += dy[row * WIDTH + i] * unit(row, i);
      dbias += dy[row * WIDTH + i];
    }
    dw[i] = dgain / n;
    dw[WIDTH + i] = dbias / n;
  }
}
