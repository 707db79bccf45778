#include "ops/indexing/gathers.h"

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/function_forms.h"

namespace limpid {

using namespace ops;

namespace {

Spec like(const Tensor& self) { return {self.sizes(), self.dtype()}; }

void require_integers(const Tensor& index) {
  require(index.dtype() == kInt64 || index.dtype() == kInt32,
          "expected an index of int64 or int32, got {}", index.dtype());
}

void require_same_dtype(const Tensor& self, const Tensor& source) {
  require(source.dtype() == self.dtype(), "expected a source of {}, got {}; convert it with to",
          self.dtype(), source.dtype());
}

// The sizes of the slices that a list names, side by side.
Dims slices(const Tensor& self, int64_t dim, const Tensor& index) {
  require_integers(index);
  require(index.dim() <= 1, "expected an index with at most one dimension, got sizes {}",
          index.sizes());
  Dims sizes = at_least_1d(self.sizes());
  sizes[wrap_dim(dim, self.dim())] = index.numel();
  return sizes;
}

Spec write_slices(int64_t dim, Operands in) {
  const Dims wanted = slices(in[0], dim, in[1]);
  require(at_least_1d(in[2].sizes()) == wanted, "expected a source of sizes {}, got {}", wanted,
          in[2].sizes());
  require_same_dtype(in[0], in[2]);
  return like(in[0]);
}

// Whether each position of `index` is one of `tensor` too, but for the dimension `apart`.
bool lies_within(const Tensor& index, const Tensor& tensor, int64_t apart = -1) {
  const Dims inner = at_least_1d(index.sizes()), outer = at_least_1d(tensor.sizes());
  bool within = inner.size() == outer.size();
  for (int64_t d = 0; within && d < std::ssize(inner); ++d) {
    within = d == apart || inner[d] <= outer[d];
  }
  return within;
}

// As in PyTorch, an empty index fits anything.
void check_elements(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  if (index.numel() == 0) return;
  require_integers(index);
  require(lies_within(index, self, dim),
          "expected an index with as many dimensions as sizes {}, and no larger but for dimension "
          "{}, got sizes {}",
          self.sizes(), dim, index.sizes());
}

}  // namespace

Spec IndexSelect::shape(Operands in) const {
  const Dims sizes = slices(in[0], dim, in[1]);
  if (in[0].dim() > 0) return {sizes, in[0].dtype()};
  require(sizes[0] == 1, "expected one index into a 0-dim tensor, got {}", sizes[0]);
  return like(in[0]);
}

Spec IndexAdd::shape(Operands in) const {
  require(in[2].dim() == in[0].dim(), "expected a source with {} dimensions, got sizes {}",
          in[0].dim(), in[2].sizes());
  alpha.require_fits(in[0].dtype());
  return write_slices(dim, in);
}

Spec IndexCopy::shape(Operands in) const {
  require_int64(in[1]);
  return write_slices(dim, in);
}

Spec IndexFill::shape(Operands in) const {
  require_int64(in[1]);
  slices(in[0], dim, in[1]);
  value.require_fits(in[0].dtype());
  return like(in[0]);
}

Spec Gather::shape(Operands in) const {
  check_elements(in[0], dim, in[1]);
  return {in[1].sizes(), in[0].dtype()};
}

Spec Scatter::shape(Operands in) const {
  check_elements(in[0], dim, in[1]);
  require(in[1].numel() == 0 || lies_within(in[1], in[2]),
          "expected a source with the dimensions of the index's sizes {}, and no smaller, got {}",
          in[1].sizes(), in[2].sizes());
  require_same_dtype(in[0], in[2]);
  return like(in[0]);
}

Spec ScatterValue::shape(Operands in) const {
  check_elements(in[0], dim, in[1]);
  value.require_fits(in[0].dtype());
  return like(in[0]);
}

Spec Embedding::shape(Operands in) const {
  require(in[0].dim() == 2, "expected a weight with 2 dimensions, got sizes {}", in[0].sizes());
  require_integers(in[1]);
  Dims sizes = in[1].sizes();
  sizes.push_back(in[0].size(1));
  return {sizes, in[0].dtype()};
}

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx) {
  return call(Embedding{padding_idx}, weight, indices);
}

// clang-format off
LIMPID_FRESH(index_select, (int64_t dim, const Tensor& index), (IndexSelect{dim}, self, index))
LIMPID_OUT(index_select, (int64_t dim, const Tensor& index), (IndexSelect{dim}, self, index))
LIMPID_FRESH(gather, (int64_t dim, const Tensor& index), (Gather{dim}, self, index))
LIMPID_OUT(gather, (int64_t dim, const Tensor& index), (Gather{dim}, self, index))
LIMPID_FRESH(index_fill, (int64_t dim, const Tensor& index, const Scalar& value),
             (IndexFill{dim, value}, self, index))
LIMPID_IN_PLACE(index_fill, (int64_t dim, const Tensor& index, const Scalar& value),
                (IndexFill{dim, value}, self, index))
LIMPID_FORMS(index_add, (int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha),
             (IndexAdd{dim, alpha}, self, index, source))
LIMPID_FORMS(index_copy, (int64_t dim, const Tensor& index, const Tensor& source),
             (IndexCopy{dim}, self, index, source))
LIMPID_FORMS(scatter, (int64_t dim, const Tensor& index, const Tensor& src),
             (Scatter{dim}, self, index, src))
LIMPID_FORMS(scatter, (int64_t dim, const Tensor& index, const Scalar& value),
             (ScatterValue{dim, value}, self, index))
LIMPID_FORMS(scatter_add, (int64_t dim, const Tensor& index, const Tensor& src),
             (ScatterAdd{dim}, self, index, src))
// clang-format on

void declare_gathers() {
  declare<IndexSelect, IndexAdd, IndexCopy, IndexFill, Gather, Scatter, ScatterValue, ScatterAdd,
          Embedding>();
}

}  // namespace limpid
