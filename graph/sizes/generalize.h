// Turns something that can be made for any one set of sizes into one thing for them all. Internal
// to the library.
//
// A captured program, like an ONNX model, is a skeleton and a flat list of numbers. Samples at a
// few sizes give each number an expression. The result is then compared with a new sample at every
// value of each size. A sample that differs joins the first few, until all agree or no expression
// fits.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/graph/export.h>
#include "graph/sizes/expression.h"

#include <bit>

namespace limpid::sizes {

struct Number {
  Scalar value;
  /// False if the thing is right whatever this is, as for the stride of a dimension of size 1. It
  /// still gets an expression if one fits.
  bool matters = true;
  /// False if `value` says nothing.
  bool is_known = true;
};

struct Reading {
  Point point;
  std::vector<Number> numbers;
};

/// An order-dependent 64-bit hash.
class Digest {
 public:
  /// Takes integers, enums, addresses, strings, Scalars and Dims.
  template <class... Parts>
  Digest& add(const Parts&... parts) {
    (add_one(parts), ...);
    return *this;
  }

  std::uint64_t value = 0;

 private:
  template <class T>
  void add_one(const T& part) {
    if constexpr (std::is_same_v<T, Dims>) {
      mix(part.size());
      for (const int64_t item : part) mix(item);
    } else if constexpr (std::is_same_v<T, Scalar>) {
      add(part.dtype(),
          part.is_floating() ? std::bit_cast<int64_t>(part.toDouble()) : part.toLong());
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      mix(std::hash<std::string_view>()(part));
    } else if constexpr (std::is_pointer_v<T>) {
      mix(reinterpret_cast<std::uintptr_t>(part));
    } else {
      mix(static_cast<std::uint64_t>(part));
    }
  }
  void mix(std::uint64_t word);
};

class Sample : public Reading {
 public:
  virtual ~Sample() = default;

  /// Whether the two differ only in their numbers.
  virtual bool is_like(const Sample& other) const { return skeleton.value == other.skeleton.value; }
  /// For a sample that is not `general` with other numbers. Empty if `general`, with these formulas
  /// at this point, has the same effect all the same; otherwise says where they part.
  virtual std::string difference(const Sample& general,
                                 std::span<const Formula> formulas) const = 0;
  /// For a sample with another skeleton: its numbers in the places of `general`'s, as far as they
  /// can be matched. They are only clues, as to `max(n / 2, 1)`, which looks like `n / 2` until n
  /// is 1.
  virtual std::vector<Number> aligned_with(const Sample& /*general*/) const { return {}; }
  /// "`end` of slice.Tensor"
  virtual std::string name_of(std::size_t position) const = 0;

  Digest skeleton;
};

struct Generalization {
  std::shared_ptr<const Sample> sample;
  /// For those of the sample's numbers that change.
  std::vector<Formula> formulas;
};

/// Throws, naming a point, unless the result agrees with every sample that it takes. `take` may be
/// called on several threads at once.
Generalization generalize(std::span<const DynamicSize> sizes, const Point& example,
                          detail::FunctionRef<std::shared_ptr<Sample>(const Point&)> take);

/// "batch = 2, length = 7"
std::string describe(std::span<const DynamicSize> sizes, const Point& point);
std::vector<std::string> names_of(std::span<const DynamicSize> sizes);

}  // namespace limpid::sizes
