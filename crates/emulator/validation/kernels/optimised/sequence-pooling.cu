// Averages the token vectors of each sequence. The sequences are packed end to end, and a few are very long.

constexpr int WIDTH = 128;
constexpr int CHUNK = 64;

// A block takes a sequence, and each thread a column.
__global__ void block_per_sequence(float* means, const float* tokens, const int* starts) {
  const int start = starts[blockIdx.x];
  const int end = starts[blockIdx.x + 1];
  float sum = 0;
  for (int token = start; token < end; token++) sum += tokens[token * WIDTH + threadIdx.x];
  means[blockIdx.x * WIDTH + threadIdx.x] = sum / (end - start);
}

// A warp reads a whole token in vectors, and the block's eight warps take turns along the sequence.
__global__ void warp_per_token(float* means, const float4* tokens, const int* starts) {
  __shared__ __align__(16) float warp_sums[8][WIDTH];
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int start = starts[blockIdx.x];
  const int end = starts[blockIdx.x + 1];
  float4 sum = {};
  for (int token = start + warp; token < end; token += 8) {
    const float4 four = tokens[token * (WIDTH / 4) + lane];
    sum = make_float4(sum.x + four.x, sum.y + four.y, sum.z + four.z, sum.w + four.w);
  }
  reinterpret_cast<float4*>(warp_sums[warp])[lane] = sum;
  __syncthreads();

  if (threadIdx.x >= WIDTH) return;
  float total = 0;
  for (int other = 0; other < 8; other++) total += warp_sums[other][threadIdx.x];
  means[blockIdx.x * WIDTH + threadIdx.x] = total / (end - start);
}

// Every block takes CHUNK tokens, and writes a partial sum for each sequence that overlaps them.
// The chunk's number plus the sequence's number gives each overlap a row of its own.
__global__ void sum_chunks(float* partial, const float* tokens, const int* starts, int n) {
  int token = blockIdx.x * CHUNK;
  const int chunk_end = min(token + CHUNK, starts[n]);
  int sequence = 0;
  int beyond = n;
  while (beyond - sequence > 1) {
    const int middle = (sequence + beyond) / 2;
    if (starts[middle] <= token) {
      sequence = middle;
    } else {
      beyond = middle;
    }
  }

  for (; token < chunk_end; sequence++) {
    const int end = min(starts[sequence + 1], chunk_end);
    float sum = 0;
    for (; token < end; token++) sum += tokens[token * WIDTH + threadIdx.x];
    partial[(blockIdx.x + sequence) * WIDTH + threadIdx.x] = sum;
  }
}

__global__ void merge_chunks(float* means, const float* partial, const int* starts) {
  const int start = starts[blockIdx.x];
  const int end = starts[blockIdx.x + 1];
  float sum = 0;
  for (int chunk = start / CHUNK; chunk * CHUNK < end; chunk++) {
    sum += partial[(chunk + blockIdx.x) * WIDTH + threadIdx.x];
  }
  means[blockIdx.x * WIDTH + threadIdx.x] = sum / (end - start);
}

__global__ void reference(float* means, const float* tokens, const int* starts) {
  const int length = starts[blockIdx.x + 1] - starts[blockIdx.x];
  const float* column = tokens + starts[blockIdx.x] * WIDTH + threadIdx.x;
  double sum = 0;
  for (int token = 0; token < length; token++) sum += column[token * WIDTH];
  means[blockIdx.x * WIDTH + threadIdx.x] = sum / length;
}
