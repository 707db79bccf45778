// A borrowed, read-only list: libtorch's counterpart of std::span.
#pragma once

#include <limpid/core/accessor.h>

#include <iterator>
#include <span>
#include <vector>

namespace limpid {

/// Made from a container, a braced list or one element, any of which must outlive it.
template <class T>
class ArrayRef : public std::span<const T> {
 public:
  using std::span<const T>::span;
  ArrayRef(const T& only) : std::span<const T>(&only, 1) {}
  ArrayRef(const std::initializer_list<T>& items)
      : std::span<const T>(items.begin(), items.size()) {}

  /// Throws if there is no such element.
  const T& at(std::size_t i) const {
    if (i >= this->size()) detail::refuse_index(static_cast<int64_t>(i), std::ssize(*this));
    return (*this)[i];
  }
  std::vector<T> vec() const { return {this->begin(), this->end()}; }
  operator std::vector<T>() const { return vec(); }
};

}  // namespace limpid
