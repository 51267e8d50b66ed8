// What the back end itself runs on the GPU: fills, comparisons, the clearing of L2, and a kernel that holds the stream.
// The fills and the comparison are twins of those in the crate warpfleet-model; tests hold them against each other.

typedef unsigned long long u64;
typedef long long i64;

enum Class { UNSIGNED, SIGNED, F16, BF16, F32, F64, E4M3, E5M2 };

struct Elements {
  u64 length;
  int bytes;
  Class type;
};

#define FOR_EACH_INDEX(index, length) \
  for (u64 index = blockIdx.x * (u64)blockDim.x + threadIdx.x; index < (length); index += gridDim.x * (u64)blockDim.x)

__device__ u64 load(const void* data, u64 index, int bytes) {
  if (bytes == 1) return ((const unsigned char*)data)[index];
  if (bytes == 2) return ((const unsigned short*)data)[index];
  if (bytes == 4) return ((const unsigned*)data)[index];
  return ((const u64*)data)[index];
}

__device__ void store(void* data, u64 index, int bytes, u64 bits) {
  if (bytes == 1) ((unsigned char*)data)[index] = bits;
  if (bytes == 2) ((unsigned short*)data)[index] = bits;
  if (bytes == 4) ((unsigned*)data)[index] = bits;
  if (bytes == 8) ((u64*)data)[index] = bits;
}

__device__ double as_double(u64 bits) { return __longlong_as_double(bits); }
__device__ u64 as_bits(double value) { return __double_as_longlong(value); }

// Only the newest GPUs can convert floats of eight bits, so these functions follow `Float8`.
struct Float8 {
  int mantissa_bits;
  int min_exponent;
  float max_finite;

  __device__ Float8(Class type)
      : mantissa_bits(type == E4M3 ? 3 : 2), min_exponent(type == E4M3 ? -6 : -14), max_finite(type == E4M3 ? 448 : 57344) {}

  __device__ float spacing(int exponent) const { return __int_as_float((exponent - mantissa_bits + 127) << 23); }
};

__device__ u64 float8_bits(float value, Float8 format) {
  if (isnan(value)) return 0x7f;
  const unsigned sign = __float_as_uint(value) >> 24 & 0x80;
  const float magnitude = fminf(fabsf(value), format.max_finite);
  const int exponent = max((__float_as_int(magnitude) >> 23) - 127, format.min_exponent);
  const int steps = __float2int_rn(__fdiv_rn(magnitude, format.spacing(exponent)));
  return sign | ((exponent - format.min_exponent) << format.mantissa_bits) + steps;
}

// An infinity is given as NaN, which no tolerance covers either.
__device__ float float8_value(unsigned bits, Float8 format) {
  const int unsigned_bits = bits & 0x7f;
  const int binade = max((unsigned_bits >> format.mantissa_bits) - 1, 0);
  const float magnitude = (unsigned_bits - (binade << format.mantissa_bits)) * format.spacing(format.min_exponent + binade);
  if (magnitude > format.max_finite) return __int_as_float(0x7fc00000);
  return bits & 0x80 ? -magnitude : magnitude;
}

__device__ u64 float_bits(double value, Class type) {
  if (type >= E4M3) return float8_bits(value, type);
  if (type == F64) return as_bits(value);
  const unsigned single = __float_as_uint((float)value);
  if (type == F32) return single;
  if (type == BF16) return isnan(value) ? 0x7fc0 : (single + 0x7fff + (single >> 16 & 1)) >> 16;
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"((float)value));
  return half;
}

__device__ i64 sign_extended(u64 bits, int bytes) { return (i64)(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes); }

__device__ double value_of(u64 bits, Elements elements) {
  if (elements.type == UNSIGNED) return bits;
  if (elements.type == SIGNED) return sign_extended(bits, elements.bytes);
  if (elements.type == F64) return as_double(bits);
  if (elements.type >= E4M3) return float8_value(bits, elements.type);
  if (elements.type != F16) return __uint_as_float(elements.type == BF16 ? bits << 16 : bits);
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"((unsigned short)bits));
  return single;
}

// SplitMix64 (Steele, Lea and Flood, 2014).
__device__ u64 random_bits(u64 seed, u64 index) {
  u64 state = seed + (index + 1) * 0x9e3779b97f4a7c15;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
  state = (state ^ state >> 27) * 0x94d049bb133111eb;
  return state ^ state >> 31;
}

