// Heat spreads through a plate. This is an ordinary program, which knows nothing of Warpfleet:
//
//   nvcc -O3 -arch=native heat.cu -o heat
//   warpfleet capture --source heat.cu -- ./heat
#include <cstdio>
#include <utility>
#include <vector>

constexpr int SIDE = 4096, STEPS = 50, TILE = 16;

__constant__ float weights[3][3];

struct Plate {
  float* cells;
  int side;

  __device__ float& at(int row, int column) const { return cells[row * side + column]; }
};

__global__ void diffuse(Plate next, Plate now) {
  const int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (int down = -1; down <= 1; down++) {
    for (int right = -1; right <= 1; right++) {
      sum += weights[down + 1][right + 1] * now.at(min(max(row + down, 0), now.side - 1), min(max(column + right, 0), now.side - 1));
    }
  }
  next.at(row, column) = sum;
}

__global__ void cool(float* cells, int count, int step) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) cells[index] *= 1 - 0.01f / (1 + step);
}

__global__ void add_up(float* total, const float* cells, int count) {
  float sum = 0;
  for (int index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += gridDim.x * blockDim.x) sum += cells[index];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

int main() {
  const int count = SIDE * SIDE;
  std::vector<float> start(count);
  for (int index = 0; index < count; index++) start[index] = index * 2654435761u % 1000 / 10.0f;
  const float smoothing[3][3] = {{0.05f, 0.1f, 0.05f}, {0.1f, 0.4f, 0.1f}, {0.05f, 0.1f, 0.05f}};

  Plate now{nullptr, SIDE}, next{nullptr, SIDE};
  float* totals;
  cudaMalloc(&now.cells, count * sizeof(float));
  cudaMalloc(&next.cells, count * sizeof(float));
  cudaMalloc(&totals, STEPS * sizeof(float));
  cudaMemcpy(now.cells, start.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  cudaMemset(totals, 0, STEPS * sizeof(float));
  cudaMemcpyToSymbol(weights, smoothing, sizeof smoothing);

  for (int step = 0; step < STEPS; step++) {
    diffuse<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(next, now);
    std::swap(now, next);
    cool<<<count / 256, 256>>>(now.cells, count, step);
    add_up<<<1024, 256>>>(totals + step, now.cells, count);
  }

  float total;
  if (cudaMemcpy(&total, totals + STEPS - 1, sizeof total, cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  printf("mean temperature %.1f\n", total / count);
}
