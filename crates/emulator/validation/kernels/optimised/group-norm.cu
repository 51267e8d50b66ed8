// Group normalisation followed by SiLU, on images with 128 channels in 32 groups. A group is contiguous in memory.

constexpr int GROUPS = 32;
constexpr int GROUP_CHANNELS = 4;
constexpr int THREADS = 256;
constexpr float EPSILON = 1e-5f;

__device__ float silu(float x) { return x / (1 + __expf(-x)); }

__device__ float block_sum(float value) {
  __shared__ float warp_sums[THREADS / 32];
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
  for (int warp = 0; warp < THREADS / 32; warp++) sum += warp_sums[warp];
  __syncthreads();
  return sum;
}

// The running statistics of Welford's algorithm. `squares` sums the squared distances from the mean.
struct Moments {
  float count;
  float mean;
  float squares;
};

__device__ void include(Moments& moments, float value) {
  const float distance = value - moments.mean;
  moments.count += 1;
  moments.mean += distance / moments.count;
  moments.squares += distance * (value - moments.mean);
}

__device__ Moments merge(Moments a, Moments b) {
  const float count = a.count + b.count;
  const float share = b.count / fmaxf(count, 1);
  const float distance = b.mean - a.mean;
  return {count, a.mean + distance * share, a.squares + b.squares + distance * distance * a.count * share};
}

__device__ Moments block_moments(Moments own) {
  __shared__ Moments warp_moments[THREADS / 32];
  for (int distance = 16; distance > 0; distance /= 2) {
    own = merge(own, {__shfl_xor_sync(~0u, own.count, distance), __shfl_xor_sync(~0u, own.mean, distance),
                      __shfl_xor_sync(~0u, own.squares, distance)});
  }
  if (threadIdx.x % 32 == 0) warp_moments[threadIdx.x / 32] = own;
  __syncthreads();
  Moments all = warp_moments[0];
  for (int warp = 1; warp < THREADS / 32; warp++) all = merge(all, warp_moments[warp]);
  return all;
}

__device__ void write_group(float* out, const float* in, const float* gain, const float* bias, int pixels, float mean,
                            float variance) {
  const int size = GROUP_CHANNELS * pixels;
  const float scale = rsqrtf(variance + EPSILON);
  for (int j = threadIdx.x; j < size; j += THREADS) {
    const int channel = blockIdx.x % GROUPS * GROUP_CHANNELS + j / pixels;
    out[blockIdx.x * size + j] = silu((in[blockIdx.x * size + j] - mean) * scale * gain[channel] + bias[channel]);
  }
}

// A block for each group reads it for the mean, again for the variance, and again for the output.
__global__ void three_passes(float* out, const float* in, const float* gain, const float* bias, int pixels) {
  const int size = GROUP_CHANNELS * pixels;
  const float* group = in + blockIdx.x * size;
  float sum = 0;
  for (int j = threadIdx.x; j < size; j += THREADS) sum += group[j];
  const float mean = block_sum(sum) / size;
  float squares = 0;
  for (int j = threadIdx.x; j < size; j += THREADS) squares += (group[j] - mean) * (group[j] - mean);
  write_group(out, in, gain, bias, pixels, mean, block_sum(squares) / size);
}

// One pass gives both the mean and the variance.
__global__ void welford(float* out, const float* in, const float* gain, const float* bias, int pixels) {
  const int size = GROUP_CHANNELS * pixels;
  Moments own = {};
  for (int j = threadIdx.x; j < size; j += THREADS) include(own, in[blockIdx.x * size + j]);
  const Moments all = block_moments(own);
  write_group(out, in, gain, bias, pixels, all.mean, all.squares / size);
}

// The split version gives each channel a block, and reads vectors. This kernel finds the channels' moments.
__global__ void channel_moments(Moments* partial, const float4* in, int pixels) {
  const int vectors = pixels / 4;
  Moments own = {};
  for (int j = threadIdx.x; j < vectors; j += THREADS) {
    const float4 four = in[blockIdx.x * vectors + j];
    const float mean = (four.x + four.y + four.z + four.w) / 4;
    const float4 off = {four.x - mean, four.y - mean, four.z - mean, four.w - mean};
    own = merge(own, {4, mean, off.x * off.x + off.y * off.y + off.z * off.z + off.w * off.w});
  }
  const Moments all = block_moments(own);
  if (threadIdx.x == 0) partial[blockIdx.x] = all;
}

// Merges the moments of a group's channels, and writes one channel.
__global__ void write_channel(float4* out, const float4* in, const Moments* partial, const float* gain,
                              const float* bias, int pixels) {
  const Moments* group = partial + blockIdx.x / GROUP_CHANNELS * GROUP_CHANNELS;
  Moments all = group[0];
  for (int other = 1; other < GROUP_CHANNELS; other++) all = merge(all, group[other]);

  const int channel = blockIdx.x % (GROUPS * GROUP_CHANNELS);
  const float scale = rsqrtf(all.squares / all.count + EPSILON) * gain[channel];
  const float shift = bias[channel] - all.mean * scale;
  const int vectors = pixels / 4;
  for (int j = threadIdx.x; j < vectors; j += THREADS) {
    const float4 four = in[blockIdx.x * vectors + j];
    out[blockIdx.x * vectors + j] = make_float4(silu(four.x * scale + shift), silu(four.y * scale + shift),
                                                silu(four.z * scale + shift), silu(four.w * scale + shift));
  }
}

__global__ void reference(float* out, const float* in, const float* gain, const float* bias, int pixels) {
  const int size = GROUP_CHANNELS * pixels;
  const float* group = in + blockIdx.x * size;
  double sum = 0;
  double squares = 0;
  for (int j = 0; j < size; j++) {
    sum += group[j];
    squares += double(group[j]) * group[j];
  }
  const float mean = sum / size;
  const float deviation = sqrt((squares - sum * sum / size) / size + EPSILON);
  for (int j = threadIdx.x; j < size; j += blockDim.x) {
    const int channel = blockIdx.x % GROUPS * GROUP_CHANNELS + j / pixels;
    const float value = (group[j] - mean) / deviation * gain[channel] + bias[channel];
    out[blockIdx.x * size + j] = value / (1 + expf(-value));
  }
}