extern "C" __global__ void fill_index(void* data, Elements elements) {
  FOR_EACH_INDEX(index, elements.length)
    store(data, index, elements.bytes, elements.type >= F16 ? float_bits(index, elements.type) : index);
}

extern "C" __global__ void fill_cycle(void* data, Elements elements, const u64* words, u64 count) {
  FOR_EACH_INDEX(index, elements.length) store(data, index, elements.bytes, words[count == 1 ? 0 : index % count]);
}

extern "C" __global__ void fill_random_integer(void* data, Elements elements, u64 seed, u64 low, u64 span) {
  FOR_EACH_INDEX(index, elements.length) {
    const u64 bits = random_bits(seed, index);
    store(data, index, elements.bytes, low + (span == ~0ull ? bits : __umul64hi(bits, span + 1)));
  }
}

// The intrinsics keep the compiler from fusing operations that the host rounds one by one.
extern "C" __global__ void fill_random_float(void* data, Elements elements, u64 seed, double low, double high,
                                             u64 precision) {
  const double step = 1.0 / (1ull << precision);
  FOR_EACH_INDEX(index, elements.length) {
    const double unit = __dmul_rn(random_bits(seed, index) >> (64 - precision), step);
    store(data, index, elements.bytes, float_bits(__dadd_rn(low, __dmul_rn(unit, high - low)), elements.type));
  }
}

__device__ double logarithm(double value) {
  int exponent = (as_bits(value) >> 52) - 1023;
  double mantissa = as_double(as_bits(value) & ((1ull << 52) - 1) | as_bits(1.0));
  if (mantissa > 1.4142135623730951) mantissa *= 0.5, exponent++;
  const double z = __ddiv_rn(__dadd_rn(mantissa, -1.0), __dadd_rn(mantissa, 1.0));
  double series = 0;
  for (int term = 7; term >= 0; term--) series = __dadd_rn(__dmul_rn(series, __dmul_rn(z, z)), 2.0 / (2 * term + 1));
  return __dadd_rn(__dmul_rn(exponent, 0.6931471805599453), __dmul_rn(z, series));
}

// The polar method (Marsaglia and Bray, 1964).
__device__ double standard_normal(u64 seed, u64 index) {
  const u64 own_seed = random_bits(seed, index);
  for (u64 attempt = 0; attempt < 32; attempt++) {
    const u64 bits = random_bits(own_seed, attempt);
    const double x = (int)bits / 2147483648.0, y = (int)(bits >> 32) / 2147483648.0;
    const double square = __dadd_rn(__dmul_rn(x, x), __dmul_rn(y, y));
    if (square > 0 && square < 1) return __dmul_rn(x, __dsqrt_rn(__ddiv_rn(__dmul_rn(-2.0, logarithm(square)), square)));
  }
  return 0;
}

extern "C" __global__ void fill_normal(void* data, Elements elements, u64 seed, double mean, double deviation) {
  FOR_EACH_INDEX(index, elements.length) {
    const double value = __dadd_rn(mean, __dmul_rn(deviation, standard_normal(seed, index)));
    store(data, index, elements.bytes, float_bits(value, elements.type));
  }
}

// The numbers are those of `Operation`.
__device__ u64 apply(u64 operation, u64 a, u64 b) {
  const i64 i = a, j = b;
  const double x = as_double(a), y = as_double(b);
  switch (operation) {
    case 10: return as_bits(i);
    case 11: return isnan(x) ? 0 : __double2ll_rz(x);
    case 12: return as_bits(__dsqrt_rn(x));
    case 13: return as_bits(floor(x));
    case 20: return a + b;
    case 21: return a - b;
    case 22: return a * b;
    case 23: return j == 0 ? 0 : j == -1 ? 0 - a : i / j;
    case 24: return j == 0 || j == -1 ? 0 : i % j;
    case 25: return a << (b & 63);
    case 26: return i >> (b & 63);
    case 27: return a & b;
    case 28: return a | b;
    case 29: return a ^ b;
    case 30: return i < j;
    case 31: return a == b;
    case 32: return as_bits(__dadd_rn(x, y));
    case 33: return as_bits(__dadd_rn(x, -y));
    case 34: return as_bits(__dmul_rn(x, y));
    case 35: return as_bits(__ddiv_rn(x, y));
    case 36: return x < y;
    default: return x == y;
  }
}

