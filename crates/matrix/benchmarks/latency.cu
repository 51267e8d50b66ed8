// One thread follows a chain through memory. Each load needs the one before it, so a step costs one whole latency, of
// whichever cache holds the footprint. The first word of each 128-byte line holds the index of the next.

constexpr int LINE_WORDS = 32;

// Brings the first lines into L2, as a chase that had been going on for long would have them.
extern "C" __global__ void warm(const unsigned* chain, unsigned lines, unsigned* last) {
  const unsigned line = blockIdx.x * blockDim.x + threadIdx.x;
  // Never true, but the compiler cannot know that.
  if (line < lines && chain[line * LINE_WORDS] % LINE_WORDS != 0) *last = 0;
}

extern "C" __global__ void chase(const unsigned* chain, int steps, unsigned* last) {
  unsigned index = 0;
  for (int step = 0; step < steps; step++) index = chain[index];
  *last = index;
}

// Each step leaps the same number of lines, so the end is known without taking any.
extern "C" __global__ void reference(unsigned lines, unsigned long long leap, int steps, unsigned* last) {
  *last = leap * steps % lines * LINE_WORDS;
}
