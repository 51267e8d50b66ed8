// Times a chain of multiplications whose length the repository's commits change.
#include <benchmark/benchmark.h>

#include <ctime>

#include "length.h"

// By the thread's own clock, which other tests on the same cores do not move.
static void chain(benchmark::State& state) {
  for (auto _ : state) {
    const std::clock_t start = std::clock();
    unsigned long value = start;
    for (int step = 0; step < LENGTH; ++step) value = value * value + 1;
    benchmark::DoNotOptimize(value);
    state.SetIterationTime(double(std::clock() - start) / CLOCKS_PER_SEC);
  }
}

BENCHMARK(chain)->UseManualTime()->Iterations(20);
BENCHMARK_MAIN();
