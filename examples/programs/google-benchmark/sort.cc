#include <benchmark/benchmark.h>

#include <algorithm>
#include <random>
#include <vector>

using Keys = std::vector<unsigned>;

template <typename Sort>
static void measure(benchmark::State& state, Sort sort) {
  // The default seed gives every run the same keys.
  Keys shuffled(state.range(0));
  std::generate(shuffled.begin(), shuffled.end(), std::mt19937());

  Keys keys;
  for (auto _ : state) {
    // Sorted keys would be an easier input, and the copy costs little beside the sort.
    keys = shuffled;
    sort(keys);
    benchmark::DoNotOptimize(keys.data());
    benchmark::ClobberMemory();
  }
  if (!std::is_sorted(keys.begin(), keys.end())) state.SkipWithError("the keys are out of order");
}

static void unstable(benchmark::State& state) {
  measure(state, [](Keys& keys) { std::sort(keys.begin(), keys.end()); });
}

static void stable(benchmark::State& state) {
  measure(state, [](Keys& keys) { std::stable_sort(keys.begin(), keys.end()); });
}

BENCHMARK(unstable)->ArgName("n")->Arg(1 << 14)->Arg(1 << 16);
BENCHMARK(stable)->ArgName("n")->Arg(1 << 14)->Arg(1 << 16);

BENCHMARK_MAIN();
