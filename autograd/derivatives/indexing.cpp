// Derivatives of the indexing operators. A read's backward accumulates into zeros, and a write's
// backward is a read. As in PyTorch, every value that is written to a position gets that position's
// gradient, even one that a duplicate index overwrote. Only forward mode leaves those out.
#include "ops/indexing/indexing.h"

#include <limpid/autograd/derivative.h>
#include <limpid/ops/functions.h>
#include "autograd/node.h"
#include "core/check.h"
#include "ops/indexing/gathers.h"
#include "ops/precision.h"

#include <algorithm>

namespace limpid::autograd {
namespace {

using namespace ops;

// The operands after the first and before `end`.
std::vector<Tensor> indices(const SavedCall& b, std::size_t end) {
  std::vector<Tensor> list;
  for (std::size_t i = 1; i < end; ++i) list.push_back(b.in(i));
  return list;
}

template <class Op>
Slots saves_indices(const Op&, Slots) {
  return in_list();
}

// The gradient of a read. An index may repeat any number of times, so `add(sums, grad)` works in
// float32 at least. The engine rounds the sums to the operand's dtype.
template <class Add>
Tensor summed_into_zeros(const SavedCall& b, const Add& add) {
  const Tensor grad = precise(b.grad());
  return add(zeros(b.sizes(0), grad.options()), grad);
}

template <class Op>
void add_at_indices(const Backward<Op>& b, Gradients& gradients) {
  gradients[0] = summed_into_zeros(b, [&](const Tensor& sums, const Tensor& grad) {
    return index_put_(sums, indices(b, b.operand_count()), grad, true);
  });
}

Tensor index_select_gradient(const Backward<IndexSelect>& b) {
  return summed_into_zeros(b, [&](const Tensor& sums, const Tensor& grad) {
    return sums.index_add_(b.op.dim, b.in(1), grad);
  });
}

Tensor gather_gradient(const Backward<Gather>& b) {
  return summed_into_zeros(b, [&](const Tensor& sums, const Tensor& grad) {
    return sums.scatter_add_(b.op.dim, b.in(1), grad);
  });
}

// The gradient of the values that a write takes, which is `read` of the result's.
template <class Read, class Write>
Tensor of_written(const SavedCall& b, const Read& read, const Write& write) {
  const Tensor gradient = read(b.grad());
  if (!needs_linear_gradients || gradient.numel() <= 1) return gradient;
  const Tensor ids = arange(gradient.numel(), gradient.device()).view(gradient.sizes());
  return where(read(write(ids.new_full(b.sizes(0), -1), ids)) == ids, gradient, 0);
}

void index_put_gradients(const Backward<IndexPut>& b, Gradients& gradients) {
  const std::size_t values = b.operand_count() - 1;
  const Tensor grad = b.grad();
  if (b.wants(0)) {
    gradients[0] = b.op.accumulate
                       ? grad
                       : index_put(grad, indices(b, values), scalar_tensor(0, grad.options()));
  }
  if (!b.wants(values)) return;
  const std::vector<Tensor> list = indices(b, values);
  const auto read = [&](const Tensor& all) { return take(all, list); };
  const auto write = [&](const Tensor& all, const Tensor& ids) {
    return index_put(all, list, ids);
  };
  gradients[values] = std::ranges::any_of(list, is_mask) ? take_sum(grad, list, b.sizes(values))
                      : b.op.accumulate                  ? read(grad)
                                                         : of_written(b, read, write);
}

// A 0-dim operand is treated as a one-element list, so its gradient may need reshaping.
Tensor fitted(const Tensor& gradient, const Dims& sizes) {
  return gradient.sizes() == sizes ? gradient : gradient.reshape(sizes);
}

template <class Op>
Tensor written_slices(const Backward<Op>& b) {
  const auto as_list = [&](const Tensor& all) { return fitted(all, at_least_1d(b.sizes(0))); };
  const auto read = [&](const Tensor& all) { return as_list(all).index_select(b.op.dim, b.in(1)); };
  const auto write = [&](const Tensor& all, const Tensor& ids) {
    return as_list(all).index_copy(b.op.dim, b.in(1), ids);
  };
  return fitted(std::is_same_v<Op, IndexCopy> ? of_written(b, read, write) : read(b.grad()),
                b.sizes(2));
}

// The source may be larger than the index, and then the rest of it is not read.
template <class Op>
Tensor written_elements(const Backward<Op>& b) {
  if (product(b.sizes(1)) == 0) return b.zeros(2);
  const Dims read = at_least_1d(b.sizes(1)), all = at_least_1d(b.sizes(2));
  const auto pick = [&](const Tensor& from) { return from.gather(b.op.dim, b.in(1)); };
  const auto write = [&](const Tensor& to, const Tensor& ids) {
    return to.scatter(b.op.dim, b.in(1), ids);
  };
  const Tensor gradient = std::is_same_v<Op, Scatter> ? of_written(b, pick, write) : pick(b.grad());
  if (read == all) return fitted(gradient, b.sizes(2));
  Dims pad;
  for (std::size_t d = all.size(); d-- > 0;) pad.append(Dims{0, all[d] - read[d]});
  return constant_pad_nd(fitted(gradient, read), pad);
}

Tensor embedding_weight(const Backward<Embedding>& b) {
  const Tensor rows = b.in(1).flatten();
  const Tensor gradient = summed_into_zeros(b, [&](const Tensor& sums, const Tensor& grad) {
    return sums.index_add_(0, rows, fitted(grad, {rows.numel(), b.sizes(0)[1]}));
  });
  const int64_t padding = b.op.padding_idx;
  if (padding >= 0 && padding < gradient.size(0)) gradient[padding].zero_();
  return gradient;
}

}  // namespace

void install_indexing() {
  derive<Index>(saves_indices<Index>, add_at_indices<Index>);
  derive<IndexSum>(saves_indices<IndexSum>, add_at_indices<IndexSum>);
  derive<IndexPut>(
      [](const IndexPut& op, Slots wanted) {
        return in_list().when(!op.accumulate || wanted.has(in_from(1)));
      },
      index_put_gradients);

  const auto untouched = [](auto& b) { return b.grad(); };
  const auto but_slices = [](auto& b) { return b.grad().index_fill(b.op.dim, b.in(1), 0); };
  const auto but_elements = [](auto& b) { return b.grad().scatter(b.op.dim, b.in(1), 0); };
  const auto added_slices = [](const Backward<IndexAdd>& b) {
    return b.op.alpha.to<double>() == 1 ? written_slices(b) : written_slices(b) * b.op.alpha;
  };
  derive<IndexSelect>({{in(1), index_select_gradient}});
  derive<IndexAdd>({{{}, untouched}, {}, {in(1), added_slices}});
  derive<IndexCopy>({{in(1), but_slices}, {}, {in(1), written_slices<IndexCopy>}});
  derive<IndexFill>({{in(1), but_slices}});
  derive<Gather>({{in(1), gather_gradient}});
  derive<Scatter>({{in(1), but_elements}, {}, {in(1), written_elements<Scatter>}});
  derive<ScatterValue>({{in(1), but_elements}});
  derive<ScatterAdd>({{{}, untouched}, {}, {in(1), written_elements<ScatterAdd>}});
  derive<Embedding>({{in(1), embedding_weight}});
}

}  // namespace limpid::autograd
