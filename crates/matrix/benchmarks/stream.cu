// Copies every `stride`-th element. Each thread loads several before it stores any, which keeps enough requests in
// flight to fill the memory system. The grid strides over the data, so that a small grid gives a low occupancy.

constexpr int THREADS = 256, PER_THREAD = 2;

template <typename T>
__device__ void copy(T* __restrict__ out, const T* __restrict__ in, size_t count, int stride) {
  constexpr size_t TILE = THREADS * PER_THREAD;
#pragma unroll 1
  for (size_t first = blockIdx.x * TILE + threadIdx.x; first < count; first += gridDim.x * TILE) {
    T values[PER_THREAD];
    for (int k = 0; k < PER_THREAD; k++)
      if (first + k * THREADS < count) values[k] = in[(first + k * THREADS) * stride];
    for (int k = 0; k < PER_THREAD; k++)
      if (first + k * THREADS < count) out[(first + k * THREADS) * stride] = values[k];
  }
}

#define COPY(BYTES, T) \
  extern "C" __global__ void copy_##BYTES(T* out, const T* in, size_t count, int stride) { copy(out, in, count, stride); }
COPY(4, unsigned) COPY(8, uint2) COPY(16, uint4)

// Word by word.
extern "C" __global__ void reference(unsigned* out, const unsigned* in, size_t count, int stride, int words) {
  for (size_t element = blockIdx.x * THREADS + threadIdx.x; element < count; element += gridDim.x * THREADS)
    for (int w = 0; w < words; w++) out[element * stride * words + w] = in[element * stride * words + w];
}
