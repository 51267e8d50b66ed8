// Loops over a buffer by the whole grid, by each block or by each thread, reading it or changing it in place.

enum Owner { GRID, BLOCK, THREAD };

template <Owner OWNER, bool CHANGES>
__global__ void strides(float* data, int n, int passes) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  const int span = OWNER == GRID ? n : OWNER == BLOCK ? n / gridDim.x : n / threads;
  const int step = OWNER == GRID ? threads : OWNER == BLOCK ? blockDim.x : 1;
  float* own = data + (OWNER == GRID ? 0 : OWNER == BLOCK ? blockIdx.x : id) * span;
  float sum = 0;
  for (int pass = 0; pass < passes; pass++) {
    for (int j = OWNER == GRID ? id : OWNER == BLOCK ? threadIdx.x : 0; j < span; j += step) {
      if (CHANGES) own[j] = own[j] * 0.5f + 0.25f;
      else sum += own[j];
    }
  }
  if (sum < 0) data[0] = sum;
}
