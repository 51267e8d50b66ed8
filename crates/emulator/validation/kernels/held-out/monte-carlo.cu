// Averages the payoff of random walks, with the fast maths intrinsics.

__device__ float uniform(unsigned& state) {
  state = state * 1664525 + 1013904223;
  return ((state >> 8) + 1) / 16777216.0f;
}

__global__ void monte_carlo(float* payoffs, int steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned state = i * 2654435761u;
  float price = 100, sum = 0;
  for (int step = 0; step < steps; step++) {
    const float radius = sqrtf(fabsf(2 * __logf(uniform(state))));
    price *= __expf(0.01f * radius * __cosf(6.2831853f * uniform(state)));
    sum += price;
  }
  payoffs[i] = sum / steps;
}
