// A program with one kernel for each thing that a capture must get right, or must name as beyond it.
#include <cooperative_groups.h>
#include <cuda.h>

#include <cstdio>
#include <vector>

#include "tensor_maps.cu"

constexpr int COUNT = 4096;

__constant__ float factors[4];
__device__ int launches_so_far;
__device__ float* scratch;

__device__ int own() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Pair { int count; const float* in; float* out; };
__global__ void in_one_allocation(Pair pair) { pair.out[own()] = pair.in[own()] * factors[own() % 4]; }

struct Node { Node* next; float value; int visits; };
__global__ void walk(Node* node, float* sum) {
  for (; node; node = node->next) *sum += node->value, node->visits++;
}

__global__ void batched(float** rows, const float* in) { rows[blockIdx.x][threadIdx.x] = in[own()] + 1; }
__global__ void through_variables(const float* in) {
  scratch[own()] = in[own()] - 5;
  if (own() == 0) launches_so_far++;
}
__global__ void in_place(float* data, int step) { data[own()] = data[own()] * 0.5f + step; }
__global__ void first_writer(double* out) { out[own()] = sqrt(own() + 2.0); }
__global__ void second_writer(double* out) { out[own()] = sqrt(2.0 + own()); }
__global__ void up_to_end(const int* begin, const int* end, int* count) { *count = end - begin; }
__global__ void in_any_order(int* order, int* next) { order[atomicAdd(next, 1)] = own() + (clock() & 0xff00); }
__global__ void together(float* data) {
  const float neighbour = data[(own() + 300) % COUNT];
  cooperative_groups::this_grid().sync();
  data[own()] = neighbour;
}
__global__ void map_by_pointer(const CUtensorMap* in, uint16_t* out) {
  __shared__ alignas(1024) uint16_t box[BOX_ROWS][BOX_COLUMNS];
  load_box(box[0], in);
  out[own_index()] = box[threadIdx.y][threadIdx.x] + 1;
}
__global__ void from_host(float* out, const float* in) { out[own()] = in[own()] + 3; }
__global__ void from_texture(float* out, cudaTextureObject_t in) { out[own()] = tex1Dfetch<float>(in, own()) + 4; }
__global__ void in_graph(float* out) { out[own()] = 9; }

template <typename T>
T* upload(const std::vector<T>& values) {
  T* copy;
  cudaMalloc(&copy, values.size() * sizeof(T));
  cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

template <typename T>
T* numbers(int count) {
  std::vector<T> values(count);
  for (int index = 0; index < count; index++) values[index] = index % 977 + 1;
  return upload(values);
}

void with_pointers() {
  const float host_factors[] = {0.1f, 0.2f, 0.3f, 0.4f};
  cudaMemcpyToSymbol(factors, host_factors, sizeof host_factors);
  float* both = numbers<float>(3 * COUNT);
  cudaFuncSetAttribute(in_one_allocation, cudaFuncAttributePreferredSharedMemoryCarveout, 25);
  in_one_allocation<<<COUNT / 256, 256>>>({COUNT, both + 2 * COUNT, both + 64});

  Node* nodes = upload(std::vector<Node>(100));
  std::vector<Node> list(100);
  for (int index = 0; index < 100; index++) list[index * 37 % 100] = {index < 99 ? nodes + (index + 1) * 37 % 100 : nullptr, index + 0.5f, 0};
  cudaMemcpy(nodes, list.data(), sizeof(Node) * 100, cudaMemcpyHostToDevice);
  walk<<<1, 1>>>(nodes, numbers<float>(1));

  std::vector<float*> rows;
  float* matrix = numbers<float>(COUNT);
  for (int row = 15; row >= 0; row--) rows.push_back(matrix + 256 * row);
  batched<<<16, 256>>>(upload(rows), both);

  float* host_scratch = numbers<float>(COUNT);
  cudaMemcpyToSymbol(scratch, &host_scratch, sizeof host_scratch);
  through_variables<<<COUNT / 256, 256>>>(both);

  int* range = numbers<int>(COUNT);
  up_to_end<<<1, 1>>>(range, range + COUNT, numbers<int>(COUNT));
}

void with_maps() {
  uint16_t* tensor = numbers<uint16_t>(2 * 8192);
  const cuuint64_t shape[] = {256, 32}, strides[] = {512};
  const cuuint32_t box[] = {BOX_COLUMNS, BOX_ROWS}, ones[] = {1, 1};
  CUtensorMap map;
  cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, tensor + 8192, shape, strides, box, ones, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  by_value<<<dim3(4, 4), dim3(64, 8)>>>(map, numbers<uint16_t>(8192));
  map_by_pointer<<<dim3(4, 4), dim3(64, 8)>>>(upload(std::vector{map}), numbers<uint16_t>(8192));
}

void beyond_capture() {
  float* pinned;
  cudaMallocHost(&pinned, COUNT * sizeof(float));
  from_host<<<COUNT / 256, 256>>>(numbers<float>(COUNT), pinned);

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  float* out = numbers<float>(COUNT);
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  in_graph<<<COUNT / 256, 256, 0, stream>>>(out);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph);
  cudaGraphLaunch(runnable, stream);

  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {numbers<float>(COUNT), cudaCreateChannelDesc<float>(), COUNT * sizeof(float)};
  const cudaTextureDesc plain = {};
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &plain, nullptr);
  from_texture<<<COUNT / 256, 256>>>(out, texture);
}

int main() {
  with_pointers();
  with_maps();

  float* data = numbers<float>(COUNT);
  for (int step = 0; step < 5; step++) in_place<<<COUNT / 256, 256>>>(data, step);
  void* arguments[] = {&data};
  cudaLaunchCooperativeKernel(together, COUNT / 256, 256, arguments);

  double* roots = numbers<double>(COUNT);
  first_writer<<<COUNT / 256, 256>>>(roots);
  second_writer<<<COUNT / 256, 256>>>(roots);
  in_any_order<<<COUNT / 256, 256>>>(numbers<int>(COUNT + 1), upload(std::vector{0}));
  beyond_capture();

  float first;
  const cudaError_t status = cudaMemcpy(&first, data, sizeof first, cudaMemcpyDeviceToHost);
  printf("%s %g\n", cudaGetErrorName(status), first);
  return 7;
}
