// Each thread keeps some independent streams of values and passes them between lanes as fast as it can. The
// alternative reads a 32-entry table in shared memory instead.

enum Kind { INDEX, XOR, UP, DOWN };

struct Operands {
  int width;
  // Always 1, but the compiler cannot know that.
  int one;
  int is_width_constant;
  int is_lane_constant;
};

// The shuffle's operand when it is not the constant 1. An index in a register differs from lane to lane.
__device__ int lane_operand(Kind kind, int lane, int one) { return kind == INDEX ? lane + one : one; }

template <Kind KIND, typename T>
__device__ __forceinline__ T shuffle(T value, int operand, int width) {
  constexpr unsigned ALL = 0xffffffff;
  if (KIND == INDEX) return __shfl_sync(ALL, value, operand, width);
  if (KIND == XOR) return __shfl_xor_sync(ALL, value, operand, width);
  if (KIND == UP) return __shfl_up_sync(ALL, value, operand, width);
  return __shfl_down_sync(ALL, value, operand, width);
}

// Adding the lane makes the result depend on every shuffle, so that the check would notice a missing one.
template <Kind KIND, typename T, int STREAMS>
__device__ __forceinline__ void repeat(T (&values)[STREAMS], int shuffles, int operand, int width) {
  constexpr int UNROLLED = STREAMS < 4 ? 4 : STREAMS;
#pragma unroll 1
  for (int done = 0; done < shuffles; done += UNROLLED) {
#pragma unroll
    for (int u = 0; u < UNROLLED; u++)
      values[u % STREAMS] = shuffle<KIND>(values[u % STREAMS], operand, width) + threadIdx.x % 32;
  }
}

// A constant operand is part of the instruction, so each constant width needs a loop of its own.
template <Kind KIND, typename T, int STREAMS>
__device__ __forceinline__ void choose_width(T (&values)[STREAMS], int shuffles, int operand, Operands operands) {
  switch (operands.is_width_constant ? operands.width : 0) {
    case 2: return repeat<KIND>(values, shuffles, operand, 2);
    case 4: return repeat<KIND>(values, shuffles, operand, 4);
    case 8: return repeat<KIND>(values, shuffles, operand, 8);
    case 16: return repeat<KIND>(values, shuffles, operand, 16);
    case 32: return repeat<KIND>(values, shuffles, operand, 32);
    default: return repeat<KIND>(values, shuffles, operand, operands.width);
  }
}

template <typename T, int STREAMS>
__device__ void store_sum(T* out, const T (&values)[STREAMS]) {
  T sum = 0;
  for (int s = 0; s < STREAMS; s++) sum += values[s];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

template <Kind KIND, typename T, int STREAMS>
__device__ void by_shuffle(T* out, const T* table, int shuffles, Operands operands) {
  const int lane = threadIdx.x % 32;
  T values[STREAMS];
  for (int s = 0; s < STREAMS; s++) values[s] = table[lane] + s;
  if (operands.is_lane_constant) choose_width<KIND>(values, shuffles, 1, operands);
  else choose_width<KIND>(values, shuffles, lane_operand(KIND, lane, operands.one), operands);
  store_sum(out, values);
}

// The lane that a shuffle reads from.
__device__ int source_lane(Kind kind, int lane, Operands operands) {
  const int operand = operands.is_lane_constant ? 1 : lane_operand(kind, lane, operands.one);
  const int last = operands.width - 1, place = lane & last;
  if (kind == INDEX) return lane - place + (operand & last);
  if (kind == XOR) return lane ^ operand;
  if (kind == UP) return place < operand ? lane : lane - operand;
  return place + operand > last ? lane : lane + operand;
}

template <typename T, int STREAMS>
__device__ void by_shared_table(T* out, const T* table, int reads, Operands operands, Kind kind) {
  __shared__ volatile T staged[32];
  if (threadIdx.x < 32) staged[threadIdx.x] = table[threadIdx.x];
  __syncthreads();
  const int entry = source_lane(kind, threadIdx.x % 32, operands);
  T values[STREAMS] = {};
#pragma unroll 1
  for (int done = 0; done < reads; done += 8) {
#pragma unroll
    for (int u = 0; u < 8; u++) values[u % STREAMS] += staged[entry];
  }
  store_sum(out, values);
}

// Follows each value back from lane to lane, without a shuffle.
template <typename T>
__device__ void reference(T* out, const T* table, int shuffles, Operands operands, Kind kind, int streams, int shared) {
  int lane = threadIdx.x % 32;
  T added = 0;
  for (int step = 0; step < (shared ? 1 : shuffles / streams); step++) {
    added += lane;
    lane = source_lane(kind, lane, operands);
  }
  const T sum = shared ? table[lane] * shuffles : (table[lane] + added) * streams + streams * (streams - 1) / 2;
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

#define PARAMETERS(T) T *out, const T *table, int shuffles, Operands operands, Kind kind
#define SHUFFLE(NAME, KIND, T, STREAMS) \
  extern "C" __global__ void NAME(PARAMETERS(T)) { by_shuffle<KIND, T, STREAMS>(out, table, shuffles, operands); }
#define KINDS(T, BYTES, STREAMS)                                                          \
  SHUFFLE(index_##BYTES##_##STREAMS, INDEX, T, STREAMS)                                   \
  SHUFFLE(xor_##BYTES##_##STREAMS, XOR, T, STREAMS)                                       \
  SHUFFLE(up_##BYTES##_##STREAMS, UP, T, STREAMS)                                         \
  SHUFFLE(down_##BYTES##_##STREAMS, DOWN, T, STREAMS)                                     \
  extern "C" __global__ void shared_##BYTES##_##STREAMS(PARAMETERS(T)) {                  \
    by_shared_table<T, STREAMS>(out, table, shuffles, operands, kind);                    \
  }
#define KERNELS(T, BYTES)                                                                 \
  KINDS(T, BYTES, 1) KINDS(T, BYTES, 2) KINDS(T, BYTES, 4) KINDS(T, BYTES, 8)             \
  extern "C" __global__ void reference_##BYTES(PARAMETERS(T), int streams, int shared) {  \
    reference(out, table, shuffles, operands, kind, streams, shared);                     \
  }
KERNELS(unsigned, 4)
KERNELS(unsigned long long, 8)
