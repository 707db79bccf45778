// Activation checkpointing: trades the memory of a function's intermediates for a second run of it.
//
//   for (const auto& block : blocks) x = autograd::checkpoint(block, x);
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/tensor.h>

#include <functional>
#include <vector>

namespace limpid {
namespace detail {

/// Whether a checkpoint would save memory: gradients are on, and no graph is being captured.
bool checkpoints_apply();
void run_checkpointed(FunctionRef<void()> first_run, std::function<void()> second_run);

/// An argument as it is kept for the second run: a tensor without its history.
template <class T>
class Kept {
 public:
  explicit Kept(T value) : value_(std::move(value)) {}
  const T& get() const { return value_; }

 private:
  T value_;
};

template <>
class Kept<Tensor> {
 public:
  explicit Kept(const Tensor& tensor);
  /// Throws if it has been overwritten.
  Tensor get() const;

 private:
  Tensor alias_;
  int64_t version_ = 0;
  bool requires_grad_ = false;
};

}  // namespace detail

namespace autograd {

/// Gives `function(args...)` with the same gradients, but keeps only copies of `function` and
/// `args`, and calls it again in the backward pass, with the same random numbers. So whatever it
/// refers to must outlive that pass.
template <class Function, class... Args>
auto checkpoint(Function function, Args... args) {
  if (!detail::checkpoints_apply()) return function(args...);
  std::optional<decltype(function(args...))> result;
  detail::run_checkpointed([&] { result.emplace(function(args...)); },
                           [function, kept = std::tuple(detail::Kept<Args>(args)...)]() mutable {
                             std::apply([&](const auto&... each) { function(each.get()...); },
                                        kept);
                           });
  return std::move(*result);
}

/// Whether this is a checkpointed function's second run, which should skip its side effects.
bool is_recomputing();

}  // namespace autograd
}  // namespace limpid
