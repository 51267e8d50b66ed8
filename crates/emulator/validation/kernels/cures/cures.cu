// Each kernel has one fault on one line, and has it cured in the way that `explain` advises if CURED is set.
// Blocks have 256 threads, and both buffers have 16 floats for each thread.

__constant__ float factors[64] = {1, 2, 3, 4};

__device__ int thread_number() { return blockIdx.x * 256 + threadIdx.x; }
__device__ int thread_count() { return gridDim.x * 256; }

template <bool CURED>
__global__ void transposed_tile(float* out, const float* in) {
  __shared__ float tile[32][32 + CURED];
  const int x = threadIdx.x % 32;
  for (int y = threadIdx.x / 32; y < 32; y += 8) tile[y][x] = in[blockIdx.x * 1024 + y * 32 + x];
  __syncthreads();
  for (int y = threadIdx.x / 32; y < 32; y += 8) out[blockIdx.x * 1024 + y * 32 + x] = tile[x][y];
}

template <bool CURED>
__global__ void strided_rows(float* out, const float* in) {
  constexpr int PITCH = 8 + CURED;
  __shared__ float rows[256 * PITCH];
  for (int i = threadIdx.x; i < 256 * PITCH; i += 256) rows[i] = in[blockIdx.x * 256 + i % 256];
  __syncthreads();
  float sum = 0;
#pragma unroll 1
  for (int step = 0; step < 32; step++) sum = 0.5f * sum + rows[threadIdx.x * PITCH + step % 8];
  out[thread_number()] = sum;
}

template <bool CURED>
__global__ void one_field_of_a_struct(float* out, const float* in) {
  out[thread_number()] = 2 * in[thread_number() * (CURED ? 1 : 8)];
}

template <bool CURED>
__global__ void row_for_each_thread(float* out, const float* in) {
  float sum = 0;
#pragma unroll 1
  for (int column = 0; column < 16; column++) {
    sum += in[CURED ? column * thread_count() + thread_number() : thread_number() * 16 + column];
  }
  out[thread_number()] = sum;
}

template <bool CURED>
__global__ void table_of_constants(float* out, const float* in) {
  __shared__ float copy[64];
  if (CURED) {
    if (threadIdx.x < 64) copy[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
  }
  float value = in[thread_number()];
  for (int step = 0; step < 8; step++) value = 0.5f * value + (CURED ? copy : factors)[threadIdx.x % 8 + step * 7];
  out[thread_number()] = value;
}

template <bool CURED>
__global__ void stray_double(float* out, const float* in) {
  float value = in[thread_number()];
  for (int step = 0; step < 16; step++) value = CURED ? value * 1.0001f + 0.3f : float(value * 1.0001 + 0.3);
  out[thread_number()] = value;
}

template <bool CURED>
__global__ void exact_division(float* out, const float* in) {
  const float dividend = in[thread_number()] + 1;
  float value = 1;
  for (int step = 0; step < 16; step++) value = 1 + (CURED ? __fdividef(dividend, value) : dividend / value);
  out[thread_number()] = value;
}

template <bool CURED>
__global__ void exact_logarithm(float* out, const float* in) {
  float value = in[thread_number()];
  for (int step = 0; step < 8; step++) value = CURED ? __logf(2 + value) : logf(2 + value);
  out[thread_number()] = value;
}

template <bool CURED>
__global__ void one_sum(float* out, const float* in) {
  __shared__ float warp_sums[8];
  float value = in[thread_number()];
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  if (CURED) {
    warp_sums[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int warp = 1; warp < 8; warp++) value += warp_sums[warp];
  }
  if (threadIdx.x % 32 == 0) atomicAdd(out, value);
}

template <bool CURED>
__global__ void indexed_array(float* out, const float* in) {
  const float value = in[thread_number()];
  float sums[8] = {};
#pragma unroll(CURED ? 32 : 1)
  for (int step = 0; step < 32; step++) sums[step % 8] = sums[step % 8] * value + step;
  out[thread_number()] = sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

template <bool CURED>
__global__ void common_value(float* out, const float* in) {
  __shared__ float common;
  if (!CURED || threadIdx.x < 32) {
    float value = blockIdx.x;
    for (int step = 0; step < 256; step++) value = value * 0.99f + 0.5f;
    common = value;
  }
  __syncthreads();
  out[thread_number()] = common * in[thread_number()];
}

template <bool CURED>
__global__ void two_kinds_of_lanes(float* out, const float* in) {
  float value = in[thread_number()];
  const int steps = (CURED ? threadIdx.x / 32 : threadIdx.x) % 4 == 0 ? 512 : 0;
  for (int step = 0; step < steps; step++) value = value * 0.99f + 0.5f;
  out[thread_number()] = value;
}
