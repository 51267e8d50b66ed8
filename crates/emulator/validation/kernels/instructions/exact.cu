// Operations whose results are defined to the bit, on words that are random or lie at an edge.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

typedef unsigned long long Long;

__device__ unsigned bits(float x) { return x != x ? 1 : __float_as_uint(x); }
__device__ unsigned bits(Long x) { return unsigned(x) ^ unsigned(x >> 32) * 3; }
__device__ unsigned bits(long long x) { return bits(Long(x)); }
__device__ unsigned bits(double x) { return x != x ? 1 : bits(__double_as_longlong(x)); }
__device__ unsigned bits(__half x) { return bits(__half2float(x)); }
__device__ unsigned bits(__nv_bfloat16 x) { return bits(__bfloat162float(x)); }
__device__ unsigned bits(__half2 x) { return bits(x.x) ^ bits(x.y) * 3; }
__device__ unsigned bits(__nv_bfloat162 x) { return bits(x.x) ^ bits(x.y) * 3; }
__device__ unsigned bits(unsigned x) { return x; }
__device__ unsigned bits(int x) { return x; }
__device__ unsigned bits(bool x) { return x; }

template <typename... T>
__device__ unsigned mixed(T... values) {
  unsigned hash = 0;
  ((hash = hash * 0x9e3779b1u + bits(values)), ...);
  return hash;
}

template <typename T, typename Word>
__device__ T as(Word word) {
  T value;
  memcpy(&value, &word, sizeof(T));
  return value;
}

// The same three words as each type.
struct Operands {
  unsigned a, b, c;
  int i = a, j = b;
  Long p = Long(a) << 32 | b, q = Long(b) << 32 | c;
  long long m = p, n = q;
  float x = as<float>(a), y = as<float>(b), z = as<float>(c);
  double u = as<double>(p), v = as<double>(q), w = z;
  __half2 f = as<__half2>(a), g = as<__half2>(b), h = as<__half2>(c);
  __nv_bfloat162 r = as<__nv_bfloat162>(a), s = as<__nv_bfloat162>(b), t = as<__nv_bfloat162>(c);
};

__constant__ unsigned EDGES[] = {0, 1, 31, 32, 0x7fffffff, 0x80000000, 0xffffffff, 0x7f800000,
                                 0x3f800000, 0x00800000, 0x4f000000, 0x3f000000, 0xc0200000, 0x7c003c00};

// A quarter of the words become edges, and a quarter floats of a moderate size.
__device__ unsigned shaped(unsigned word) {
  if (word % 4 == 0) return EDGES[word / 4 % 14];
  return word % 4 == 1 ? (word & 0x87ffffff) | 0x40000000 : word;
}

#define ALL 0xffffffff
#define GROUP(NAME, ...)                                                                       \
  struct NAME : Operands {                                                                     \
    __device__ unsigned result() { return mixed(__VA_ARGS__); }                                \
  };

