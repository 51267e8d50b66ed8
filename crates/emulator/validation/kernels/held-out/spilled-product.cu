// Each thread raises a 6 x 6 matrix to a power, under launch bounds that leave 64 registers.

__global__ void __launch_bounds__(256, 4) spilled_product(float* out, const float* in, int power, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float base[36], result[36];
#pragma unroll
  for (int j = 0; j < 36; j++) result[j] = base[j] = in[j * n + i];
  for (int done = 1; done < power; done++) {
#pragma unroll
    for (int row = 0; row < 6; row++) {
      float sums[6] = {};
#pragma unroll
      for (int j = 0; j < 36; j++) sums[j % 6] += result[row * 6 + j / 6] * base[j];
#pragma unroll
      for (int column = 0; column < 6; column++) result[row * 6 + column] = sums[column];
    }
  }
#pragma unroll
  for (int j = 0; j < 36; j++) out[j * n + i] = result[j];
}
