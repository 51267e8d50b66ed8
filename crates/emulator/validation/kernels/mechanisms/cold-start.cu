// What a launch fetches besides its data: its own instructions, and constants.

// Straight code of about `LENGTH` instructions, each executed once.
template <int LENGTH>
__global__ void instructions(float* out, float factor) {
  float chains[4] = {1, 2, 3, float(threadIdx.x)};
#pragma unroll
  for (int step = 0; step < LENGTH; step++) chains[step % 4] = chains[step % 4] * factor + 1;
  out[blockIdx.x * blockDim.x + threadIdx.x] = chains[0] + chains[1] + chains[2] + chains[3];
}

__constant__ float table[8192];

// Reads the first `words` of the table round and round. Groups of `lanes` lanes read one word.
__global__ void constants(float* out, int words, int lanes, int steps) {
  float sum = 0;
  for (int step = 0; step < steps; step++) sum += table[(step + threadIdx.x % 32 / lanes) & (words - 1)];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
