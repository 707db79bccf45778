// Working memory for the length of one kernel call. Each thread keeps what it last used, so a call
// neither allocates nor touches fresh pages.
#pragma once

#include <cstdint>

namespace limpid::kernels {

/// Lends uninitialised memory, aligned to a cache line. Loans end in the reverse of their order.
void* borrow_workspace(std::int64_t count, std::int64_t element_size);
void return_workspace() noexcept;

template <class T>
class Workspace {
 public:
  [[gnu::always_inline]] explicit Workspace(std::int64_t count)
      : data_(static_cast<T*>(borrow_workspace(count, sizeof(T)))) {}
  [[gnu::always_inline]] ~Workspace() { return_workspace(); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  [[gnu::always_inline]] T* data() const { return data_; }

 private:
  T* data_;
};

}  // namespace limpid::kernels
