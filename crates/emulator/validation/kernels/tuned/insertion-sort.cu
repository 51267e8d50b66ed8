// Each thread sorts 16 values in a local array and keeps the median.

__global__ void insertion_sort(float* medians, const float* values, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sorted[16];
  for (int count = 0; count < 16; count++) {
    const float value = values[count * n + i];
    int at = count;
    for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
    sorted[at] = value;
  }
  medians[i] = sorted[8];
}
