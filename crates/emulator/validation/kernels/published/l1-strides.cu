// A block reads the same strided floats again and again, so that every load hits L1.

__global__ void l1_strides(float* out, const float* in, int stride, int rounds, int zero) {
  const float* own = in + threadIdx.x % 64 * stride;
  float sum = 0;
  for (int round = 0; round < rounds; round++, own += zero) {
    for (int pair = 0; pair < 4; pair++) sum += own[8 * pair] * own[8 * pair + 4];
  }
  out[threadIdx.x] = sum;
}
