// Its time is in proportion to STEPS.
constexpr int STEPS = 20000;

extern "C" __global__ void walk(float* out) {
  float value = threadIdx.x;
  for (int step = 0; step < STEPS; ++step) value = value * 0.999f + 0.5f;
  out[threadIdx.x] = value;
}
