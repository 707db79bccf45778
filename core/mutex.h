// The library's lock. `fork` waits until no other thread holds one, so a child process finds every
// Mutex unlocked and the data behind it whole.
//
// A global one is `constinit`, and still works while other globals are destroyed. Create lazy
// globals under one: a child would wait for ever on a function-local static that was half made.
#pragma once

#include <mutex>

namespace limpid::detail {

/// Whoever holds one must not wait for a thread that is about to take its first.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace limpid::detail
