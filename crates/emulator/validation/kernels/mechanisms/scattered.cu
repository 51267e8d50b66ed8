// Reads or writes at random places, each shared by a group of neighbouring lanes.

__device__ unsigned scrambled(unsigned x) {
  x = (x ^ x >> 16) * 0x9e3779b1u;
  x = (x ^ x >> 15) * 0x2545f491u;
  return x ^ x >> 16;
}

template <bool STORES>
__global__ void scattered(float* data, unsigned places, int lanes, int accesses) {
  const unsigned id = blockIdx.x * blockDim.x + threadIdx.x, group = id / lanes, lane = id % lanes;
  float sum = 0;
  for (int access = 0; access < accesses; access++) {
    float& word = data[__umulhi(scrambled(group * accesses + access), places) * lanes + lane];
    if (STORES) word = access;
    else sum += word;
  }
  if (sum < 0) data[0] = sum;
}
