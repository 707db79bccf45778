// How the benchmarks take a time.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace bench {

inline double seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// For one call: the best of five batches of about 30 ms.
inline double best_seconds(const std::function<void()>& work) {
  work();
  const int calls = std::clamp(static_cast<int>(0.03 / seconds(work)), 1, 100'000);
  double best = 1e9;
  for (int batch = 0; batch < 5; ++batch) {
    best = std::min(best, seconds([&] {
                      for (int call = 0; call < calls; ++call) work();
                    }));
  }
  return best / calls;
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// For one call of each: its median time. They take turns in batches of about 10 ms, so that a
/// change in the machine's speed reaches all alike.
inline std::vector<double> by_turns(const std::vector<std::function<void()>>& works, int rounds) {
  for (const auto& work : works) {
    for (int warm_up = 0; warm_up < 4; ++warm_up) work();
  }
  const int calls = std::clamp(static_cast<int>(0.01 / seconds(works[0])), 1, 100'000);
  std::vector<std::vector<double>> times(works.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t turn = 0; turn < works.size(); ++turn) {
      const std::size_t i = (round + turn) % works.size();
      times[i].push_back(seconds([&] {
                           for (int call = 0; call < calls; ++call) works[i]();
                         }) /
                         calls);
    }
  }
  std::vector<double> medians(works.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

}  // namespace bench
