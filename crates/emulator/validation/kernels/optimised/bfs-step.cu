// One top-down step of a breadth-first search: marks the frontier's unvisited neighbours in a bitmap.
// A few vertices have very many edges.

constexpr int THREADS = 256;

__device__ void visit(unsigned* next, const unsigned* visited, int vertex) {
  const unsigned bit = 1u << vertex % 32;
  if ((visited[vertex / 32] & bit) == 0) atomicOr(&next[vertex / 32], bit);
}

// LANES neighbouring threads share the edges of a vertex.
template <int LANES>
__global__ void lanes_per_vertex(unsigned* next, const unsigned* visited, const int* frontier, const int* starts,
                                 const int* targets, int count) {
  const int slot = (blockIdx.x * THREADS + threadIdx.x) / LANES;
  if (slot >= count) return;
  const int vertex = frontier[slot];
  const int end = starts[vertex + 1];
  for (int edge = starts[vertex] + threadIdx.x % LANES; edge < end; edge += LANES) visit(next, visited, targets[edge]);
}

// Returns the sum of the values of this thread and all earlier threads of the block.
__device__ int inclusive_scan(int value) {
  __shared__ int warp_totals[THREADS / 32];
  const int lane = threadIdx.x % 32;
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = __shfl_up_sync(~0u, value, distance);
    if (lane >= distance) value += earlier;
  }
  if (lane == 31) warp_totals[threadIdx.x / 32] = value;
  __syncthreads();
  for (int warp = 0; warp < threadIdx.x / 32; warp++) value += warp_totals[warp];
  return value;
}

// A block numbers the edges of its 256 vertices and deals them out evenly. A binary search finds an edge's vertex.
__global__ void balanced_edges(unsigned* next, const unsigned* visited, const int* frontier, const int* starts,
                               const int* targets, int count) {
  __shared__ int local_ends[THREADS];
  __shared__ int global_ends[THREADS];
  const int slot = blockIdx.x * THREADS + threadIdx.x;
  int degree = 0;
  if (slot < count) {
    const int vertex = frontier[slot];
    const int end = starts[vertex + 1];
    degree = end - starts[vertex];
    global_ends[threadIdx.x] = end;
  }
  local_ends[threadIdx.x] = inclusive_scan(degree);
  __syncthreads();

  const int edges = local_ends[THREADS - 1];
  for (int edge = threadIdx.x; edge < edges; edge += THREADS) {
    int owner = 0;
    for (int step = THREADS / 2; step > 0; step /= 2) {
      if (local_ends[owner + step - 1] <= edge) owner += step;
    }
    visit(next, visited, targets[global_ends[owner] - local_ends[owner] + edge]);
  }
}

__global__ void reference(unsigned* next, const unsigned* visited, const int* frontier, const int* starts,
                          const int* targets, int count) {
  const int slot = blockIdx.x * blockDim.x + threadIdx.x;
  if (slot >= count) return;
  for (int edge = starts[frontier[slot]]; edge < starts[frontier[slot] + 1]; edge++) {
    const int word = targets[edge] / 32;
    atomicOr(&next[word], (1u << targets[edge] % 32) & ~visited[word]);
  }
}
