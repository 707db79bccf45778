// How the benchmarks take a time.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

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

}  // namespace bench
