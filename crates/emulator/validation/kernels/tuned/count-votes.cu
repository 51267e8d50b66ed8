// Counts the values above a threshold with a ballot and one atomic for each warp.

__global__ void count_votes(unsigned* count, const float* values) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned votes = __ballot_sync(~0u, values[i] > 0.5f);
  if (threadIdx.x % 32 == 0) atomicAdd(count, __popc(votes));
}
