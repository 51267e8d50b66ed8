// Mixes four words by adding, rotating and exclusive or.

__device__ unsigned rotated(unsigned word, int bits) { return word << bits | word >> (32 - bits); }

__global__ void hash_rounds(unsigned* out, int rounds, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned a = i, b = 0x9e3779b9, c = 0x7f4a7c15, d = ~i;
  for (int round = 0; round < rounds; round++) {
    a += b, d = rotated(d ^ a, 16);
    c += d, b = rotated(b ^ c, 12);
    a += b, d = rotated(d ^ a, 8);
    c += d, b = rotated(b ^ c, 7);
  }
  out[i] = a ^ b ^ c ^ d;
}
