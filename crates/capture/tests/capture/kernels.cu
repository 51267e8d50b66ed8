// The kernels of the test's program. The pretend driver runs the same source on the host.
struct Pair { long count; const float* in; float* out; };
struct Node { Node* next; float value; int visits; };

__constant__ float factors[4];

#define OWN (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void in_one_allocation(Pair pair) { pair.out[OWN] = pair.in[OWN] * factors[OWN % 4]; }
extern "C" __global__ void in_place(float* data, float step) { data[OWN] = data[OWN] * 0.5f + step; }
extern "C" __global__ void nudge(float* data) { data[OWN] += data[OWN] / 65536; }
extern "C" __global__ void first_writer(float* out, const float* in) { out[OWN] = in[OWN] / 3; }
extern "C" __global__ void second_writer(float* out, const float* in) { out[OWN] = in[OWN] / 3; }
extern "C" __global__ void with_loss(float* out, const float* in, float* loss) { out[OWN] = in[OWN] / 3, *loss = 7.25f; }
extern "C" __global__ void up_to_end(const int* begin, const int* end, int* count) { *count = end - begin; }
extern "C" __global__ void from_host(float* out, const float* in) { out[OWN] = in[OWN] + 3; }
extern "C" __global__ void clear(int* data) { data[OWN] = 0; }
extern "C" __global__ void idle(int* data) {}

extern "C" __global__ void walk(Node* node, float* sum) {
  for (; node; node = node->next) *sum += node->value, node->visits++;
}
