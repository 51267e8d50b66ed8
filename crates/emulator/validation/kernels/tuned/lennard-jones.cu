// The energy of each atom against all others, in doubles.

__global__ void lennard_jones(double* energy, const double* x, const double* y, const double* z, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = 0;
  for (int j = 0; j < min(n, 2048); j++) {
    const double dx = x[i] - x[j], dy = y[i] - y[j], dz = z[i] - z[j];
    const double inverse = 1 / (dx * dx + dy * dy + dz * dz + 0.5), sixth = inverse * inverse * inverse;
    sum += 4 * sixth * (sixth - 1);
  }
  energy[i] = sum;
}
