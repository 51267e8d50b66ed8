// Streams in which each thread has some loads in flight and then some arithmetic, in blocks that come and go.

template <int LOADS, int FMAS>
__global__ void occupancy(float* out, const float* in, float factor) {
  const int first = blockIdx.x * blockDim.x * LOADS + threadIdx.x;
  float values[LOADS];
  for (int load = 0; load < LOADS; load++) values[load] = in[first + load * blockDim.x];
#pragma unroll
  for (int step = 0; step < FMAS * LOADS; step++) values[step % LOADS] = values[step % LOADS] * factor + 1;
  for (int load = 0; load < LOADS; load++) out[first + load * blockDim.x] = values[load];
}
