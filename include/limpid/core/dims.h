// A short list of integers: sizes, strides or dimension indexes.
#pragma once

#include <limpid/core/dtype.h>
#include <limpid/core/small_vector.h>

#include <concepts>
#include <iosfwd>
#include <vector>

namespace limpid {

namespace detail {
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;
/// A range of integers, excluding strings.
template <class Range>
concept Integers = Integer<typename Range::value_type> && sizeof(typename Range::value_type) != 1 &&
                   requires(const Range& range) {
  range.begin() != range.end();
};
template <class T>
concept Int64Array = std::is_array_v<T> && std::same_as<std::remove_extent_t<T>, int64_t>;
}  // namespace detail

/// Made from a braced list, a container or one integer. It owns its elements.
class Dims : public detail::SmallVector<int64_t, 5> {
 public:
  Dims() {}
  Dims(std::initializer_list<int64_t> items) { append(items); }
  Dims(detail::Integer auto only) { push_back(only); }
  Dims(const detail::Integers auto& items) { append(items); }

  template <detail::Integer T>
  Dims(const T* items, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) push_back(items[i]);
  }
  Dims(const detail::Int64Array auto& items) { append(items); }

  static Dims filled(std::size_t count, int64_t item) {
    Dims dims;
    dims.resize(count, item);
    return dims;
  }

  /// `count` elements from `start` on, or all that remain.
  Dims slice(std::size_t start, std::size_t count = SIZE_MAX) const {
    Dims part;
    for (std::size_t i = start; i < size() && part.size() < count; ++i) part.push_back((*this)[i]);
    return part;
  }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  std::vector<int64_t> vec() const { return {begin(), end()}; }
  /// Throws if there is no such element.
  int64_t at(std::size_t i) const;
  bool equals(const Dims& other) const { return *this == other; }

  friend bool operator==(const Dims& a, const Dims& b) {
    return static_cast<const SmallVector&>(a) == static_cast<const SmallVector&>(b);
  }
};

using IntArrayRef = Dims;

std::ostream& operator<<(std::ostream& stream, const Dims& dims);

}  // namespace limpid
