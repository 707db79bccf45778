// Thread-local objects that have destructors. A plain `thread_local` is destroyed before globals,
// and before older thread-locals, whose destructors may still call operators. These outlive both.
#pragma once

#include <utility>

namespace limpid::detail {

/// Runs when this thread ends, after the destructors of its thread-locals. Never runs for the
/// thread that exits the process.
void at_thread_exit(void (*cleanup)());

/// This thread's T, created on first use.
template <class T>
T& per_thread() {
  static constinit thread_local T* object = nullptr;
  if (object == nullptr) [[unlikely]] {
    at_thread_exit([] { delete std::exchange(object, nullptr); });
    object = new T();
  }
  return *object;
}

}  // namespace limpid::detail
