// A softmax over rows as wide as a vocabulary. The width is odd, so most rows are not aligned for vectors.

constexpr int THREADS = 512;
constexpr float LOWEST = -1e30f;

// The state of an online softmax: `total` sums exp(value - highest).
struct Normaliser {
  float highest;
  float total;
};

__device__ Normaliser merge(Normaliser a, Normaliser b) {
  const float highest = fmaxf(a.highest, b.highest);
  return {highest, a.total * __expf(a.highest - highest) + b.total * __expf(b.highest - highest)};
}

__device__ Normaliser warp_merge(Normaliser own) {
  for (int distance = 16; distance > 0; distance /= 2) {
    own = merge(own, {__shfl_xor_sync(~0u, own.highest, distance), __shfl_xor_sync(~0u, own.total, distance)});
  }
  return own;
}

__device__ Normaliser block_merge(Normaliser own) {
  __shared__ Normaliser warps[THREADS / 32];
  const int lane = threadIdx.x % 32;
  own = warp_merge(own);
  if (lane == 0) warps[threadIdx.x / 32] = own;
  __syncthreads();
  return warp_merge(lane < THREADS / 32 ? warps[lane] : Normaliser{LOWEST, 0});
}

// A block for each row reads it for the maximum, again for the sum, and again for the output.
__global__ void three_passes(float* out, const float* in, int width) {
  __shared__ float maxima[THREADS];
  __shared__ float sums[THREADS];
  const float* row = in + blockIdx.x * width;
  float highest = LOWEST;
  for (int j = threadIdx.x; j < width; j += THREADS) highest = fmaxf(highest, row[j]);
  maxima[threadIdx.x] = highest;
  __syncthreads();
  for (int half = THREADS / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) maxima[threadIdx.x] = fmaxf(maxima[threadIdx.x], maxima[threadIdx.x + half]);
    __syncthreads();
  }
  highest = maxima[0];

  float total = 0;
  for (int j = threadIdx.x; j < width; j += THREADS) total += __expf(row[j] - highest);
  sums[threadIdx.x] = total;
  __syncthreads();
  for (int half = THREADS / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    __syncthreads();
  }

  const float inverse = 1 / sums[0];
  for (int j = threadIdx.x; j < width; j += THREADS) out[blockIdx.x * width + j] = __expf(row[j] - highest) * inverse;
}

// One pass gives both the maximum and the sum.
__global__ void online(float* out, const float* in, int width) {
  const int first = blockIdx.x * width;
  Normaliser own = {LOWEST, 0};
  for (int j = threadIdx.x; j < width; j += THREADS) own = merge(own, {in[first + j], 1});
  const Normaliser all = block_merge(own);
  const float inverse = 1 / all.total;
  for (int j = threadIdx.x; j < width; j += THREADS) out[first + j] = __expf(in[first + j] - all.highest) * inverse;
}

// The aligned middle of a row moves in vectors. The first threads also take the loose values at its two ends.
__global__ void online_vectors(float* __restrict__ out, const float* __restrict__ in, int width) {
  const int first = blockIdx.x * width;
  const int head = (4 - first % 4) % 4;
  const int vectors = (width - head) / 4;
  const bool has_loose = threadIdx.x < width - 4 * vectors;
  const int loose = first + threadIdx.x + (threadIdx.x < head ? 0 : 4 * vectors);
  const float4* middle_in = reinterpret_cast<const float4*>(in + first + head);
  float4* middle_out = reinterpret_cast<float4*>(out + first + head);

  Normaliser own = {LOWEST, 0};
  if (has_loose) own = {in[loose], 1};
  for (int j = threadIdx.x; j < vectors; j += THREADS) {
    const float4 four = middle_in[j];
    const float highest = fmaxf(own.highest, fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w)));
    own.total *= __expf(own.highest - highest);
    own.total += __expf(four.x - highest) + __expf(four.y - highest);
    own.total += __expf(four.z - highest) + __expf(four.w - highest);
    own.highest = highest;
  }

  const Normaliser all = block_merge(own);
  const float inverse = 1 / all.total;
  if (has_loose) out[loose] = __expf(in[loose] - all.highest) * inverse;
  for (int j = threadIdx.x; j < vectors; j += THREADS) {
    const float4 four = middle_in[j];
    middle_out[j] = make_float4(__expf(four.x - all.highest) * inverse, __expf(four.y - all.highest) * inverse,
                                __expf(four.z - all.highest) * inverse, __expf(four.w - all.highest) * inverse);
  }
}

// The row waits in shared memory for the second pass, so it is read only once. An SM holds only one such block.
__global__ void shared_row(float* __restrict__ out, const float* __restrict__ in, int width) {
  extern __shared__ float row[];
  const int first = blockIdx.x * width;
  Normaliser own = {LOWEST, 0};
#pragma unroll 8
  for (int j = threadIdx.x; j < width; j += THREADS) {
    row[j] = in[first + j];
    own = merge(own, {row[j], 1});
  }
  const Normaliser all = block_merge(own);
  const float inverse = 1 / all.total;
  for (int j = threadIdx.x; j < width; j += THREADS) out[first + j] = __expf(row[j] - all.highest) * inverse;
}

// The inputs are small enough to exponentiate without subtracting their maximum.
__global__ void reference(float* out, const float* in, int width) {
  const int first = blockIdx.x * width;
  double total = 0;
  for (int j = 0; j < width; j++) total += expf(in[first + j]);
  for (int j = threadIdx.x; j < width; j += blockDim.x) out[first + j] = expf(in[first + j]) / total;
}
