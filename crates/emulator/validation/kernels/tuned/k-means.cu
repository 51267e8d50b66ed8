// Assigns points of 16 features to the nearest of 32 centres.

__global__ void k_means(int* nearest, const float* points, const float* centres, int features, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float least = 1e30f;
  int best = 0;
  for (int centre = 0; centre < 32; centre++) {
    float distance = 0;
    for (int f = 0; f < features; f++) {
      const float difference = points[f * n + i] - centres[centre * features + f];
      distance += difference * difference;
    }
    if (distance < least) least = distance, best = centre;
  }
  nearest[i] = best;
}
