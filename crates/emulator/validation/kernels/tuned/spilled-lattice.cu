// Relaxes a ring of 48 values in each thread, under launch bounds that leave 32 registers.

__global__ void __launch_bounds__(256, 8) spilled_lattice(float* out, const float* in, int sweeps, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float ring[48];
#pragma unroll
  for (int j = 0; j < 48; j++) ring[j] = in[j * n + i];
  for (int sweep = 0; sweep < sweeps; sweep++) {
#pragma unroll
    for (int j = 0; j < 48; j++) ring[j] = 0.5f * ring[j] + 0.25f * (ring[(j + 1) % 48] + ring[(j + 47) % 48]);
  }
#pragma unroll
  for (int j = 0; j < 48; j++) out[j * n + i] = ring[j];
}
