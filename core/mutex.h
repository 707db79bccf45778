// The library's lock. `fork` waits until no other thread holds one, so a child process finds every
// Mutex unlocked and the data that it guards consistent.
//
// A global one is `constinit`, and still works while other globals are destroyed. Create lazy
// globals under one: a child would deadlock on a half-initialised function-local static.
#pragma once

#include <mutex>

namespace limpid::detail {

/// While holding one, never wait for a thread that holds none and is about to lock one.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace limpid::detail
