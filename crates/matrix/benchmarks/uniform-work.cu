// A block loads its values into shared memory, computes one value that is common to all its threads, scales its values
// by that and writes them back. Only the first `workers` threads compute the common value.

__constant__ float coefficients[2];

__device__ float step(float x) { return fmaf(x, coefficients[0], coefficients[1]); }

template <bool STORES_EACH_STEP>
__device__ void scale_by_common_value(float* out, const float* in, int workers, int steps) {
  extern __shared__ float staged[];
  __shared__ volatile float common;
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = in[id];

  if (threadIdx.x < workers) {
    float x = blockIdx.x;
    for (int s = 0; s < steps; s++) {
      x = step(x);
      if (STORES_EACH_STEP) common = x;
    }
    if (!STORES_EACH_STEP) common = x;
  }
  // Every warp's last store holds the same value, so their order does not matter.
  __syncthreads();
  out[id] = staged[threadIdx.x] * common;
}

extern "C" __global__ void store_each_step(float* out, const float* in, int workers, int steps) {
  scale_by_common_value<true>(out, in, workers, steps);
}

extern "C" __global__ void store_once(float* out, const float* in, int workers, int steps) {
  scale_by_common_value<false>(out, in, workers, steps);
}

// The same values without shared memory.
extern "C" __global__ void reference(float* out, const float* in, int steps) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  float x = blockIdx.x;
  for (int s = 0; s < steps; s++) x = step(x);
  out[id] = in[id] * x;
}
