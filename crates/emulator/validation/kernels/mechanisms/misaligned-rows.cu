// A block writes a row, which it may have copied or scaled in place. The pitch decides where in a line the row begins.

enum Source { NOTHING, OTHER_BUFFER, SAME_PLACE };

template <Source SOURCE>
__global__ void misaligned_rows(float* out, const float* in, int pitch) {
  const int first = blockIdx.x * pitch;
  for (int i = first + threadIdx.x; i < first + 16384; i += blockDim.x) {
    out[i] = 2 * (SOURCE == NOTHING ? 1 : SOURCE == OTHER_BUFFER ? in[i] : out[i]);
  }
}
