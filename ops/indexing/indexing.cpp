#include "ops/indexing/indexing.h"

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/declare.h"
#include "ops/composite.h"

#include <algorithm>

namespace limpid {

using namespace ops;

namespace {

using OperandList = detail::SmallVector<Tensor, 8>;

void check_index(const Tensor& index, const Dims& self, std::size_t dim) {
  require(index.dtype() == kInt64 || index.dtype() == kInt32 || is_mask(index),
          "expected indices of int64, int32 or bool, got {}", index.dtype());
  if (!is_mask(index)) return;
  require(index.dim() > 0, "expected a mask with at least one dimension; unsqueeze it");
  require(index.sizes() == self.slice(dim, index.dim()),
          "a mask of sizes {} does not match sizes {} at dimension {}", index.sizes(), self, dim);
}

// As in PyTorch, one value under one mask is a fill, which takes a number of any dtype.
bool is_masked_fill(Operands indices, const Tensor& values) {
  return values.numel() == 1 && std::ranges::count_if(indices, &Tensor::defined) == 1 &&
         std::ranges::any_of(indices, is_mask);
}

}  // namespace

Selection::Selection(const Dims& self, Operands indices, const Dims& counts) {
  std::size_t covered = 0;
  for (const Tensor& index : indices) covered += dimensions_taken(index);
  require(covered <= self.size(), "expected indexes for at most {} dimensions, got {}", self.size(),
          covered);
  std::size_t dim = 0, defined = 0, masks = 0;
  for (const Tensor& index : indices) {
    if (!index.defined()) {
      whole.push_back(dim++);
      continue;
    }
    check_index(index, self, dim);
    if (defined == 0) before = whole.size();
    if (before != whole.size()) before = 0;
    const Dims own = !is_mask(index) ? index.sizes() : counts.empty() ? Dims{1} : counts[masks];
    picks = defined++ == 0 ? own : broadcast_sizes(picks, own);
    masks += is_mask(index);
    dim += dimensions_taken(index);
  }
  require(defined > 0, "expected at least one index");
  while (dim < self.size()) whole.push_back(dim++);
  for (std::size_t i = 0; i < before; ++i) sizes.push_back(self[whole[i]]);
  sizes.append(picks);
  for (std::size_t i = before; i < whole.size(); ++i) sizes.push_back(self[whole[i]]);
  open = masks > 0 && counts.empty() && picks.back() == 1;
}

void Selection::require_fits(const Dims& values) const {
  Dims wanted = sizes;
  const std::size_t from_end = whole.size() - before + 1;
  if (open && from_end <= values.size()) {
    wanted[sizes.size() - from_end] = values[values.size() - from_end];
  }
  require(broadcasts_to(values, wanted),
          "cannot broadcast values of sizes {} to the indexed sizes {}", values, wanted);
}

Spec Index::shape(Operands in) const {
  require(std::ranges::none_of(in.subspan(1), is_mask),
          "expected indices of int64 or int32, got a mask; use index.Tensor");
  return {Selection(in[0].sizes(), in.subspan(1)).sizes, in[0].dtype()};
}

Spec IndexPut::shape(Operands in) const {
  const Tensor &self = in[0], &values = in.back();
  const Operands indices = in.subspan(1, in.size() - 2);
  Selection(self.sizes(), indices).require_fits(values.sizes());
  require(values.dtype() == self.dtype() || (!accumulate && is_masked_fill(indices, values)),
          "expected values of {}, got {}; convert them with to", self.dtype(), values.dtype());
  return {self.sizes(), self.dtype()};
}

Spec IndexSum::shape(Operands in) const {
  Selection(in[0].sizes(), in.subspan(1)).require_fits(size);
  return {size, in[0].dtype()};
}

Tensor ops::take(const Tensor& self, Operands indices) {
  OperandList operands{self};
  // The operator does not see the masks, so they are checked here.
  if (std::ranges::any_of(indices, is_mask)) static_cast<void>(Selection(self.sizes(), indices));
  for (const Tensor& index : indices) {
    if (is_mask(index)) {
      operands.append(nonzero(index).unbind(1));
    } else {
      operands.push_back(index);
    }
  }
  return call_all(Index{}, operands)[0];
}

Tensor ops::put(Form form, const Tensor& self, Operands indices, const Tensor& values,
                bool accumulate) {
  OperandList operands;
  operands.push_back(self);
  operands.append(indices);
  operands.push_back(values);
  const IndexPut attributes{accumulate};
  return detail::dispatch_one(operator_of<IndexPut>(), &attributes, operands, form);
}

Tensor ops::take_sum(const Tensor& self, Operands indices, const Dims& size) {
  OperandList operands{self};
  operands.append(indices);
  return call_all(IndexSum{size}, operands)[0];
}

Tensor index(const Tensor& self, const std::vector<Tensor>& indices) {
  return with_op_name("index", [&] { return take(self, indices); });
}

Tensor index_put(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& values,
                 bool accumulate) {
  return put(Form::Fresh, self, indices, values, accumulate);
}

const Tensor& index_put_(const Tensor& self, const std::vector<Tensor>& indices,
                         const Tensor& values, bool accumulate) {
  put(Form::InPlace, self, indices, values, accumulate);
  return self;
}

Tensor nonzero(const Tensor& self) { return call(Nonzero{}, self); }

Tensor masked_select(const Tensor& self, const Tensor& mask) {
  return with_op_name("masked_select", [&] {
    require(mask.dtype() == kBool, "expected a mask of bool, got {}", mask.dtype());
    const Dims sizes = broadcast_sizes(broadcast_sizes(self.sizes(), mask.sizes()), 1);
    const auto flat = [&](const Tensor& tensor) {
      return (tensor.sizes() == sizes ? tensor : tensor.expand(sizes)).flatten();
    };
    return index(flat(self), {flat(mask)});
  });
}

Tensor Tensor::nonzero() const { return limpid::nonzero(*this); }
Tensor Tensor::masked_select(const Tensor& mask) const {
  return limpid::masked_select(*this, mask);
}

void declare_indexing() {
  declare<Index, IndexPut, IndexSum, Nonzero>();
  declare_composite("index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", limpid::index);
  declare_composite("masked_select(Tensor self, Tensor mask) -> Tensor", masked_select);
}

}  // namespace limpid
