// One thread follows a chain through memory for some laps. Each line's first word holds the index of the next.

__global__ void chase(unsigned* last, const unsigned* chain, int steps) {
  unsigned index = 0;
  for (int step = 0; step < steps; step++) index = chain[index];
  *last = index;
}
