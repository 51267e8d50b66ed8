// Loops over what stays in an SM: shared memory, L1, local arrays, barriers and exchanges within a warp.

template <typename T>
__device__ float total(T vector) {
  float sum = 0;
  for (int part = 0; part < sizeof(T) / 4; part++) sum += reinterpret_cast<float*>(&vector)[part];
  return sum;
}

// Groups of `lanes` lanes read one element.
template <typename T>
__global__ void shared_loads(float* out, const float* in, int lanes, int steps) {
  __shared__ T table[512];
  for (int j = threadIdx.x; j < 512; j += blockDim.x) table[j] = reinterpret_cast<const T*>(in)[j];
  __syncthreads();
  const T* own = table + threadIdx.x % 32 / lanes;
  float sum = 0;
  for (int step = 0; step < steps; step++) sum += total(own[step * 32 % 256]);
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

template <typename T>
__global__ void cached_loads(float* out, const float* in, int lanes, int steps) {
  const T* own = reinterpret_cast<const T*>(in) + threadIdx.x % 32 / lanes;
  float sum = 0;
  for (int step = 0; step < steps; step++) sum += total(own[step * 32 % 256]);
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

template <typename T>
__global__ void local_array(float* out, const float* in, int lanes, int steps) {
  float counts[4 * sizeof(T)] = {};
  const unsigned own = threadIdx.x % 32 / lanes;
  for (int step = 0; step < steps; step++) counts[(own + step) % (4 * sizeof(T))] += step;
  out[blockIdx.x * blockDim.x + threadIdx.x] = counts[steps % 3];
}

__global__ void barriers(float* out, const float* in, int lanes, int steps) {
  __shared__ float ring[1024];
  float value = in[threadIdx.x];
  for (int step = 0; step < steps; step++) {
    ring[threadIdx.x] = value;
    __syncthreads();
    value += ring[threadIdx.x ^ lanes];
    __syncthreads();
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void shuffles(float* out, const float* in, int lanes, int steps) {
  float value = in[threadIdx.x];
  for (int step = 0; step < steps; step++) value += __shfl_xor_sync(~0u, value, lanes);
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void votes(float* out, const float* in, int lanes, int steps) {
  unsigned value = threadIdx.x;
  for (int step = 0; step < steps; step++) value += __ballot_sync(~0u, value & lanes);
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void warp_sums(float* out, const float* in, int lanes, int steps) {
  unsigned value = threadIdx.x;
  for (int step = 0; step < steps; step++) value ^= __reduce_add_sync(~0u, value);
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void branches(float* out, const float* in, int lanes, int steps) {
  float value = in[threadIdx.x];
  unsigned state = threadIdx.x / lanes;
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    state = state * 1664525 + 1013904223;
#pragma unroll 1
    for (int inner = 0; inner < state >> 30; inner++) value = value * 0.5f + 1;
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
