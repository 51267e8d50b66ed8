// Four kernels with different limits. Each takes a time in proportion to `size`, a count of blocks of 256 threads.

// Memory bandwidth.
extern "C" __global__ void saxpy(float* out, const float* in, int size) {
  const size_t index = blockIdx.x * 256ull + threadIdx.x;
  const float4 x = ((const float4*)in)[index];
  ((float4*)out)[index] = make_float4(2 * x.x + 1, 2 * x.y + 1, 2 * x.z + 1, 2 * x.w + 1);
}

// Arithmetic.
extern "C" __global__ void polynomial(float* out, const float* in, int size) {
  const size_t index = blockIdx.x * 256ull + threadIdx.x;
  const float x = in[index];
  float sum = 0;
  for (int term = 0; term < 512; term++) sum = fmaf(sum, x, 0.25f);
  out[index] = sum;
}

// Scattered reads.
extern "C" __global__ void gather(float* out, const float* in, int size) {
  const size_t index = blockIdx.x * 256ull + threadIdx.x;
  out[index] = in[__umulhi((unsigned)index * 0x9e3779b1u, size * 1024u)];
}

// Shared memory and barriers.
extern "C" __global__ void smooth(float* out, const float* in, int size) {
  __shared__ float line[256];
  const size_t index = blockIdx.x * 256ull + threadIdx.x;
  float value = in[index];
  for (int pass = 0; pass < 16; pass++) {
    line[threadIdx.x] = value;
    __syncthreads();
    value = 0.5f * (line[(threadIdx.x + 1) % 256] + line[(threadIdx.x + 255) % 256]);
    __syncthreads();
  }
  out[index] = value;
}
