// Operators that join, repeat, reverse, pad or blank out elements, by their positions alone.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

struct Cat {
  static constexpr auto schema = "cat(Tensor[] tensors, int dim=0) -> Tensor | out";
  static constexpr Traits traits = kCasts;
  int64_t dim;
  Spec shape(Operands in) const;
  /// As in PyTorch, a tensor of sizes [0] joins any others, and counts only for its dtype.
  static bool skips(const Dims& sizes) { return sizes.size() == 1 && sizes[0] == 0; }
};

struct Repeat {
  static constexpr auto schema = "repeat(Tensor self, int[] repeats) -> Tensor";
  Dims repeats;
  Spec shape(Operands in) const;
};

struct Flip {
  static constexpr auto schema = "flip(Tensor self, int[] dims) -> Tensor";
  Dims dims;
  Spec shape(Operands in) const;
};

struct Tril {
  static constexpr auto schema = "tril(Tensor self, int diagonal=0) -> Tensor | inplace out";
  static constexpr Traits traits = kUpdate;
  int64_t diagonal;
  Spec shape(Operands in) const;
};

struct Triu {
  static constexpr auto schema = "triu(Tensor self, int diagonal=0) -> Tensor | inplace out";
  static constexpr Traits traits = kUpdate;
  int64_t diagonal;
  Spec shape(Operands in) const { return Tril{diagonal}.shape(in); }
};

/// `pad` has what goes before and after each dimension, from the last. A negative amount crops.
struct ConstantPad {
  static constexpr auto schema =
      "constant_pad_nd(Tensor self, int[] pad, Scalar value=0) -> Tensor";
  Dims pad;
  Scalar value;
  Spec shape(Operands in) const;
};

}  // namespace limpid::ops
