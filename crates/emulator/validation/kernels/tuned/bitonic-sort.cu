// Sorts each run of 512 keys in shared memory.

__global__ void bitonic_sort(unsigned* out, const unsigned* in) {
  __shared__ unsigned keys[512];
  const int t = threadIdx.x;
  keys[t] = in[blockIdx.x * 512 + t];
  __syncthreads();
  for (int size = 2; size <= 512; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const int other = t ^ distance;
      if (other > t) {
        const unsigned a = keys[t], b = keys[other];
        if ((a > b) == ((t & size) == 0)) keys[t] = b, keys[other] = a;
      }
      __syncthreads();
    }
  }
  out[blockIdx.x * 512 + t] = keys[t];
}
