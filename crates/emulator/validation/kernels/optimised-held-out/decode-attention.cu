// Attention for one new token of each sequence. Four query heads share a cache of 384 keys and values in halves.

#include <cuda_fp16.h>

constexpr int LENGTH = 384;
constexpr int DEPTH = 64;
constexpr int GROUP = 4;
constexpr float SCALE = 0.125f;

__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

// A block takes a head. It stores all scores, turns them into weights, and then sums the values.
__global__ void three_passes(float* out, const float* queries, const __half* keys, const __half* values) {
  __shared__ float query[DEPTH], scores[LENGTH], sums[4], halves[2][DEPTH];
  const int t = threadIdx.x, first = blockIdx.x / GROUP * LENGTH * DEPTH;
  if (t < DEPTH) query[t] = queries[blockIdx.x * DEPTH + t] * SCALE;
  __syncthreads();
  float top = -1e30f;
  for (int token = t / 32; token < LENGTH; token += 4) {
    float score = 0;
    for (int d = t % 32; d < DEPTH; d += 32) score += query[d] * float(keys[first + token * DEPTH + d]);
    score = warp_sum(score);
    top = fmaxf(top, score);
    if (t % 32 == 0) scores[token] = score;
  }
  __shared__ float tops[4];
  if (t % 32 == 0) tops[t / 32] = top;
  __syncthreads();
  top = fmaxf(fmaxf(tops[0], tops[1]), fmaxf(tops[2], tops[3]));
  float total = 0;
  for (int token = t; token < LENGTH; token += 128) total += scores[token] = expf(scores[token] - top);
  total = warp_sum(total);
  if (t % 32 == 0) sums[t / 32] = total;
  __syncthreads();
  float sum = 0;
  for (int token = t / DEPTH; token < LENGTH; token += 2)
    sum += scores[token] * float(values[first + token * DEPTH + t % DEPTH]);
  halves[t / DEPTH][t % DEPTH] = sum;
  __syncthreads();
  if (t < DEPTH) out[blockIdx.x * DEPTH + t] = (halves[0][t] + halves[1][t]) / (sums[0] + sums[1] + sums[2] + sums[3]);
}

// A warp takes a head in one pass, and rescales its sums as the maximum grows.
__global__ void online(float2* out, const float2* queries, const __half2* keys, const __half2* values) {
  const int i = blockIdx.x * 128 + threadIdx.x, first = blockIdx.x * LENGTH * 32 + threadIdx.x % 32;
  const float2 query = queries[i];
  float top = -1e30f, total = 0;
  float2 sum = {0, 0};
#pragma unroll 4
  for (int token = 0; token < LENGTH; token++) {
    const float2 key = __half22float2(keys[first + token * 32]), value = __half22float2(values[first + token * 32]);
    const float score = warp_sum(query.x * key.x + query.y * key.y) * SCALE, next = fmaxf(top, score);
    const float keep = __expf(top - next), weight = __expf(score - next);
    total = total * keep + weight;
    sum = {sum.x * keep + weight * value.x, sum.y * keep + weight * value.y};
    top = next;
  }
  out[i] = {sum.x / total, sum.y / total};
}

__device__ void unpack(float* to, uint4 bits) {
  const unsigned words[4] = {bits.x, bits.y, bits.z, bits.w};
  for (int k = 0; k < 4; k++) {
    to[2 * k] = __half2float(__ushort_as_half(words[k] & 0xffff));
    to[2 * k + 1] = __half2float(__ushort_as_half(words[k] >> 16));
  }
}

// Sixteen teams of eight lanes split the tokens and load vectors. Each load serves HEADS heads.
template <int HEADS>
__global__ void split(float* __restrict__ out, const float* __restrict__ queries, const uint4* __restrict__ keys,
                      const uint4* __restrict__ values) {
  __shared__ float tops[HEADS][16], totals[HEADS][16], sums[HEADS][16][DEPTH + 1];
  const int lane = threadIdx.x % 8, team = threadIdx.x / 8, head = blockIdx.x * HEADS;
  const int first = head / GROUP * LENGTH * 8 + threadIdx.x;
  float query[HEADS][8], sum[HEADS][8] = {}, top[HEADS], total[HEADS] = {};
  for (int h = 0; h < HEADS; h++) {
    top[h] = -1e30f;
    for (int d = 0; d < 8; d++) query[h][d] = queries[(head + h) * DEPTH + lane * 8 + d] * SCALE;
  }
#pragma unroll 2
  for (int step = 0; step < LENGTH / 16; step++) {
    float key[8], value[8];
    unpack(key, keys[first + step * 128]);
    unpack(value, values[first + step * 128]);
#pragma unroll
    for (int h = 0; h < HEADS; h++) {
      float score = 0;
      for (int d = 0; d < 8; d++) score += query[h][d] * key[d];
      for (int distance = 4; distance > 0; distance /= 2) score += __shfl_xor_sync(~0u, score, distance);
      const float next = fmaxf(top[h], score), keep = __expf(top[h] - next), weight = __expf(score - next);
      total[h] = total[h] * keep + weight;
      for (int d = 0; d < 8; d++) sum[h][d] = sum[h][d] * keep + weight * value[d];
      top[h] = next;
    }
  }
#pragma unroll
  for (int h = 0; h < HEADS; h++) {
    if (lane == 0) tops[h][team] = top[h], totals[h][team] = total[h];
    for (int d = 0; d < 8; d++) sums[h][team][lane * 8 + d] = sum[h][d];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < HEADS * DEPTH; i += 128) {
    const int h = i / DEPTH;
    float highest = -1e30f, above = 0, below = 0;
    for (int k = 0; k < 16; k++) highest = fmaxf(highest, tops[h][k]);
    for (int k = 0; k < 16; k++) {
      const float weight = __expf(tops[h][k] - highest);
      above += weight * sums[h][k][i % DEPTH];
      below += weight * totals[h][k];
    }
    out[head * DEPTH + i] = above / below;
  }
}

// The scores are small enough to need no maximum in double precision.
__global__ void reference(float* out, const float* queries, const __half* keys, const __half* values) {
  const int head = blockIdx.x * GROUP + threadIdx.x;
  double sum[DEPTH] = {}, total = 0;
  for (int token = 0; token < LENGTH; token++) {
    const int first = (blockIdx.x * LENGTH + token) * DEPTH;
    double score = 0;
    for (int d = 0; d < DEPTH; d++) score += queries[head * DEPTH + d] * float(keys[first + d]);
    const double weight = exp(score * SCALE);
    total += weight;
    for (int d = 0; d < DEPTH; d++) sum[d] += weight * float(values[first + d]);
  }
  for (int d = 0; d < DEPTH; d++) out[head * DEPTH + d] = sum[d] / total;
}
