// Reads or writes a matrix by columns, with the other side by rows.

template <bool READS_COLUMNS>
__global__ void columns(float* out, const float* in, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (READS_COLUMNS) out[y * n + x] = in[x * n + y];
  else out[x * n + y] = in[y * n + x];
}