extern "C" __global__ void fill_formula(void* data, Elements elements, const u64* words, u64 count) {
  constexpr u64 INDEX = 0, CONSTANT = 1, SELECT = 2, FIRST_BINARY = 20;
  FOR_EACH_INDEX(index, elements.length) {
    u64 stack[16];
    int top = -1;
    for (int at = 0; at < count; at++) {
      const u64 operation = words[at];
      if (operation == INDEX) stack[++top] = index;
      else if (operation == CONSTANT) stack[++top] = words[++at];
      else if (operation == SELECT) top -= 2, stack[top] = stack[top] ? stack[top + 1] : stack[top + 2];
      else if (operation < FIRST_BINARY) stack[top] = apply(operation, stack[top], 0);
      else top--, stack[top] = apply(operation, stack[top], stack[top + 1]);
    }
    store(data, index, elements.bytes, elements.type >= F16 ? float_bits(as_double(stack[0]), elements.type) : stack[0]);
  }
}

__device__ double distance(u64 a, u64 b, Elements elements) {
  if (elements.type >= F16) return fabs(value_of(a, elements) - value_of(b, elements));
  if (elements.type == UNSIGNED) return a > b ? a - b : b - a;
  const i64 i = sign_extended(a, elements.bytes), j = sign_extended(b, elements.bytes);
  return i > j ? (u64)i - j : (u64)j - i;
}

// All zero at the start.
struct Verdict {
  u64 wrong;
  u64 inverted_first_wrong_index;
  u64 is_any_expected_written;
};

extern "C" __global__ void compare(const void* actual, const void* expected, Elements elements, double absolute,
                                   double relative, Verdict* verdict) {
  const u64 poison = ~0ull >> (64 - 8 * elements.bytes);
  u64 wrong = 0, first_wrong = ~0ull;
  bool is_written = false;
  FOR_EACH_INDEX(index, elements.length) {
    const u64 found = load(actual, index, elements.bytes), wanted = load(expected, index, elements.bytes);
    is_written |= wanted != poison;
    if (found == wanted) continue;
    const double off = distance(found, wanted, elements);
    if (isfinite(off) && off <= __dadd_rn(absolute, __dmul_rn(relative, fabs(value_of(wanted, elements))))) continue;
    wrong++;
    first_wrong = min(first_wrong, index);
  }
  if (is_written) verdict->is_any_expected_written = 1;
  if (wrong > 0) {
    atomicAdd(&verdict->wrong, wrong);
    atomicMax(&verdict->inverted_first_wrong_index, ~first_wrong);
  }
}

// Fills L2 with clean lines of a buffer of zeroes. The store never happens, but keeps the loads from being removed.
extern "C" __global__ void clear_l2(uint4* zeroes, u64 bytes) {
  unsigned bits = 0;
  FOR_EACH_INDEX(index, bytes / sizeof(uint4)) {
    const uint4 words = __ldcg(zeroes + index);
    bits |= words.x | words.y | words.z | words.w;
  }
  if (bits != 0) zeroes->x = 0;
}

__device__ u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// In host memory.
struct Signals {
  u64 is_released;
  u64 has_timed_out;
  u64 cycles;
  u64 elapsed_ns;
  u64 longest_gap_ns;
};

// Holds the stream until the host has queued a sample, so that no launch waits for the host. It always ends.
extern "C" __global__ void hold(volatile Signals* signals, u64 least_ns, u64 patience_ns) {
  const u64 start = nanoseconds();
  while (!signals->is_released) {
    if (nanoseconds() - start > patience_ns) {
      signals->has_timed_out = 1;
      return;
    }
  }
  while (nanoseconds() - start < least_ns) continue;
}

// Timing this gives the overhead of a launch.
extern "C" __global__ void empty() {}

// Counts the SM's cycles between two ticks of the timer. A long gap between ticks means that another process had the GPU.
extern "C" __global__ void probe(volatile Signals* signals, u64 duration_ns) {
  u64 start = nanoseconds(), longest_gap = 0;
  for (const u64 before = start; start == before;) start = nanoseconds();
  const i64 first_cycle = clock64();
  u64 now = start;
  while (now - start < duration_ns) {
    const u64 before = now;
    now = nanoseconds();
    longest_gap = max(longest_gap, now - before);
  }
  signals->cycles = clock64() - first_cycle;
  signals->elapsed_ns = now - start;
  signals->longest_gap_ns = longest_gap;
}
