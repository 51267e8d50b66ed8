// Chains of one operation: one in a lone warp shows its latency, and several in many warps its rate.

#include <cuda_fp16.h>

#define OPERATION(NAME, TYPE, RESULT)                          \
  struct NAME {                                                \
    typedef TYPE Type;                                         \
    static __device__ TYPE of(TYPE x, TYPE y) { return RESULT; } \
  };

OPERATION(float_fma, float, x * y + y)
OPERATION(float_select, float, x > y ? x - y : x + 1)
OPERATION(float_divide, float, y / x)
OPERATION(float_root, float, sqrtf(x + y))
OPERATION(float_rsqrt, float, rsqrtf(x + y))
OPERATION(float_exp, float, expf(-x * y))
OPERATION(float_fast_exp, float, __expf(-x * y))
OPERATION(float_log, float, logf(x + y))
OPERATION(float_sin, float, sinf(x + y))
OPERATION(float_tanh, float, tanhf(x + y))
OPERATION(float_pow, float, powf(y, 1 - 0.1f * x))
OPERATION(float_to_int, float, (int)(x + y) * 0.5f)
OPERATION(float_to_half, float, __half2float(__float2half(x * y)))
OPERATION(half_fma, __half, __hfma(x, y, y))
OPERATION(double_fma, double, x * y + y)
OPERATION(double_divide, double, y / x)
OPERATION(double_root, double, sqrt(x + y))
OPERATION(double_exp, double, exp(-x * y))
OPERATION(int_multiply, unsigned, x * x + y)
OPERATION(int_add_xor, unsigned, (x + y) ^ 0x55)
OPERATION(int_shift, unsigned, (x >> 3) ^ (x << 5) ^ y)
OPERATION(int_minimum, int, min(x + 7, y - x))
OPERATION(int_count, unsigned, __popc(x) + y)
OPERATION(int_divide, int, (x + 99999) / y)
OPERATION(int_divide_by_varying, int, 99999 / (x | 1) + y)
OPERATION(int_remainder_of_constant, int, (x * y) % 1000)
OPERATION(long_multiply, unsigned long long, x * x + y)
OPERATION(long_shift, unsigned long long, (x >> 7) + (x ^ y))
OPERATION(long_divide, unsigned long long, (x + 99999) / y)

template <typename Operation, int CHAINS>
__global__ void arithmetic(float* out, int operand, int steps) {
  typedef typename Operation::Type T;
  T chains[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++) chains[chain] = T(int(threadIdx.x + chain + 1));
  for (int step = 0; step < steps; step++) {
    for (int chain = 0; chain < CHAINS; chain++) chains[chain] = Operation::of(chains[chain], T(operand));
  }
  float sum = 0;
  for (int chain = 0; chain < CHAINS; chain++) sum += float(chains[chain]);
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
