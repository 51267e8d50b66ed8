// Multiplies n rows of 2,048 two-bit weights by four vectors of bytes. A weight is its code minus two.
// A word holds 16 codes, and code 4 * s + b lies at bit 8 * b + 2 * s, so one mask extracts four neighbours.

constexpr int DEPTH = 2048;
constexpr int WORDS = DEPTH / 16;
constexpr int BATCH = 4;

__device__ int weight_at(unsigned word, int k) { return int(word >> (k % 4 * 8 + k / 4 * 2) & 3) - 2; }

__device__ int warp_sum(int value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

// A thread takes one output.
__global__ void scalar(float* out, const unsigned* weights, const signed char* in, const float* scales) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / BATCH;
  int sum = 0;
  for (int j = 0; j < WORDS; j++) {
    const unsigned word = weights[row * WORDS + j];
    for (int k = 0; k < 16; k++) sum += weight_at(word, k) * in[i % BATCH * DEPTH + j * 16 + k];
  }
  out[i] = sum * scales[row];
}

// A warp takes ROWS rows and multiplies four bytes at once. STAGED copies the vectors to shared memory first.
template <int ROWS, bool STAGED>
__global__ void packed(float* __restrict__ out, const unsigned* __restrict__ weights, const int4* __restrict__ in,
                       const float* __restrict__ scales) {
  __shared__ int4 staged[STAGED ? BATCH * WORDS : 1];
  if (STAGED) {
    for (int j = threadIdx.x; j < BATCH * WORDS; j += 128) staged[j] = in[j];
    __syncthreads();
  }
  const int lane = threadIdx.x % 32, row = (blockIdx.x * 4 + threadIdx.x / 32) * ROWS;
  int sums[ROWS][BATCH] = {};
#pragma unroll
  for (int step = 0; step < WORDS / 32; step++) {
    const int j = step * 32 + lane;
    int4 x[BATCH];
    for (int b = 0; b < BATCH; b++) x[b] = STAGED ? staged[b * WORDS + j] : in[b * WORDS + j];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      // Flipping a code's high bit and moving it to the top of a byte gives 64 times the weight.
      const unsigned word = weights[(row + r) * WORDS + j] ^ 0xaaaaaaaa;
      int w[4];
      for (int s = 0; s < 4; s++) w[s] = word << (6 - 2 * s) & 0xc0c0c0c0;
      for (int b = 0; b < BATCH; b++) {
        const int half = __dp4a(w[1], x[b].y, __dp4a(w[0], x[b].x, sums[r][b]));
        sums[r][b] = __dp4a(w[3], x[b].w, __dp4a(w[2], x[b].z, half));
      }
    }
  }
  int mine = 0;
#pragma unroll
  for (int k = 0; k < ROWS * BATCH; k++) {
    const int total = warp_sum(sums[k / BATCH][k % BATCH]);
    if (lane == k) mine = total;
  }
  if (lane < ROWS * BATCH) out[row * BATCH + lane] = (mine >> 6) * scales[row + lane / BATCH];
}

__global__ void reference(float* out, const unsigned* weights, const signed char* in, const float* scales) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / BATCH;
  int sum = 0;
  for (int k = 0; k < DEPTH; k++) sum += weight_at(weights[row * WORDS + k / 16], k % 16) * in[i % BATCH * DEPTH + k];
  out[i] = sum * scales[row];
}
