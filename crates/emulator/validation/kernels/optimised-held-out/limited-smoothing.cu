// Fourth-order horizontal smoothing with a flux limiter, as in weather models, on four levels of n by n points.
// The input has a halo of two points. It holds whole numbers, so rounding cannot change the limiter's decisions.

__device__ int at(int x, int y, int n) { return (blockIdx.z * (n + 4) + y + 2) * (n + 4) + x + 2; }
__device__ int inner(int x, int y, int n) { return (blockIdx.z * n + y) * n + x; }
__device__ float laplacian(const float* p, int pitch) { return 4 * p[0] - p[-1] - p[1] - p[-pitch] - p[pitch]; }
__device__ float limit(float flux, float slope) { return flux * slope > 0 ? 0 : flux; }

// The net flux along one axis, from the Laplacians and the values of three points in a line.
__device__ float net(float l0, float l1, float l2, float u0, float u1, float u2) {
  return limit(l2 - l1, u2 - u1) - limit(l1 - l0, u1 - u0);
}

__device__ float outflow(const float* l, int l_pitch, const float* u, int pitch) {
  return net(l[-1], l[0], l[1], u[-1], u[0], u[1]) + net(l[-l_pitch], l[0], l[l_pitch], u[-pitch], u[0], u[pitch]);
}

__global__ void first_stage(float* curves, const float* in, int n) {
  const int x = int(blockIdx.x * 32 + threadIdx.x) - 1, y = int(blockIdx.y * 8 + threadIdx.y) - 1;
  if (x <= n && y <= n) curves[at(x, y, n)] = laplacian(in + at(x, y, n), n + 4);
}

__global__ void second_stage(float* out, const float* curves, const float* in, const float* rates, int n) {
  const int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, i = at(x, y, n);
  out[inner(x, y, n)] = in[i] - rates[inner(x, y, n)] * outflow(curves + i, n + 4, in + i, n + 4);
}

// Both stages work on a tile in shared memory.
__global__ void tiled(float* out, const float* in, const float* rates, int n) {
  __shared__ float u[12 * 36], l[10 * 34];
  const int t = threadIdx.y * 32 + threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 8;
  for (int k = t; k < 12 * 36; k += 256) u[k] = in[at(left + k % 36 - 2, top + k / 36 - 2, n)];
  __syncthreads();
  for (int k = t; k < 10 * 34; k += 256) l[k] = laplacian(u + (k / 34 + 1) * 36 + k % 34 + 1, 36);
  __syncthreads();
  const float* centre = u + (threadIdx.y + 2) * 36 + threadIdx.x + 2;
  const int i = inner(left + threadIdx.x, top + threadIdx.y, n);
  out[i] = *centre - rates[i] * outflow(l + (threadIdx.y + 1) * 34 + threadIdx.x + 1, 34, centre, 36);
}

__device__ float west(float value) { return __shfl_up_sync(~0u, value, 1); }
__device__ float east(float value) { return __shfl_down_sync(~0u, value, 1); }

// A warp marches down 32 rows of a strip of 28 columns, with a window in registers and neighbours from shuffles.
template <int AHEAD>
__global__ void marching(float* __restrict__ out, const float* __restrict__ in, const float* __restrict__ rates,
                         int n) {
  const int lane = threadIdx.x, left = (blockIdx.x * 4 + threadIdx.y) * 28, x = left + lane - 2;
  if (left >= n) return;
  const int top = blockIdx.y * 32, pitch = n + 4;
  const bool writes = lane >= 2 && lane < 30 && x < n;
  const float* column = in + at(min(x, n + 1), top, n);
  float u0 = column[-pitch], u1 = column[0], u2 = column[pitch];
  float l0 = 4 * u0 - west(u0) - east(u0) - column[-2 * pitch] - u1;
  float l1 = 4 * u1 - west(u1) - east(u1) - u0 - u2;
#pragma unroll 1
  for (int y = 0; y < 32; y += AHEAD) {
    float next[AHEAD], rate[AHEAD];
#pragma unroll
    for (int k = 0; k < AHEAD; k++) {
      next[k] = column[(y + k + 2) * pitch];
      rate[k] = writes ? rates[inner(x, top + y + k, n)] : 0;
    }
#pragma unroll
    for (int k = 0; k < AHEAD; k++) {
      const float l2 = 4 * u2 - west(u2) - east(u2) - u1 - next[k];
      const float flux = limit(east(l1) - l1, east(u1) - u1);
      const float total = flux - west(flux) + net(l0, l1, l2, u0, u1, u2);
      if (writes) out[inner(x, top + y + k, n)] = u1 - rate[k] * total;
      u0 = u1, u1 = u2, u2 = next[k], l0 = l1, l1 = l2;
    }
  }
}

__global__ void reference(float* out, const float* in, const float* rates, int n) {
  const int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, pitch = n + 4;
  const float* u = in + at(x, y, n);
  const int steps[4] = {-1, 1, -pitch, pitch};
  float total = 0;
  for (int step : steps) total += limit(laplacian(u + step, pitch) - laplacian(u, pitch), u[step] - u[0]);
  out[inner(x, y, n)] = u[0] - rates[inner(x, y, n)] * total;
}
