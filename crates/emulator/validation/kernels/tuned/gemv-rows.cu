// A matrix times a vector, a thread for each row.

__global__ void gemv_rows(float* y, const float* matrix, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int column = 0; column < n; column++) sum += matrix[i * n + column] * x[column];
  y[i] = sum;
}
