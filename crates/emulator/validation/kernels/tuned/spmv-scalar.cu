// A sparse matrix in compressed rows times a vector, a thread for each row.

__global__ void spmv_scalar(float* y, const int* starts, const int* columns, const float* values, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int entry = starts[i]; entry < starts[i + 1]; entry++) sum += values[entry] * x[columns[entry]];
  y[i] = sum;
}
