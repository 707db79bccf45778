// How a composite refuses its operands for their values, although it may not read them.
#pragma once

#include <limpid/dispatch/call.h>
#include <limpid/ops/copies.h>

namespace limpid {

/// A copy of `self`. The call is refused with `message` if an element of `condition` is false.
inline Tensor assert_all(const Tensor& self, const Tensor& condition, std::string message) {
  return call(ops::AssertAll{std::move(message)}, self, condition);
}

}  // namespace limpid
