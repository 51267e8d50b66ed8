// A 512-point Fourier transform in shared memory.

__global__ void fft_radix_2(float2* out, const float2* in) {
  __shared__ float2 points[512];
  const int t = threadIdx.x;
  for (int j = t; j < 512; j += 256) points[__brev(j) >> 23] = in[blockIdx.x * 512 + j];
  __syncthreads();
  for (int half = 1; half < 512; half *= 2) {
    const int k = t & (half - 1), low = 2 * (t - k) + k;
    float s, c;
    sincospif(-(float)k / half, &s, &c);
    const float2 a = points[low], b = points[low + half];
    const float2 turned = {b.x * c - b.y * s, b.x * s + b.y * c};
    points[low] = {a.x + turned.x, a.y + turned.y};
    points[low + half] = {a.x - turned.x, a.y - turned.y};
    __syncthreads();
  }
  for (int j = t; j < 512; j += 256) out[blockIdx.x * 512 + j] = points[j];
}
