// One step of diffusion on a periodic cube of doubles, with a 27-point stencil.

constexpr int TILE_WIDTH = 32;
constexpr int TILE_HEIGHT = 8;
constexpr int SLAB = 16;  // The planes through which a block marches.

// A neighbour's weight depends on the number of axes along which it is displaced.
__constant__ double weights[4] = {0.36, 0.06, 0.02, 0.005};

__device__ int wrap(int i, int n) { return i < 0 ? i + n : i >= n ? i - n : i; }

// What a plane's 3 x 3 points add to the result in the same plane, and to those in the planes above and below.
struct PlaneSums {
  double own;
  double adjacent;
};

__device__ PlaneSums weigh(double centre, double edges, double corners) {
  return {weights[0] * centre + weights[1] * edges + weights[2] * corners,
          weights[1] * centre + weights[2] * edges + weights[3] * corners};
}

__device__ PlaneSums sum_plane(const double* in, int x, int y, int z, int n) {
  const double* plane = in + wrap(z, n) * n * n;
  const double* north = plane + wrap(y - 1, n) * n;
  const double* middle = plane + y * n;
  const double* south = plane + wrap(y + 1, n) * n;
  const int west = wrap(x - 1, n);
  const int east = wrap(x + 1, n);
  return weigh(middle[x], middle[west] + middle[east] + north[x] + south[x],
               north[west] + north[east] + south[west] + south[east]);
}

__global__ void thread_per_point(double* out, const double* in, int n) {
  const int x = blockIdx.x * TILE_WIDTH + threadIdx.x;
  const int y = blockIdx.y * TILE_HEIGHT + threadIdx.y;
  const int z = blockIdx.z;
  out[(z * n + y) * n + x] =
      sum_plane(in, x, y, z - 1, n).adjacent + sum_plane(in, x, y, z, n).own + sum_plane(in, x, y, z + 1, n).adjacent;
}

// A thread marches along z, and keeps the sums of the last two planes in registers.
__global__ void marching(double* __restrict__ out, const double* __restrict__ in, int n) {
  const int x = blockIdx.x * TILE_WIDTH + threadIdx.x;
  const int y = blockIdx.y * TILE_HEIGHT + threadIdx.y;
  const int first_z = blockIdx.z * SLAB;
  PlaneSums below = sum_plane(in, x, y, first_z - 1, n);
  PlaneSums level = sum_plane(in, x, y, first_z, n);
  for (int z = first_z; z < first_z + SLAB; z++) {
    const PlaneSums above = sum_plane(in, x, y, z + 1, n);
    out[(z * n + y) * n + x] = below.adjacent + level.own + above.adjacent;
    below = level;
    level = above;
  }
}

// The block stages each plane with its halo in shared memory. Two tiles take turns, so a step needs only one barrier.
__global__ void shared_planes(double* __restrict__ out, const double* __restrict__ in, int n) {
  constexpr int PITCH = TILE_WIDTH + 2;
  constexpr int POINTS = PITCH * (TILE_HEIGHT + 2);
  __shared__ double tiles[2][POINTS];
  const int left = blockIdx.x * TILE_WIDTH;
  const int top = blockIdx.y * TILE_HEIGHT;
  const int first_z = blockIdx.z * SLAB;
  PlaneSums below = {};
  PlaneSums level = {};
  for (int step = 0; step < SLAB + 2; step++) {
    const double* plane = in + wrap(first_z + step - 1, n) * n * n;
    double* tile = tiles[step % 2];
    for (int i = threadIdx.y * TILE_WIDTH + threadIdx.x; i < POINTS; i += TILE_WIDTH * TILE_HEIGHT) {
      tile[i] = plane[wrap(top + i / PITCH - 1, n) * n + wrap(left + i % PITCH - 1, n)];
    }
    __syncthreads();

    const double* point = tile + (threadIdx.y + 1) * PITCH + threadIdx.x + 1;
    const PlaneSums above = weigh(point[0], point[-1] + point[1] + point[-PITCH] + point[PITCH],
                                  point[-PITCH - 1] + point[-PITCH + 1] + point[PITCH - 1] + point[PITCH + 1]);
    if (step >= 2) {
      const int z = first_z + step - 2;
      out[(z * n + top + threadIdx.y) * n + left + threadIdx.x] = below.adjacent + level.own + above.adjacent;
    }
    below = level;
    level = above;
  }
}

__global__ void reference(double* out, const double* in, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const int z = blockIdx.z;
  double sum = 0;
  for (int dz = -1; dz <= 1; dz++) {
    for (int dy = -1; dy <= 1; dy++) {
      for (int dx = -1; dx <= 1; dx++) {
        const int neighbour = ((z + dz + n) % n * n + (y + dy + n) % n) * n + (x + dx + n) % n;
        sum += weights[abs(dx) + abs(dy) + abs(dz)] * in[neighbour];
      }
    }
  }
  out[(z * n + y) * n + x] = sum;
}
