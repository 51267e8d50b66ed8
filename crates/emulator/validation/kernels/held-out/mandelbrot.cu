// Escape times of up to 256 steps.

__global__ void mandelbrot(int* steps, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const float real = 3.0f * x / n - 2, imaginary = 3.0f * y / n - 1.5f;
  float a = 0, b = 0;
  int step = 0;
  for (; step < 256 && a * a + b * b < 4; step++) {
    const float next = a * a - b * b + real;
    b = 2 * a * b + imaginary;
    a = next;
  }
  steps[y * n + x] = step;
}
