// Prices European options.

__device__ float normal_below(float d) { return 0.5f * erfcf(-d * 0.70710678f); }

__global__ void black_scholes(float* call, float* put, const float* price, const float* strike, const float* years, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float rate = 0.02f, volatility = 0.3f, s = price[i], x = strike[i], t = years[i];
  const float spread = volatility * sqrtf(t), discounted = x * expf(-rate * t);
  const float d = (logf(s / x) + (rate + 0.5f * volatility * volatility) * t) / spread;
  const float first = normal_below(d), second = normal_below(d - spread);
  call[i] = s * first - discounted * second;
  put[i] = discounted * (1 - second) - s * (1 - first);
}
