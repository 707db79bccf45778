// The views. Each has a rule that turns its operand's geometry into its own, and an inverse: the
// operator that carries a changed view back to a base of the given sizes. That is another view
// where the view shows every element, and otherwise a scatter (scatters.h). An inverse only moves
// bits, and is asked for only where the view shows no element twice.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::ops {

struct Alias {
  static constexpr auto schema = "alias(Tensor self) -> Tensor | copy";
  void view(Spec&) const {}
  Alias inverse(const Spec&) const { return {}; }
};

struct Detach {
  static constexpr auto schema = "detach(Tensor self) -> Tensor | copy";
  static constexpr Traits traits = kDetaches;
  void view(Spec&) const {}
  Alias inverse(const Spec&) const { return {}; }
};

struct View {
  static constexpr auto schema = "view(Tensor self, int[] size) -> Tensor | copy";
  static constexpr Traits traits = kReshapes;
  Dims size;
  void view(Spec& spec) const;
  bool fits(const Spec& spec) const;
  View inverse(const Spec& base) const { return {base.sizes}; }
};

struct ViewDType {
  static constexpr auto schema = "view.dtype(Tensor self, dtype dtype) -> Tensor | copy";
  static constexpr Traits traits = kDetaches;
  DType dtype;
  void view(Spec& spec) const;
  bool fits(const Spec& spec) const;
  ViewDType inverse(const Spec& base) const { return {base.dtype}; }
};

struct T {
  static constexpr auto schema = "t(Tensor self) -> Tensor | copy inplace";
  void view(Spec& spec) const;
  T inverse(const Spec&) const { return {}; }
};

struct Transpose {
  static constexpr auto schema =
      "transpose.int(Tensor self, int dim0, int dim1) -> Tensor | copy inplace";
  static constexpr auto in_place_name = "transpose_";
  int64_t dim0, dim1;
  void view(Spec& spec) const;
  Transpose inverse(const Spec&) const { return *this; }
};

struct Permute {
  static constexpr auto schema = "permute(Tensor self, int[] dims) -> Tensor | copy";
  Dims dims;
  void view(Spec& spec) const;
  Permute inverse(const Spec& base) const;
};

struct Select {
  static constexpr auto schema = "select.int(Tensor self, int dim, int index) -> Tensor | copy";
  int64_t dim, index;
  void view(Spec& spec) const;
  BoundOp inverse(const Spec& base) const;
};

struct Slice {
  static constexpr auto schema =
      "slice.Tensor(Tensor self, int dim=0, int? start=None, int? end=None, int step=1) -> Tensor "
      "| copy";
  int64_t dim;
  std::optional<int64_t> start, end;
  int64_t step;
  void view(Spec& spec) const;
  BoundOp inverse(const Spec& base) const;
};

struct Expand {
  static constexpr auto schema = "expand(Tensor self, int[] size) -> Tensor | copy";
  static constexpr Traits traits = kRepeats;
  Dims size;
  void view(Spec& spec) const;
  View inverse(const Spec& base) const { return {base.sizes}; }
};

struct Squeeze {
  static constexpr auto schema = "squeeze(Tensor self) -> Tensor | copy inplace";
  void view(Spec& spec) const;
  View inverse(const Spec& base) const { return {base.sizes}; }
};

struct SqueezeDim {
  static constexpr auto schema = "squeeze.dim(Tensor self, int dim) -> Tensor | copy inplace";
  int64_t dim;
  void view(Spec& spec) const;
  View inverse(const Spec& base) const { return {base.sizes}; }
};

struct Unsqueeze {
  static constexpr auto schema = "unsqueeze(Tensor self, int dim) -> Tensor | copy inplace";
  int64_t dim;
  void view(Spec& spec) const;
  SqueezeDim inverse(const Spec&) const { return {dim}; }
};

struct Diagonal {
  static constexpr auto schema =
      "diagonal(Tensor self, int offset=0, int dim1=0, int dim2=1) -> Tensor | copy";
  int64_t offset, dim1, dim2;
  void view(Spec& spec) const;
  BoundOp inverse(const Spec& base) const;
};

struct Unfold {
  static constexpr auto schema =
      "unfold(Tensor self, int dimension, int size, int step) -> Tensor | copy";
  static constexpr Traits traits = kRepeats;
  int64_t dimension, size, step;
  void view(Spec& spec) const;
  BoundOp inverse(const Spec& base) const;
};

/// What `as_strided` becomes beneath Functionalize. It counts in the elements of its 1-D operand,
/// so its values do not depend on that operand's layout.
struct Window {
  static constexpr auto schema =
      "window(Tensor flat, int[] size, int[] stride, int offset) -> Tensor | copy";
  static constexpr Traits traits = kRepeats;
  Dims size, stride;
  int64_t offset;
  void view(Spec& spec) const;
  BoundOp inverse(const Spec& base) const;
};

struct AsStrided {
  static constexpr auto schema =
      "as_strided(Tensor self, int[] size, int[] stride, int? storage_offset=None) -> Tensor | "
      "copy inplace";
  static constexpr Traits traits = kAddressesStorage | kRepeats;
  Dims size, stride;
  std::optional<int64_t> storage_offset;
  void view(Spec& spec) const;
};

struct Resize {
  static constexpr auto schema = "resize_(Tensor! self, int[] size) -> Tensor!";
  static constexpr Traits traits = kAddressesStorage | kGrows;
  Dims size;
  void view(Spec& spec) const;
};

/// A view is taken of a call's last operand, so this makes `self` an alias of `source`.
struct Set {
  static constexpr auto schema = "set_.source_Tensor(Tensor! self, Tensor source) -> Tensor!";
  void view(Spec&) const {}
};

/// Calls the copy form of a view.
template <class Op>
Tensor call_copy(const Op& view, const Tensor& source) {
  return detail::dispatch_one(operator_of<Op>(), &view, detail::Borrowed(source), Form::Fresh);
}

}  // namespace limpid::ops
