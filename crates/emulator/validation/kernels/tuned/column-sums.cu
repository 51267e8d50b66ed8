// Adds up the columns of a square matrix, a thread for each.

__global__ void column_sums(float* sums, const float* matrix, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int row = 0; row < n; row++) sum += matrix[row * n + i];
  sums[i] = sum;
}
