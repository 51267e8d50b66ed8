// Each lane of a warp accesses the shared element at `lane * stride`, again and again, with some arithmetic after each
// access. With 32 banks and 4-byte elements, a stride of 2^k gives a 2^k-way conflict, an odd stride gives none, and a
// stride of 0 is a broadcast.

extern __shared__ __align__(16) float tile[];

// C++ has no volatile vector access, and the compiler would remove repeated plain ones.
template <int WORDS>
__device__ float load_last_word(unsigned address) {
  [[maybe_unused]] float x, y, z, w;
  if (WORDS == 1) asm volatile("ld.volatile.shared.f32 %0, [%1];" : "=f"(w) : "r"(address));
  if (WORDS == 2) asm volatile("ld.volatile.shared.v2.f32 {%0, %1}, [%2];" : "=f"(z), "=f"(w) : "r"(address));
  if (WORDS == 4)
    asm volatile("ld.volatile.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "r"(address));
  return w;
}

template <int WORDS>
__device__ void store_every_word(unsigned address, float value) {
  if (WORDS == 1) asm volatile("st.volatile.shared.f32 [%0], %1;" :: "r"(address), "f"(value) : "memory");
  if (WORDS == 2) asm volatile("st.volatile.shared.v2.f32 [%0], {%1, %1};" :: "r"(address), "f"(value) : "memory");
  if (WORDS == 4)
    asm volatile("st.volatile.shared.v4.f32 [%0], {%1, %1, %1, %1};" :: "r"(address), "f"(value) : "memory");
}

__device__ float arithmetic(float x) { return fmaf(x, 0.999f, 0.5f); }

template <bool STORES, int WORDS, int FMAS>
__device__ void access(float* out, int stride, int accesses) {
  // A loop's own instructions would hide the cost of a bare access, so bare accesses come eight at a time.
  constexpr int UNROLLED = FMAS == 0 ? 8 : 4;
  const int tile_words = 32 * max(stride, 1) * WORDS;
#pragma unroll 1
  for (int w = threadIdx.x; w < tile_words; w += blockDim.x) tile[w] = w;
  __syncthreads();

  const unsigned mine = __cvta_generic_to_shared(tile + threadIdx.x % 32 * stride * WORDS);
  float x = 0;
#pragma unroll 1
  for (int done = 0; done < accesses; done += UNROLLED) {
#pragma unroll
    for (int u = 0; u < UNROLLED; u++) {
      x += STORES ? 1.0f : load_last_word<WORDS>(mine);
#pragma unroll
      for (int f = 0; f < FMAS; f++) x = arithmetic(x);
      if (STORES) store_every_word<WORDS>(mine, x);
    }
  }
  // Every warp's last store holds the same value, so their order does not matter.
  if (STORES) __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = STORES ? tile[threadIdx.x % tile_words] : x;
}

#define KERNELS(BYTES, FMAS)                                                                   \
  extern "C" __global__ void load_##BYTES##_##FMAS(float* out, int stride, int accesses) {     \
    access<false, BYTES / 4, FMAS>(out, stride, accesses);                                     \
  }                                                                                            \
  extern "C" __global__ void store_##BYTES##_##FMAS(float* out, int stride, int accesses) {    \
    access<true, BYTES / 4, FMAS>(out, stride, accesses);                                      \
  }
#define WIDTHS(FMAS) KERNELS(4, FMAS) KERNELS(8, FMAS) KERNELS(16, FMAS)
WIDTHS(0) WIDTHS(5) WIDTHS(10) WIDTHS(20) WIDTHS(30) WIDTHS(60)

// The same values without shared memory.
extern "C" __global__ void reference(float* out, int stride, int accesses, int stores, int words, int fmas) {
  const int loaded = threadIdx.x % 32 * stride * words + words - 1;
  float x = 0;
  for (int done = 0; done < accesses; done++) {
    x += stores ? 1 : loaded;
    for (int f = 0; f < fmas; f++) x = arithmetic(x);
  }
  const int word = threadIdx.x % (32 * max(stride, 1) * words), element = word / words;
  const bool is_stored = stride == 0 ? element == 0 : element % stride == 0;
  out[blockIdx.x * blockDim.x + threadIdx.x] = !stores || is_stored ? x : word;
}
