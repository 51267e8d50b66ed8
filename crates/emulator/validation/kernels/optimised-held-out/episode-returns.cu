// The discounted return at every step of episodes of uneven length, which is a backward scan of each episode.

constexpr float DISCOUNT = 0.875f;

__global__ void serial(float* returns, const float* rewards, const int* starts, int n) {
  const int episode = blockIdx.x * blockDim.x + threadIdx.x;
  if (episode >= n) return;
  const int start = starts[episode];
  float sum = 0;
  for (int i = starts[episode + 1] - 1; i >= start; i--) returns[i] = sum = rewards[i] + DISCOUNT * sum;
}

// A team of LANES lanes scans an episode from its end, and each lane takes ITEMS neighbouring steps at a time.
template <int LANES, int ITEMS>
__global__ void scanned(float* __restrict__ returns, const float* __restrict__ rewards,
                        const int* __restrict__ starts, int n) {
  const int episode = (blockIdx.x * blockDim.x + threadIdx.x) / LANES, lane = threadIdx.x % LANES;
  if (episode >= n) return;
  const unsigned team = ~0u >> (32 - LANES) << (threadIdx.x % 32 - lane);
  const int start = starts[episode];
  float carry = 0;
  for (int last = starts[episode + 1] - 1; last >= start; last -= LANES * ITEMS) {
    const int mine = last - lane * ITEMS;
    float values[ITEMS], sum = lane == 0 ? carry : 0, factor = 1;
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      values[k] = mine - k >= start ? rewards[mine - k] : 0;
      sum = values[k] + DISCOUNT * sum;
      factor *= DISCOUNT;
    }
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
      const float later = __shfl_up_sync(team, sum, distance, LANES);
      if (lane >= distance) sum += factor * later;
      factor *= factor;
    }
    if (ITEMS == 1) {
      if (mine >= start) returns[mine] = sum;
    } else {
      float running = __shfl_up_sync(team, sum, 1, LANES);
      if (lane == 0) running = carry;
#pragma unroll
      for (int k = 0; k < ITEMS; k++) {
        running = values[k] + DISCOUNT * running;
        if (mine - k >= start) returns[mine - k] = running;
      }
    }
    carry = __shfl_sync(team, sum, LANES - 1, LANES);
  }
}

__global__ void reference(float* returns, const float* rewards, const int* starts, int n) {
  const int episode = blockIdx.x * blockDim.x + threadIdx.x;
  if (episode >= n) return;
  double sum = 0;
  for (int i = starts[episode + 1] - 1; i >= starts[episode]; i--) returns[i] = sum = rewards[i] + DISCOUNT * sum;
}
