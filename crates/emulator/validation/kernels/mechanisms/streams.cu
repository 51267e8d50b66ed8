// Each thread reads one element from some arrays and writes one to others, at a stride.

template <typename T, int READS, int WRITES>
__global__ void streams(T* out, const T* in, int stride) {
  const size_t length = (size_t)gridDim.x * blockDim.x * stride;
  const size_t i = ((size_t)blockIdx.x * blockDim.x + threadIdx.x) * stride;
  T sum = {};
  for (int array = 0; array < READS; array++) {
    const T value = in[array * length + i];
    if (array == 0 || value.x > sum.x) sum = value;
  }
  // The inputs are below 1, which the compiler cannot know.
  if (WRITES > 0 || sum.x == 2) out[i] = sum;
}
