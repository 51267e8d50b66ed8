// Each query reads one 8-byte word at random from a large array and uses it at once, to pick one of a table's five
// words. So half of the loads go to the table, which lives in global, shared or constant memory. A thread follows
// several independent chains of queries, which is how many loads it has in flight.

typedef unsigned long long Word;

enum Home { GLOBAL, SHARED, CONSTANT };
constexpr int TABLE_WORDS = 5;

__constant__ Word constant_table[TABLE_WORDS];

// Two rounds of multiplying by odd constants spread neighbouring states over the whole range.
__device__ unsigned scramble(unsigned x) {
  x = (x ^ x >> 16) * 0x9e3779b1u;
  x = (x ^ x >> 15) * 0x2545f491u;
  return x ^ x >> 16;
}

__device__ unsigned both_halves(Word word) { return (unsigned)word + (unsigned)(word >> 32); }

// The state after one more query. `__umulhi` maps a random number to a range without dividing.
__device__ __forceinline__ unsigned query(unsigned state, const Word* words, unsigned count, const Word* table) {
  const unsigned random = scramble(state);
  const unsigned found = both_halves(words[__umulhi(random, count)]);
  return random + found + both_halves(table[__umulhi(found, TABLE_WORDS)]);
}

template <Home HOME, int CHAINS>
__device__ void gather(unsigned* out, const Word* words, unsigned count, const Word* table, int queries) {
  __shared__ Word shared_table[TABLE_WORDS];
  if (HOME == SHARED) {
    if (threadIdx.x < TABLE_WORDS) shared_table[threadIdx.x] = table[threadIdx.x];
    __syncthreads();
  }
  const Word* chosen = HOME == SHARED ? shared_table : HOME == CONSTANT ? constant_table : table;
  const unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned states[CHAINS], sum = 0;
  for (int c = 0; c < CHAINS; c++) states[c] = id * CHAINS + c;
#pragma unroll 1
  for (int done = 0; done < queries; done += CHAINS) {
#pragma unroll
    for (int c = 0; c < CHAINS; c++) states[c] = query(states[c], words, count, chosen);
  }
  for (int c = 0; c < CHAINS; c++) sum += states[c];
  out[id] = sum;
}

#define PARAMETERS unsigned *out, const Word *words, unsigned count, const Word *table, int queries
#define KERNEL(NAME, HOME, CHAINS) \
  extern "C" __global__ void NAME##_##CHAINS(PARAMETERS) { gather<HOME, CHAINS>(out, words, count, table, queries); }
#define HOMES(CHAINS) KERNEL(global, GLOBAL, CHAINS) KERNEL(shared, SHARED, CHAINS) KERNEL(constant, CONSTANT, CHAINS)
HOMES(1) HOMES(2) HOMES(4) HOMES(8)

// One chain after another, with the table in global memory.
extern "C" __global__ void reference(PARAMETERS, int chains) {
  const unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned sum = 0;
  for (int c = 0; c < chains; c++) {
    unsigned state = id * chains + c;
    for (int done = 0; done < queries; done += chains) state = query(state, words, count, table);
    sum += state;
  }
  out[id] = sum;
}
