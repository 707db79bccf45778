// Working memory for the length of a call: on the stack when there is little, else on the heap.
#pragma once

#include <cstddef>
#include <memory>

namespace limpid::kernels {

/// An array of `count` elements that start uninitialised.
template <class T, std::size_t kInline>
class Scratch {
 public:
  explicit Scratch(std::size_t count)
      : heap_(count > kInline ? new T[count] : nullptr), data_(heap_ ? heap_.get() : inline_) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() { return data_; }
  const T* data() const { return data_; }
  T& operator[](std::size_t index) { return data_[index]; }
  const T& operator[](std::size_t index) const { return data_[index]; }

 private:
  std::unique_ptr<T[]> heap_;
  T* data_;
  T inline_[kInline];
};

}  // namespace limpid::kernels
