// A transform gives the function a tensor of its own for an argument. This carries what the
// function writes to that back to the caller's. Internal to the library.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/dispatch/keys.h>
#include "autograd/history.h"
#include "core/check.h"
#include "core/layouts.h"

#include <algorithm>

namespace limpid::detail {

class WrittenArgument {
 public:
  WrittenArgument(Tensor outer, Tensor inner)
      : outer_(std::move(outer)),
        inner_(std::move(inner)),
        outer_version_(outer_._version()),
        version_(inner_._version()),
        history_(autograd::history(inner_)) {}

  /// For the function, which may change its geometry.
  Tensor handle() const { return inner_.alias(); }

  /// Copies `convert(inner)` to each outer tensor that was written. `given` are all the arguments.
  static void write_back(std::span<const WrittenArgument> arguments, Operands given,
                         FunctionRef<Tensor(const Tensor&)> convert) {
    for (const WrittenArgument& each : arguments) {
      const auto overlaps = [&](const Tensor& other) {
        return other.defined() && other.is_alias_of(each.outer_) &&
               overlap(other.spec(), each.outer_.spec());
      };
      require(!each.is_written() || std::ranges::count_if(given, overlaps) <= 1,
              "the function writes to an argument that shares memory with another; clone one");
      require(!each.is_written() || each.outer_._version() == each.outer_version_,
              "the function writes to an argument, and to its memory by another name; clone it");
    }
    for (const WrittenArgument& each : arguments) {
      if (!each.is_written()) continue;
      // A write with gradients off has left the history as it was.
      const AutoGradMode mode(GradMode::is_enabled() &&
                              autograd::history(each.inner_) != each.history_);
      each.outer_.copy_(convert(each.inner_));
    }
  }

 private:
  bool is_written() const { return inner_._version() != version_; }

  Tensor outer_, inner_;
  int64_t outer_version_, version_;
  autograd::Edge history_;
};

}  // namespace limpid::detail
