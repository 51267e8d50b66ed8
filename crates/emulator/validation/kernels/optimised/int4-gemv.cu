// A square matrix of 4-bit weights times a vector of halves. A weight is (nibble - 8) times the scale of its group.

#include <cuda_fp16.h>

constexpr int GROUP = 128;

__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
  return value;
}

// A thread walks along a row, a word of eight weights at a time.
__global__ void thread_per_row(float* y, const unsigned* weights, const __half* scales, const __half* x, int n) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int group = 0; group < n / GROUP; group++) {
    float group_sum = 0;
    for (int word = group * GROUP / 8; word < (group + 1) * GROUP / 8; word++) {
      const unsigned nibbles = weights[row * (n / 8) + word];
      for (int j = 0; j < 8; j++) group_sum += (int(nibbles >> 4 * j & 15) - 8) * float(x[word * 8 + j]);
    }
    sum += group_sum * float(scales[row * (n / GROUP) + group]);
  }
  y[row] = sum;
}

// A warp takes a row, and each lane a byte of two weights at a time.
__global__ void warp_bytes(float* y, const unsigned char* weights, const __half* scales, const __half2* x, int n) {
  const int row = blockIdx.x * 4 + threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  float sum = 0;
  for (int pair = lane; pair < n / 2; pair += 32) {
    const int nibbles = weights[row * (n / 2) + pair];
    const float2 inputs = __half22float2(x[pair]);
    const float scale = scales[row * (n / GROUP) + pair / (GROUP / 2)];
    sum += scale * (((nibbles & 15) - 8) * inputs.x + ((nibbles >> 4) - 8) * inputs.y);
  }
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

__device__ float2 unpack_halves(unsigned bits) {
  return make_float2(__ushort_as_half(bits & 0xffff), __ushort_as_half(bits >> 16));
}

// A nibble in the mantissa of 2^23 gives the float 2^23 + nibble, without an instruction that converts.
template <bool BY_MANTISSA>
__device__ float dequantise(unsigned nibble) {
  return BY_MANTISSA ? __uint_as_float(0x4b000000 | nibble) - (8388608.0f + 8) : float(int(nibble) - 8);
}

// A warp takes ROWS rows, which share the loads of the vector. Each lane reads 32 weights of a row at a time.
template <int ROWS, bool BY_MANTISSA>
__global__ void warp_vectors(float* y, const uint4* weights, const __half* scales, const uint4* x, int n) {
  const int first_row = (blockIdx.x * 4 + threadIdx.x / 32) * ROWS;
  const int lane = threadIdx.x % 32;
  float sums[ROWS] = {};
  for (int vector = lane; vector < n / 32; vector += 32) {
    float2 inputs[16];
#pragma unroll
    for (int part = 0; part < 4; part++) {
      const uint4 halves = x[vector * 4 + part];
      inputs[part * 4] = unpack_halves(halves.x);
      inputs[part * 4 + 1] = unpack_halves(halves.y);
      inputs[part * 4 + 2] = unpack_halves(halves.z);
      inputs[part * 4 + 3] = unpack_halves(halves.w);
    }
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      const uint4 loaded = weights[(first_row + row) * (n / 32) + vector];
      const unsigned words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
      float sum = 0;
#pragma unroll
      for (int pair = 0; pair < 16; pair++) {
        const unsigned nibbles = words[pair / 4] >> pair % 4 * 8;
        sum += dequantise<BY_MANTISSA>(nibbles & 15) * inputs[pair].x;
        sum += dequantise<BY_MANTISSA>(nibbles >> 4 & 15) * inputs[pair].y;
      }
      sums[row] += sum * float(scales[(first_row + row) * (n / GROUP) + vector / (GROUP / 32)]);
    }
  }
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    const float sum = warp_sum(sums[row]);
    if (lane == 0) y[first_row + row] = sum;
  }
}

__global__ void reference(float* y, const unsigned* weights, const __half* scales, const __half* x, int n) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = 0;
  for (int column = 0; column < n; column++) {
    const int nibble = weights[(row * n + column) / 8] >> column % 8 * 4 & 15;
    sum += (nibble - 8) * float(scales[(row * n + column) / GROUP]) * float(x[column]);
  }
  y[row] = sum;
}
