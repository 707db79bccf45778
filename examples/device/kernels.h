// The primitives of docs/primitives.md, as plain loops.
#pragma once

#include <limpid/dispatch/call.h>

#include <vector>

namespace reference {

/// A working copy of a value, in row-major order.
struct Array {
  explicit Array(const limpid::Spec& spec) : spec(spec), bytes(spec.storage_bytes()) {}

  /// A 0-dim array has its one element at every position.
  template <class T>
  T& at(int64_t position) {
    return reinterpret_cast<T*>(bytes.data())[spec.sizes.empty() ? 0 : position];
  }

  limpid::Spec spec;
  std::vector<std::byte> bytes;
};

/// Fills `out`, which holds zeros.
void compute(const limpid::Call& call, std::span<Array> in, Array& out);

}  // namespace reference
