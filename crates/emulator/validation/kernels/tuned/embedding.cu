// Copies random rows of 128 floats from a table, in vectors of four.

__global__ void embedding(float4* out, const float4* table, const int* ids) {
  const int token = blockIdx.x * blockDim.y + threadIdx.y;
  out[token * 32 + threadIdx.x] = table[ids[token] * 32 + threadIdx.x];
}
