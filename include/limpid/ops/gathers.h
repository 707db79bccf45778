// Operators that read or write along one dimension, at the places that one index names.
//
// The index of `index_select` and its kin is a list, and names whole slices. That of `gather` and
// `scatter` has the rank of `self`, and names one element at each of its own positions. A 0-dim
// tensor counts as a list of one. Only `index_fill` takes indexes that count from the end.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

struct IndexSelect {
  static constexpr auto schema = "index_select(Tensor self, int dim, Tensor index) -> Tensor | out";
  static constexpr Traits traits = kChecksValues;
  int64_t dim;
  Spec shape(Operands in) const;
};

struct IndexAdd {
  static constexpr auto schema =
      "index_add(Tensor self, int dim, Tensor index, Tensor source, Scalar alpha=1) -> Tensor | "
      "inplace out";
  static constexpr Traits traits = kUpdate | kChecksValues;
  int64_t dim;
  Scalar alpha;
  Spec shape(Operands in) const;
};

struct IndexCopy {
  static constexpr auto schema =
      "index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor | inplace out";
  static constexpr Traits traits = kUpdate | kChecksValues;
  int64_t dim;
  Spec shape(Operands in) const;
};

struct IndexFill {
  static constexpr auto schema =
      "index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor | inplace";
  static constexpr Traits traits = kUpdate | kChecksValues;
  int64_t dim;
  Scalar value;
  Spec shape(Operands in) const;
};

struct Gather {
  static constexpr auto schema = "gather(Tensor self, int dim, Tensor index) -> Tensor | out";
  static constexpr Traits traits = kChecksValues;
  int64_t dim;
  Spec shape(Operands in) const;
};

struct Scatter {
  static constexpr auto schema =
      "scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor | inplace out";
  static constexpr Traits traits = kUpdate | kChecksValues;
  int64_t dim;
  Spec shape(Operands in) const;
};

struct ScatterValue {
  static constexpr auto schema =
      "scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor | inplace out";
  static constexpr Traits traits = kUpdate | kChecksValues;
  int64_t dim;
  Scalar value;
  Spec shape(Operands in) const;
};

struct ScatterAdd {
  static constexpr auto schema =
      "scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor | inplace out";
  static constexpr Traits traits = kUpdate | kChecksValues;
  int64_t dim;
  Spec shape(Operands in) const { return Scatter{dim}.shape(in); }
};

/// `scatter_add` with the "prod", "amax" or "amin" for the sum: what `scatter_reduce` comes to. The
/// source has the sizes of the index.
struct ScatterCombine {
  static constexpr auto schema =
      "scatter_combine(Tensor self, int dim, Tensor index, Tensor src, str reduce) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  int64_t dim;
  std::string reduce;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// Rows of `weight`. The row `padding_idx` is read like any other, but gets no gradient.
struct Embedding {
  static constexpr auto schema =
      "embedding(Tensor weight, Tensor indices, int padding_idx=-1) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  int64_t padding_idx;
  Spec shape(Operands in) const;
};

}  // namespace limpid::ops
