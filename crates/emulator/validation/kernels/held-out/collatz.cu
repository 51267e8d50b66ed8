// Counts Collatz steps in 64 bits, so neighbouring lanes run for very different times.

__global__ void collatz(int* steps, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int count = 0;
  for (unsigned long long value = i + 1; value != 1; count++) value = value % 2 ? 3 * value + 1 : value / 2;
  steps[i] = count;
}
