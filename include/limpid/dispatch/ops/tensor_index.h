// The items between Python's square brackets, for Tensor::index and Tensor::index_put_:
//
//   x[1, 2:, None, ..., ::2, mask]
//   x.index({1, Slice(2), None, Ellipsis, Slice(None, None, 2), mask})
//
// Integers, 0-dim integer tensors, slices, None and Ellipsis give a view. With any other tensor or
// a bool among them the result is a copy.
#pragma once

#include <limpid/core/tensor.h>

#include <concepts>
#include <variant>

namespace limpid::indexing {

/// A new dimension of size 1, or a bound of a slice that is left out.
inline constexpr std::nullopt_t None = std::nullopt;

/// As many whole dimensions as the other items leave. It may also be spelt "...".
struct EllipsisIndexType {};
inline constexpr EllipsisIndexType Ellipsis;

class Slice {
 public:
  Slice(std::optional<int64_t> start = None, std::optional<int64_t> stop = None,
        std::optional<int64_t> step = None)
      : start_(start.value_or(0)), stop_(stop.value_or(INT64_MAX)), step_(step.value_or(1)) {}

  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }
  int64_t step() const { return step_; }

 private:
  int64_t start_, stop_, step_;
};

class TensorIndex {
 public:
  TensorIndex(std::nullopt_t) {}
  TensorIndex(EllipsisIndexType ellipsis) : item_(ellipsis) {}
  TensorIndex(const char* ellipsis);
  template <std::integral Integer>
  TensorIndex(Integer integer)
      : item_(std::conditional_t<std::is_same_v<Integer, bool>, bool, int64_t>(integer)) {}
  TensorIndex(Slice slice) : item_(std::in_place_type<Slice>, slice) {}
  TensorIndex(Tensor tensor) : item_(std::move(tensor)) {}

  bool is_none() const { return is<std::monostate>(); }
  bool is_ellipsis() const { return is<EllipsisIndexType>(); }
  bool is_integer() const { return is<int64_t>(); }
  bool is_boolean() const { return is<bool>(); }
  bool is_slice() const { return is<Slice>(); }
  bool is_tensor() const { return is<Tensor>(); }

  int64_t integer() const { return std::get<int64_t>(item_); }
  bool boolean() const { return std::get<bool>(item_); }
  const Slice& slice() const { return std::get<Slice>(item_); }
  const Tensor& tensor() const { return std::get<Tensor>(item_); }

 private:
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(item_);
  }

  std::variant<std::monostate, EllipsisIndexType, int64_t, bool, Slice, Tensor> item_;
};

}  // namespace limpid::indexing
