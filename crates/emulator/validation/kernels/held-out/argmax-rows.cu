// Finds the largest of each row of 1,000 scores, a warp for each row.

__global__ void argmax_rows(int* best, const float* scores, int n) {
  const int row = blockIdx.x * 8 + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (row >= n) return;
  float top = -1;
  int at = 0;
  for (int column = lane; column < 1000; column += 32) {
    const float score = scores[row * 1000 + column];
    if (score > top) top = score, at = column;
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    const float other = __shfl_down_sync(~0u, top, distance);
    const int other_at = __shfl_down_sync(~0u, at, distance);
    if (other > top) top = other, at = other_at;
  }
  if (lane == 0) best[row] = at;
}
