// One thread follows pointers through a cycle of places that lie `spacing` words apart.

__global__ void link(void** words, unsigned places, unsigned spacing, unsigned leap) {
  const size_t place = blockIdx.x * blockDim.x + threadIdx.x;
  if (place < places) words[place * spacing] = words + (place + leap) % places * spacing;
}

__global__ void follow(void** words, void** last, int hops) {
  void* place = words;
#pragma unroll 32
  for (int hop = 0; hop < hops; hop++) asm volatile("ld.global.u64 %0, [%0];" : "+l"(place));
  *last = place;
}

// The same past L1.
__global__ void follow_in_l2(void** words, void** last, int hops) {
  void* place = words;
#pragma unroll 32
  for (int hop = 0; hop < hops; hop++) asm volatile("ld.global.cg.u64 %0, [%0];" : "+l"(place));
  *last = place;
}
