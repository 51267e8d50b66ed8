// A test double for the driver and for CUPTI, with a program that uses them. It is compiled against NVIDIA's own headers,
// so it shows whether the injected library reads their structs rightly. Its "device" is the host's memory.
#include <cupti.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <iterator>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

static struct { unsigned x; } blockIdx, blockDim, threadIdx;
#undef __global__
#undef __constant__
#define __global__
#define __constant__
#include "kernels.cu"

struct CUfunc_st {
  const char* name;
  std::vector<size_t> parameter_sizes;
};

static CUpti_CallbackFunc subscriber;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static std::vector<CUpti_ActivityKernel10> records;
static std::mutex records_lock;
static uint32_t correlation;
static const CUmodule MODULE = reinterpret_cast<CUmodule>(8);

extern "C" {
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) { return subscriber = callback, CUPTI_SUCCESS; }
CUptiResult cuptiEnableDomain(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain) { return CUPTI_SUCCESS; }
CUptiResult cuptiEnableCallback(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain, CUpti_CallbackId) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request, complete_buffer = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
  const std::lock_guard guard(records_lock);
  uint8_t* buffer;
  size_t size, max_records, bytes = records.size() * sizeof records[0];
  request_buffer(&buffer, &size, &max_records);
  memcpy(buffer, records.data(), bytes);
  records.clear();
  complete_buffer(nullptr, 0, buffer, size, bytes);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof records[0] : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUresult cuCtxGetCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice*) { return CUDA_SUCCESS; }
CUresult cuDeviceGetUuid(CUuuid*, CUdevice) { return CUDA_SUCCESS; }
CUresult cuFuncGetModule(CUmodule* module, CUfunction) { return *module = MODULE, CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) { return *value = -1, CUDA_SUCCESS; }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) { return memcpy(to, reinterpret_cast<void*>(from), bytes), CUDA_SUCCESS; }

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule, const char* name) {
  *address = reinterpret_cast<CUdeviceptr>(factors), *bytes = sizeof factors;
  return strcmp(name, "factors") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  if (index >= function->parameter_sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = 8 * index, *bytes = function->parameter_sizes[index];
  return CUDA_SUCCESS;
}
}

// Does the work of a call to the driver between its two callbacks.
static void call(const char* name, const void* parameters, const std::function<void()>& work = [] {}, const char* kernel = nullptr) {
  CUresult status = CUDA_SUCCESS;
  CUpti_CallbackData data = {};
  data.functionName = name, data.functionParams = parameters, data.functionReturnValue = &status;
  data.symbolName = kernel, data.correlationId = ++correlation;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    if (site == CUPTI_API_EXIT) work();
    data.callbackSite = site;
    if (subscriber) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, 0, &data);
  }
}

static std::string read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

static void start() {
  void* injection = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
  reinterpret_cast<int (*)()>(dlsym(injection, "InitializeInjection"))();

  const std::string fatbin = read_file("kernels.fatbin"), cubin = read_file("kernels.cubin");
  CUmodule module = MODULE;
  const cuModuleLoadData_params load = {&module, fatbin.data()};
  call("cuModuleLoadData", &load, [&] {
    CUpti_ModuleResourceData loaded = {1, cubin.size(), cubin.data()};
    CUpti_ResourceData resource = {};
    resource.resourceDescriptor = &loaded;
    if (subscriber) subscriber(nullptr, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &resource);
  });
}

// As on a GPU, allocations lie one behind the other.
template <typename T>
static T* allocate(size_t count, const char* function = "cuMemAlloc_v2") {
  static char* free_memory = static_cast<char*>(mmap(nullptr, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CUdeviceptr address = reinterpret_cast<CUdeviceptr>(free_memory);
  const cuMemAlloc_v2_params parameters = {&address, count * sizeof(T)};
  call(function, &parameters);
  free_memory += (count * sizeof(T) + 511) / 512 * 512;
  return reinterpret_cast<T*>(address);
}

static float* numbers(size_t count) {
  float* values = allocate<float>(count);
  for (size_t index = 0; index < count; index++) values[index] = index % 77 + 1.5f;
  return values;
}

template <typename... Parameters, typename... Arguments>
static void launch(const char* name, void (*kernel)(Parameters...), unsigned blocks, unsigned threads, uint64_t time_ns, Arguments... given) {
  std::tuple<Parameters...> values(given...);
  std::vector<void*> arguments = std::apply([](auto&... value) { return std::vector<void*>{&value...}; }, values);
  CUfunc_st function = {name, {sizeof(Parameters)...}};
  const auto run = [&] {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
      for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) std::apply(kernel, values);
    }
    CUpti_ActivityKernel10 record = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    record.start = 5, record.end = 5 + time_ns, record.correlationId = correlation, record.name = name;
    const std::lock_guard guard(records_lock);
    records.push_back(record);
  };

  if (blocks == 1) {
    const cuLaunchKernel_params parameters = {&function, 1, 1, 1, threads, 1, 1, 0, nullptr, arguments.data(), nullptr};
    return call("cuLaunchKernel_ptsz", &parameters, run, name);
  }
  CUlaunchAttribute attributes[2] = {{CU_LAUNCH_ATTRIBUTE_PRIORITY}, {CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT}};
  attributes[1].value.sharedMemCarveout = 25;
  const CUlaunchConfig configuration = {blocks, 1, 1, threads, 1, 1, 64, nullptr, attributes, 2};
  const cuLaunchKernelEx_params parameters = {&configuration, &function, arguments.data(), nullptr};
  call("cuLaunchKernelEx", &parameters, run, name);
}

#define LAUNCH(kernel, ...) launch(#kernel, kernel, __VA_ARGS__)

int main(int, char** arguments) {
  if (chdir(arguments[1]) != 0) return 1;
  start();

  for (int index = 0; index < 4; index++) factors[index] = 0.1f * (index + 1);
  float* both = numbers(400);
  LAUNCH(in_one_allocation, 2, 64, 20'000, Pair{128, both + 256, both + 16});

  Node* nodes = allocate<Node>(10);
  for (int index = 0; index < 10; index++) nodes[index * 3 % 10] = {index < 9 ? nodes + (index + 1) * 3 % 10 : nullptr, index + 0.5f, 0};
  LAUNCH(walk, 1, 1, 10'000, nodes, numbers(1));

  float* turns[] = {numbers(64), numbers(64)};
  for (int step = 0; step < 6; step++) LAUNCH(in_place, 1, 64, 1'250, turns[step % 2], step + 0.25f);
  LAUNCH(nudge, 1, 64, 4'000, turns[0]);

  float* thirds = numbers(100);
  LAUNCH(first_writer, 1, 64, 3'000, thirds, both);
  LAUNCH(second_writer, 1, 64, 2'500, thirds, both);

  LAUNCH(with_loss, 1, 64, 1'000, thirds, both, numbers(1));

  int* range = allocate<int>(128);
  LAUNCH(up_to_end, 1, 1, 1'050, range, range + 128, allocate<int>(1));
  LAUNCH(from_host, 1, 64, 550, numbers(64), allocate<float>(64, "cuMemHostAlloc"));
  LAUNCH(idle, 1, 1, 400, range);
  LAUNCH(clear, 128, 128, 50, allocate<int>(128 * 128));
  return 7;
}
