// The maths library, whose last bits may differ from a GPU's.

#include <cuda_fp16.h>

#define FUNCTION(NAME, RESULT) \
  struct NAME { static __device__ double of(float x, double y, __half h) { return double(RESULT); } };

FUNCTION(of_expf, expf(x))
FUNCTION(of_exp2f, exp2f(x))
FUNCTION(of_expm1f, expm1f(x))
FUNCTION(of_logf, logf(x))
FUNCTION(of_log2f, log2f(x))
FUNCTION(of_log1pf, log1pf(x))
FUNCTION(of_sinf, sinf(99 * x))
FUNCTION(of_cosf, cosf(1e6f * x))
FUNCTION(of_tanf, tanf(x / 4))
FUNCTION(of_asinf, asinf(x / 4))
FUNCTION(of_atan2f, atan2f(x, 2 - x))
FUNCTION(of_sinhf, sinhf(x))
FUNCTION(of_tanhf, tanhf(x))
FUNCTION(of_powf, powf(x, 1.7f))
FUNCTION(of_cbrtf, cbrtf(x))
FUNCTION(of_rsqrtf, rsqrtf(x))
FUNCTION(of_hypotf, hypotf(x, 3))
FUNCTION(of_fmodf, fmodf(99 * x, 7))
FUNCTION(of_erff, erff(x))
FUNCTION(of_erfinvf, erfinvf(x / 4.1f))
FUNCTION(of_lgammaf, lgammaf(x))
FUNCTION(of_tgammaf, tgammaf(x))
FUNCTION(of_sinpif, sinpif(x))
FUNCTION(of_fast_expf, __expf(x))
FUNCTION(of_fast_logf, __logf(x))
FUNCTION(of_fast_sinf, __sinf(x))
FUNCTION(of_fast_powf, __powf(x, 1.7f))
FUNCTION(of_fast_fdividef, __fdividef(3, x))
FUNCTION(of_exp, exp(y))
FUNCTION(of_log, log(y))
FUNCTION(of_sin, sin(99 * y))
FUNCTION(of_cos, cos(1e12 * y))
FUNCTION(of_atan, atan(y))
FUNCTION(of_pow, pow(y, 1.7))
FUNCTION(of_rsqrt, rsqrt(y))
FUNCTION(of_cbrt, cbrt(y))
FUNCTION(of_erfc, erfc(y))
FUNCTION(of_tanh, tanh(y))
FUNCTION(of_hexp, hexp(h))
FUNCTION(of_hlog, hlog(h))
FUNCTION(of_hsqrt, hsqrt(h))
FUNCTION(of_hsin, hsin(h))

template <typename Function>
__global__ void library(double* out, const float* in) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  out[id] = fabs(Function::of(in[id], in[id], in[id]));
}
