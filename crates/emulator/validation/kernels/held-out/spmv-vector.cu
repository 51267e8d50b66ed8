// A sparse matrix in compressed rows times a vector, a warp for each row.

__global__ void spmv_vector(float* y, const int* starts, const int* columns, const float* values, const float* x, int n) {
  const int row = blockIdx.x * 8 + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (row >= n) return;
  float sum = 0;
  for (int entry = starts[row] + lane; entry < starts[row + 1]; entry += 32) sum += values[entry] * x[columns[entry]];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (lane == 0) y[row] = sum;
}
