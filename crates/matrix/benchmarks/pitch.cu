// Each thread owns one path through a matrix, along a row or down a column. At each step it loads an element through
// shared memory, changes it and stores it.

constexpr int THREADS = 256;

template <int WORDS>
struct alignas(WORDS < 4 ? 4 * WORDS : 16) Element {
  float word[WORDS];
};

__device__ float changed(float value) { return fmaf(value, 0.5f, 1.0f); }

// The pitch is the distance between rows, in elements.
template <int WORDS>
__device__ void walk(Element<WORDS>* matrix, int rows, int columns, int pitch, bool along_rows) {
  __shared__ Element<WORDS> staged[THREADS];
  const int paths = along_rows ? rows : columns, steps = along_rows ? columns : rows;
  const size_t path_stride = along_rows ? pitch : 1, step_stride = along_rows ? 1 : pitch;

  for (int path = blockIdx.x * THREADS + threadIdx.x; path < paths; path += gridDim.x * THREADS) {
    Element<WORDS>* element = matrix + path * path_stride;
    for (int step = 0; step < steps; step++, element += step_stride) {
      staged[threadIdx.x] = *element;
      // Keeps the compiler from passing the element along in registers.
      asm volatile("" ::: "memory");
      Element<WORDS> mine = staged[threadIdx.x];
      for (int w = 0; w < WORDS; w++) mine.word[w] = changed(mine.word[w]);
      *element = mine;
    }
  }
}

#define WALK(BYTES)                                                                                          \
  extern "C" __global__ void walk_##BYTES(Element<BYTES / 4>* matrix, int rows, int columns, int pitch,      \
                                          int along_rows) {                                                  \
    walk(matrix, rows, columns, pitch, along_rows);                                                          \
  }
WALK(4) WALK(8) WALK(16) WALK(32)

// One block for each row, word by word.
extern "C" __global__ void reference(float* matrix, int row_words, int pitch_words) {
  float* row = matrix + (size_t)blockIdx.x * pitch_words;
  for (int w = threadIdx.x; w < row_words; w += blockDim.x) row[w] = changed(row[w]);
}
