// For each vertex of a directed graph, counts the neighbours that it shares with each of its neighbours.
// A vertex has a sorted list of at most 64 neighbours, in a slot of that size.

constexpr int SLOT = 64;

__device__ int merge_count(const int* a, int a_size, const int* b, int b_size) {
  int count = 0;
  for (int i = 0, j = 0; i < a_size && j < b_size;) {
    const int left = a[i], right = b[j];
    count += left == right;
    i += left <= right;
    j += right <= left;
  }
  return count;
}

__device__ void store_sum(int* to, int count) {
  for (int distance = 16; distance > 0; distance /= 2) count += __shfl_xor_sync(~0u, count, distance);
  if (threadIdx.x % 32 == 0) *to = count;
}

__global__ void thread_merge(int* counts, const int* degrees, const int* lists) {
  const int vertex = blockIdx.x * 128 + threadIdx.x, degree = degrees[vertex];
  const int* own = lists + vertex * SLOT;
  int count = 0;
  for (int k = 0; k < degree; k++) count += merge_count(own, degree, lists + own[k] * SLOT, degrees[own[k]]);
  counts[vertex] = count;
}

// A warp takes a vertex, and each lane merges the lists of one edge.
__global__ void lane_merge(int* counts, const int* degrees, const int* lists) {
  const int vertex = blockIdx.x * 4 + threadIdx.x / 32, degree = degrees[vertex];
  const int* own = lists + vertex * SLOT;
  int count = 0;
  for (int k = threadIdx.x % 32; k < degree; k += 32)
    count += merge_count(own, degree, lists + own[k] * SLOT, degrees[own[k]]);
  store_sum(counts + vertex, count);
}

// Teams of eight lanes read a neighbour's list together, and search the vertex's own list in shared memory.
__global__ void shared_search(int* __restrict__ counts, const int* __restrict__ degrees,
                              const int* __restrict__ lists) {
  __shared__ int staged[4][SLOT];
  const int lane = threadIdx.x % 32, vertex = blockIdx.x * 4 + threadIdx.x / 32, degree = degrees[vertex];
  int* own = staged[threadIdx.x / 32];
  for (int k = lane; k < SLOT; k += 32) own[k] = k < degree ? lists[vertex * SLOT + k] : 0x7fffffff;
  __syncwarp();
  int count = 0;
  for (int k = lane / 8; k < degree; k += 4) {
    const int other = own[k], size = degrees[other];
    for (int j = lane % 8; j < size; j += 8) {
      const int wanted = lists[other * SLOT + j];
      int place = 0;
      for (int step = SLOT / 2; step > 0; step /= 2) place += own[place + step] <= wanted ? step : 0;
      count += own[place] == wanted;
    }
  }
  store_sum(counts + vertex, count);
}

__global__ void reference(int* counts, const int* degrees, const int* lists) {
  const int vertex = blockIdx.x * 128 + threadIdx.x;
  int count = 0;
  for (int k = 0; k < degrees[vertex]; k++) {
    const int other = lists[vertex * SLOT + k];
    for (int i = 0; i < degrees[vertex]; i++)
      for (int j = 0; j < degrees[other]; j++) count += lists[vertex * SLOT + i] == lists[other * SLOT + j];
  }
  counts[vertex] = count;
}
