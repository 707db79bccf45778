// Kernels of the operators that index with a list of tensors.
#include "ops/indexing/indexing.h"

#include <limpid/kernels/kernel.h>
#include "core/layouts.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/indexed_loop.h"
#include "kernels/runtime/parallel.h"

namespace limpid::kernels {
namespace {

using namespace ops;
using detail::allocate;
using detail::data;

// The elements of `self` that some indices name. Making one checks them all.
class IndexedElements {
 public:
  IndexedElements(const Tensor& self, Operands indices)
      : self_(self), selection_(self.sizes(), indices, list_masks(indices)) {
    if (std::ranges::find(selection_.picks, 0) != selection_.picks.end()) return;
    int64_t dim = 0;
    const Tensor* listed = listed_.data();
    for (const Tensor& index : indices) {
      if (is_mask(index)) {
        add(*listed++, 1);
      } else if (index.defined()) {
        add(checked_index(index, self.sizes()[dim], dim, Negatives::Wrapped), self.strides()[dim]);
      }
      dim += dimensions_taken(index);
    }
  }

  const Selection& selection() const { return selection_; }

  /// `plain` broadcasts to the selection's sizes.
  void move(Access access, const Tensor& plain) const {
    if (!table_.defined()) return;
    const Dims& sizes = selection_.sizes;
    IndexedLoop loop{.sizes = sizes,
                     .dtype = self_.dtype(),
                     .plain = {data(plain), broadcast_strides(plain.spec(), sizes)},
                     .indexed = {data(self_)},
                     .table = {data(table_)},
                     .step = step_};
    for (std::size_t d = 0, whole = 0; d < sizes.size(); ++d) {
      const bool picks = d >= selection_.before && d < selection_.before + selection_.picks.size();
      loop.indexed.strides.push_back(picks ? 0 : self_.strides()[selection_.whole[whole++]]);
      loop.table.strides.push_back(picks ? table_.strides()[d - selection_.before] : 0);
    }
    loop.run(access);
  }

 private:
  // Lists the offsets that each mask picks, and returns how many they are.
  Dims list_masks(Operands indices) {
    Dims counts;
    int64_t dim = 0;
    for (const Tensor& index : indices) {
      if (is_mask(index)) {
        listed_.push_back(true_offsets(index, self_.strides().slice(dim, index.dim())));
        counts.push_back(listed_.back().numel());
      }
      dim += dimensions_taken(index);
    }
    return counts;
  }

  // A lone index serves as the table. With more, the table is the sum of their offsets.
  void add(const Tensor& index, int64_t step) {
    if (!table_.defined()) {
      table_ = index;
      step_ = step;
      return;
    }
    const Tensor sum = allocate({selection_.picks, kInt64});
    const Layout layouts[]{layout_of(sum), layout_of(table_), layout_of(index)};
    const LoopNest nest(sum.sizes(), layouts, LoopNest::Order::Logical);
    parallel_for(nest.count(), kGrain, [&](int64_t begin, int64_t end) {
      const int64_t so_far_step = step_, own_step = step;
      const int64_t so_far_stride = nest.stride(0, 1) / 8, own_stride = nest.stride(0, 2) / 8;
      nest.for_each_run(begin, end, [=, this](const int64_t* at, int64_t count) {
        int64_t* sums = data<int64_t>(sum) + at[0] / 8;
        const int64_t *so_far = data<int64_t>(table_) + at[1] / 8,
                      *own = data<int64_t>(index) + at[2] / 8;
        for (int64_t i = 0; i < count; ++i) {
          sums[i] = so_far[i * so_far_stride] * so_far_step + own[i * own_stride] * own_step;
        }
      });
    });
    table_ = sum;
    step_ = 1;
  }

  const Tensor& self_;
  Results listed_;
  Selection selection_;
  Tensor table_;  // Has the sizes of the picks. Undefined if there are none.
  int64_t step_ = 0;
};

void index_put(const IndexPut& op, Operands in, Operands out) {
  const Tensor& values = in.back();
  const IndexedElements elements(out[0], in.subspan(1, in.size() - 2));
  elements.selection().require_fits(values.sizes());
  elements.move(op.accumulate ? Access::Add : Access::Write,
                values.dtype() == out[0].dtype() ? values : duplicate(values, out[0].dtype()));
}

void index_sum(const IndexSum& op, Operands in, Operands out) {
  const IndexedElements elements(in[0], in.subspan(1));
  elements.selection().require_fits(op.size);
  const Dims& sizes = elements.selection().sizes;
  if (sizes == op.size) return elements.move(Access::Read, out[0]);
  const Tensor all = allocate({sizes, in[0].dtype()});
  elements.move(Access::Read, all);
  Dims summed;
  for (std::size_t d = 0, added = sizes.size() - op.size.size(); d < sizes.size(); ++d) {
    if (d < added || op.size[d - added] != sizes[d]) summed.push_back(d);
  }
  copy(out[0], all.sum(summed, true).view(op.size));
}

void nonzero(const Nonzero&, Operands in, Operands out) {
  const Dims& sizes = in[0].sizes();
  const Tensor positions =
      true_offsets(is_mask(in[0]) ? in[0] : in[0].ne(0), Spec(sizes, kBool).strides);
  const int64_t rank = in[0].dim();
  out[0].resize_({positions.numel(), rank});
  if (rank == 0) return;
  if (rank == 1) return copy(out[0], positions.view({positions.numel(), 1}));
  parallel_for(positions.numel(), grain_for(rank), [&](int64_t begin, int64_t end) {
    // The row's place is worked out again only on leaving the row.
    const int64_t width = sizes.back(), *flat = data<int64_t>(positions);
    int64_t row_start = -width, *place = data<int64_t>(out[0]) + begin * rank;
    for (int64_t i = begin; i < end; ++i, place += rank) {
      if (flat[i] - row_start < width) {
        for (int64_t d = 0; d < rank - 1; ++d) place[d] = place[d - rank];
      } else {
        int64_t row = flat[i] / width;
        row_start = row * width;
        for (int64_t d = rank - 1; d-- > 0; row /= sizes[d]) place[d] = row % sizes[d];
      }
      place[rank - 1] = flat[i] - row_start;
    }
  });
}

}  // namespace

void install_indexing() {
  set_kernel<Index>([](const Index&, Operands in, Operands out) {
    IndexedElements(in[0], in.subspan(1)).move(Access::Read, out[0]);
  });
  set_kernel<IndexPut>(index_put);
  set_kernel<IndexSum>(index_sum);
  set_kernel<Nonzero>(nonzero);
}

}  // namespace limpid::kernels