GROUP(multiply, a * b + c, __umulhi(a, b), __mulhi(i, j), __mul24(i, j), __umul24(a, b), (long long)i * j)
GROUP(long_multiply, p * q, __umul64hi(p, q), __mul64hi(m, n), p + q, m - n)
GROUP(divide, a / (b | 1), a % (b | 1), (i >> 1) / (j | 1), (i >> 1) % (j | 1), a / 7, i % 10)
GROUP(long_divide, p / (q >> c % 64 | 1), p % (q | 1), (m >> 1) / (n >> c % 64 | 1), m % 1000)
GROUP(narrow, int(short(a) * char(b)), int((unsigned short)a / 3), int((signed char)a >> 2), int(short(a) < short(b)))
GROUP(extremes, min(i, j), max(a, b), min(m, n), max(p, q), abs(i | 1), __sad(i, j, c), __usad(a, b, c), __hadd(i, j))
GROUP(shifts, a << b % 32, i >> b % 32, p << c % 64, m >> c % 64, __funnelshift_l(a, b, c), __funnelshift_rc(a, b, c))
GROUP(counts, __popc(a), __clz(i), __ffs(i), __brev(a), __popcll(p), __clzll(m), __ffsll(m), __brevll(p))
// NVRTC 11.8 lacks the intrinsics for these.
#define DOT(instruction) [&] { unsigned d; asm(instruction " %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c)); return d; }()
GROUP(bytes, __byte_perm(a, b, c), DOT("dp4a.u32.u32"), DOT("dp4a.s32.s32"), DOT("dp2a.lo.s32.s32"), DOT("dp2a.hi.u32.u32"))
GROUP(packed, __vadd4(a, b), __vmaxu4(a, b), __vabsdiffu4(a, b), __vsub2(a, b), __vmins2(a, b), __vcmpeq4(a, b))
GROUP(float_add, __fadd_rn(x, y), __fadd_rz(x, y), __fadd_ru(x, y), __fsub_rd(x, y))
GROUP(float_multiply, __fmul_rn(x, y), __fmul_rz(x, y), __fmaf_rn(x, y, z), __fmaf_ru(x, y, z), __fmaf_rd(x, y, z))
GROUP(float_divide, x / y, __fdiv_rz(x, y), __frcp_rn(x), __frcp_ru(x), sqrtf(x), __fsqrt_rd(x))
GROUP(float_compare, fminf(x, y), fmaxf(x, y), x < y, !(x >= y), bool(isinf(x)), copysignf(x, y), __saturatef(x))
GROUP(float_round, floorf(x), ceilf(x), rintf(x), truncf(x), roundf(x), ldexpf(x, int(b % 64) - 32))
GROUP(float_to_integer, __float2int_rn(x), __float2int_rz(x), __float2uint_rd(x), __float2ll_ru(x), __float2ull_rz(x))
GROUP(integer_to_float, float(i), float(a), __int2float_rz(i), float(m), __ull2float_ru(p), double(m), double(p))
GROUP(double_add, __dadd_rn(u, v), __dadd_rz(u, w), __dsub_ru(u, w), fmin(u, v), u > w, floor(u), rint(w))
GROUP(double_multiply, __dmul_rn(u, v), __dmul_rd(u, w), fma(u, v, w), __fma_rz(u, w, v))
GROUP(double_divide, u / v, __ddiv_rd(u, w), __drcp_rn(u), sqrt(u), __dsqrt_ru(w))
GROUP(double_convert, float(u), __double2float_rz(u), __double2int_rn(w), __double2uint_rz(w), __double2ll_rd(u))
GROUP(half_arithmetic, __hadd2_rn(f, g), __hmul2_rn(f, g), __hfma2(f, g, h), __hfma2_sat(f, g, h), __hsub_rn(f.x, g.y))
GROUP(half_compare, __hmax2(f, g), __hmin(f.x, g.x), __hlt2(f, g), __hge(f.y, g.y), __habs2(f), __hneg2(f))
GROUP(half_convert, __float2half(x), __float2half_rz(x), __floats2half2_rn(x, y), __half2int_rn(f.x), __int2half_rn(i))
GROUP(bfloat_arithmetic, __hadd2_rn(r, s), __hmul2_rn(r, s), __hfma2(r, s, t), __hmax2(r, s), __hgt(r.x, s.x))
GROUP(bfloat_convert, __float2bfloat16(x), __float2bfloat16_rz(x), __floats2bfloat162_rn(x, y), __bfloat162int_rz(r.x))
GROUP(shuffles, __shfl_sync(ALL, a, b % 32, 16), __shfl_up_sync(ALL, p, 3, 8), __shfl_down_sync(ALL, x, c % 32),
      __shfl_xor_sync(ALL, u, 21, 16))
GROUP(votes, __ballot_sync(ALL, a & 4), __any_sync(ALL, a < 1), __all_sync(ALL, a > 1), __match_any_sync(ALL, a % 5),
      __syncthreads_count(a & 8), __syncthreads_or(a == 31))
GROUP(reductions, __reduce_add_sync(ALL, a), __reduce_min_sync(ALL, i), __reduce_max_sync(ALL, b),
      __reduce_xor_sync(ALL, c))

// Each thread has a word of its own, so the order of the lanes does not matter.
struct atomics : Operands {
  __device__ unsigned result() {
    __shared__ Long words[256];
    Long* wide = words + threadIdx.x;
    unsigned* own = reinterpret_cast<unsigned*>(wide);
    *wide = p;
    const unsigned first = atomicInc(own, b), second = atomicDec(own, c), third = atomicMin((int*)own, j);
    const unsigned fourth = atomicCAS(own, b, c), fifth = atomicXor(own, a), sixth = atomicExch(own + 1, c);
    const Long seventh = atomicMax(wide, q), eighth = atomicAdd(wide, p);
    return mixed(first, second, third, fourth, fifth, sixth, seventh, eighth, *wide);
  }
};

// A call that stays one, with a pointer that may be to shared or to local memory.
__device__ __noinline__ unsigned exchanged(unsigned* word, unsigned value) {
  const unsigned before = *word;
  *word = value;
  return before;
}

struct generic : Operands {
  __device__ unsigned result() {
    __shared__ unsigned words[256];
    unsigned own[4] = {a, b, c, a ^ b};
    words[threadIdx.x] = c;
    const unsigned before = exchanged(a & 16 ? words + threadIdx.x : own + b % 4, a + b);
    return mixed(before, own[c % 4], words[threadIdx.x]);
  }
};

template <typename Group>
__global__ void exact(unsigned* out, const unsigned* in) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  out[id] = Group{{shaped(in[3 * id]), shaped(in[3 * id + 1]), shaped(in[3 * id + 2])}}.result();
}
