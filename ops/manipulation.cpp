#include <limpid/ops/manipulation.h>

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/function_forms.h"

#include <algorithm>
#include <bitset>

namespace limpid {

using namespace ops;

namespace {

// The operands of the `cat` that `stack` comes to.
std::vector<Tensor> unsqueezed(const std::vector<Tensor>& tensors, int64_t dim) {
  std::vector<Tensor> slices;
  slices.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    require(tensor.sizes() == tensors[0].sizes(),
            "expected tensors of the same sizes, got {} and, at position {}, {}",
            tensors[0].sizes(), slices.size(), tensor.sizes());
    slices.push_back(tensor.unsqueeze(dim));
  }
  return slices;
}

Tensor roll_along(const Tensor& self, int64_t shift, int64_t dim) {
  require(self.dim() > 0, "expected no dimension for a 0-dim tensor, got {}", dim);
  const int64_t size = std::max<int64_t>(self.size(dim), 1), cut = (size - shift % size) % size;
  return cat({self.slice(dim, cut), self.slice(dim, 0, cut)}, dim);
}

}  // namespace

Spec Cat::shape(Operands in) const {
  require(!in.empty(), "expected at least one tensor");
  DType dtype = in[0].dtype();
  const Dims* first = nullptr;
  int64_t along = 0, total = 0;
  for (const Tensor& tensor : in) {
    const Dims& sizes = tensor.sizes();
    require(!sizes.empty(), "cannot join the 0-dim tensor at position {}; use stack",
            &tensor - in.data());
    dtype = promote_types(dtype, tensor.dtype());
    if (skips(sizes)) continue;
    if (first == nullptr) {
      first = &sizes;
      along = wrap_dim(dim, tensor.dim());
    }
    bool fits = sizes.size() == first->size();
    for (int64_t d = 0; fits && d < tensor.dim(); ++d) fits = d == along || sizes[d] == (*first)[d];
    require(fits, "expected sizes that differ only in dimension {}, got {} and, at position {}, {}",
            along, *first, &tensor - in.data(), sizes);
    total = checked_sum(total, sizes[along]);
  }
  Dims sizes = first != nullptr ? *first : Dims{0};
  sizes[along] = total;
  return {sizes, dtype};
}

Spec Repeat::shape(Operands in) const {
  const Dims& own = in[0].sizes();
  require(repeats.size() >= own.size(), "expected a count for each dimension of sizes {}, got {}",
          own, repeats);
  require(std::ranges::none_of(repeats, [](int64_t count) { return count < 0; }),
          "expected counts that are not negative, got {}", repeats);
  Dims sizes = repeats;
  for (std::size_t d = 0, added = sizes.size() - own.size(); d < own.size(); ++d) {
    sizes[added + d] = checked_product(sizes[added + d], own[d]);
  }
  return {sizes, in[0].dtype()};
}

Spec Flip::shape(Operands in) const {
  std::bitset<kMaxRank> seen;
  for (const int64_t dim : dims) seen.set(wrap_dim(dim, in[0].dim()));
  require(seen.count() == dims.size(), "expected each dimension at most once, got {}", dims);
  return {in[0].sizes(), in[0].dtype()};
}

Spec Tril::shape(Operands in) const {
  require(in[0].dim() >= 2, "expected at least 2 dimensions, got sizes {}", in[0].sizes());
  return {in[0].sizes(), in[0].dtype()};
}

Spec ConstantPad::shape(Operands in) const {
  Dims sizes = in[0].sizes();
  require(pad.size() % 2 == 0 && pad.size() <= 2 * sizes.size(),
          "expected a pair of amounts for each of at most {} dimensions, got {}", sizes.size(),
          pad);
  for (std::size_t i = 0; i < pad.size(); i += 2) {
    int64_t& size = sizes[sizes.size() - 1 - i / 2];
    const int64_t cropped =
        checked_sum(std::min<int64_t>(pad[i], 0), std::min<int64_t>(pad[i + 1], 0));
    require(size + cropped >= 0, "cannot crop sizes {} by {}", in[0].sizes(), pad);
    size = checked_sum(checked_sum(size, pad[i]), pad[i + 1]);
  }
  value.require_fits(in[0].dtype());
  return {sizes, in[0].dtype()};
}

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  return call_all(Cat{dim}, tensors)[0];
}
const Tensor& cat_out(const Tensor& out, const std::vector<Tensor>& tensors, int64_t dim) {
  const Cat attributes{dim};
  detail::dispatch_one(operator_of<Cat>(), &attributes, tensors, Form::Out, &out);
  return out;
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  return with_op_name("stack", [&] { return cat(unsqueezed(tensors, dim), dim); });
}
const Tensor& stack_out(const Tensor& out, const std::vector<Tensor>& tensors, int64_t dim) {
  with_op_name("stack.out", [&] { cat_out(out, unsqueezed(tensors, dim), dim); });
  return out;
}

Tensor roll(const Tensor& self, const Dims& shifts, const Dims& dims) {
  return with_op_name("roll", [&] {
    require(shifts.size() == std::max<std::size_t>(dims.size(), 1),
            "expected a shift for each dimension, or one and no dimension, got {} for {}", shifts,
            dims);
    if (dims.empty()) {
      const Tensor rolled = roll_along(self.flatten(), shifts[0], 0);
      return self.dim() == 1 ? rolled : view_copy(rolled, self.sizes());
    }
    Tensor rolled = self;
    for (std::size_t i = 0; i < dims.size(); ++i) rolled = roll_along(rolled, shifts[i], dims[i]);
    return rolled;
  });
}

Tensor constant_pad_nd(const Tensor& self, const Dims& pad, const Scalar& value) {
  return call(ConstantPad{pad, value}, self);
}

Tensor Tensor::repeat(const Dims& repeats) const { return call(Repeat{repeats}, *this); }

// clang-format off
LIMPID_FRESH(flip, (const Dims& dims), (Flip{dims}, self))
LIMPID_FORMS(tril, (int64_t diagonal), (Tril{diagonal}, self))
LIMPID_FORMS(triu, (int64_t diagonal), (Triu{diagonal}, self))
// clang-format on

void declare_arrangements() {
  declare<Cat, Repeat, Flip, Tril, Triu, ConstantPad>();
  declare_composite("stack(Tensor[] tensors, int dim=0) -> Tensor | out", stack);
  declare_composite("roll(Tensor self, int[] shifts, int[] dims=[]) -> Tensor", roll);
}

}  // namespace limpid
