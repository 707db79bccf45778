// Decompositions of the operators that read or write where a tensor of indexes, or a mask, says.
// Every index reaches a primitive that checks it.
#include "ops/indexing/indexing.h"

#include <limpid/ops/gathers.h>
#include "core/check.h"
#include "ops/decompositions/rules.h"
#include "ops/value_checks.h"

#include <algorithm>

namespace limpid::decompositions {
namespace {

using namespace ops;

// An index that is too far below zero stays negative, and so is refused.
Tensor from_start(X index, int64_t size) {
  const Tensor wide = index.to(kInt64), moved = wide + size;
  return where(wide < 0, moved, wide);
}

// ---- Along one dimension -----------------------------------------------------------------------

// The part of `x` that has the positions of `index`, and all of the dimension `apart`.
Tensor cropped(X x, X index, int64_t apart = -1) {
  Tensor part = with_a_dim(x);
  for (int64_t d = 0; d < index.dim(); ++d) {
    if (d != apart) part = sliced(part, d, 0, index.size(d));
  }
  return part;
}

Tensor gathered(const Gather& op, Operands in, Out) {
  const Tensor index = with_a_dim(in[1].to(kInt64));
  const int64_t dim = wrap_dim(op.dim, index.dim());
  return cropped(in[0], index, dim).gather(dim, index);
}

// The primitives take an index that is as large as `self`, but for the one dimension.
Tensor scatter_within(X self, int64_t dim, X index, X source, bool adds) {
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (d == dim || index.size(d) == self.size(d)) continue;
    const Tensor part = scatter_within(sliced(self, d, 0, index.size(d)), dim, index, source, adds);
    return slice_scatter(self, part, d, 0, index.size(d));
  }
  if (!adds) return self.scatter(dim, index, source);
  const Tensor totals = widened(self);
  return totals.scatter_add(dim, index, widened(source)).to(self.dtype());
}

Tensor scattered(int64_t dim, X self, X index, X source, bool adds) {
  if (index.numel() == 0) return self;
  const Tensor places = with_a_dim(index.to(kInt64)), part = cropped(source, places);
  return scatter_within(with_a_dim(self), wrap_dim(dim, self.dim()), places, part, adds);
}

Tensor put_slices(int64_t dim, X self, X list, X source, bool adds) {
  if (list.numel() == 0) return self;
  const Tensor base = with_a_dim(self);
  dim = wrap_dim(dim, base.dim());
  Dims sizes = base.sizes();
  sizes[dim] = list.numel();
  const Tensor index = expanded(along(list.to(kInt64), dim, base.dim()), sizes);
  const Tensor values = expanded(source, sizes);
  return adds ? base.scatter_add(dim, index, values) : base.scatter(dim, index, values);
}

// ---- With a list of indices --------------------------------------------------------------------

// The row-major positions of the first `room` true elements. The rest of the list is 0.
Tensor true_positions(X mask, int64_t room) {
  const Tensor ranks = mask.cumsum(0) - 1, fits = mask.logical_and(ranks < room);
  const Tensor slots = where(fits, ranks, number(room, kInt64)), places = arange(mask.numel());
  return sliced(zeros(room + 1, kInt64).scatter(0, slots, places), 0, 0, room);
}

// Sees `self` as [outer, slices, inner], and what the indices select as a list of those slices.
//
// How many elements a mask picks is not known, so the list has room for the most that it can. The
// entries that are left over name a spare slice, which is added to `self`.
class Picked {
 public:
  /// `values` are the sizes that have to broadcast to the selection's.
  Picked(X self, Operands indices, const Dims& values)
      : self_(self), indices_(indices), selection_(self.sizes(), indices) {
    if (std::ranges::any_of(indices, is_mask)) count_masks(values);
    const Dims& whole = selection_.whole;
    order_ = whole.slice(0, selection_.before);
    for (int64_t d = 0; d < self.dim(); ++d) {
      if (std::ranges::find(whole, d) == whole.end()) order_.push_back(d);
    }
    order_.append(whole.slice(selection_.before));
    for (int64_t i = 0; i < self.dim(); ++i) {
      const int64_t first = static_cast<int64_t>(selection_.before);
      const int64_t end = first + self.dim() - std::ssize(whole);
      folded_[(i >= first ? 1 : 0) + (i >= end ? 1 : 0)] *= self.size(order_[i]);
    }
  }

  /// `self[indices]`, with zeros in what a mask leaves over.
  Tensor read() const {
    const Tensor base = folded();
    return reshaped(index_select(base, 1, list()), selection_.sizes);
  }

  Tensor write(X values, bool adds) const {
    const Tensor base = folded(), places = list();
    const Tensor source =
        reshaped(expanded(values, selection_.sizes), {folded_[0], places.numel(), folded_[2]});
    const Tensor all =
        adds ? base.index_add(1, places, source) : base.index_copy(1, places, source);
    Dims sizes, back = order_;
    for (int64_t i = 0; i < self_.dim(); ++i) {
      sizes.push_back(self_.size(order_[i]));
      back[order_[i]] = i;
    }
    return permuted(reshaped(sliced(all, 1, 0, folded_[1]), sizes), back);
  }

 private:
  // The masks' counts broadcast, with each other and with the other indices and the values.
  void count_masks(const Dims& values) {
    const std::size_t from_end = selection_.whole.size() - selection_.before + 1;
    const int64_t given = from_end <= values.size() ? values[values.size() - from_end] : 1;
    const bool is_free = selection_.open && given == 1;
    int64_t room = selection_.open ? given : selection_.picks.back();
    count_ = number(selection_.picks.back(), kInt64);
    for (X index : indices_) {
      if (!is_mask(index)) continue;
      counts_.push_back(index.to(kBool).sum());
      if (selection_.open) count_ = where(count_ == 1, counts_.back(), count_);
      if (is_free) room = std::max(room, index.numel());
    }
    Tensor fits = is_free ? number(true, kBool) : count_ == room;
    for (X own : counts_) {
      const Tensor is_one = own == 1;
      fits = fits.logical_and(is_one.logical_or(own == count_));
    }
    count_ = assert_all(count_, fits, "the masks and the values cannot be broadcast together");
    selection_ = Selection(self_.sizes(), indices_, Dims::filled(counts_.size(), room));
  }

  Tensor folded() const {
    const Tensor slices = reshaped(permuted(self_, order_), folded_);
    return count_.defined() ? with_spare(slices, 1) : slices;
  }

  Tensor list() const {
    if (product(selection_.picks) == 0) return zeros(0, kInt64);
    const bool is_sole = std::ranges::count_if(indices_, &Tensor::defined) == 1;
    const int64_t room = count_.defined() ? selection_.picks.back() : 0;
    Tensor all;
    int64_t dim = 0;
    const Tensor* own_count = counts_.data();
    for (X index : indices_) {
      const int64_t first = std::exchange(dim, dim + dimensions_taken(index));
      if (!index.defined()) continue;
      const int64_t size = is_mask(index) ? index.numel() : self_.size(first);
      Tensor own;
      if (is_mask(index)) {
        const Tensor places = true_positions(flat(index.to(kBool)), room);
        const Tensor repeats = *own_count++ == 1;
        own = where(repeats, sliced(places, 0, 0, 1), places);
      } else {
        own = from_start(index, size);
        if (count_.defined()) own = own * (count_ > 0);
        // Alone it is checked where it is used. In a sum, it could pass for another's.
        if (!is_sole) own = reshaped(index_select(arange(size), 0, flat(own)), own.sizes());
      }
      all = all.defined() ? all * size + own : own;
    }
    if (!count_.defined()) return flat(all);
    const Tensor is_used = arange(room) < count_;
    return flat(where(is_used, all, number(folded_[1], kInt64)));
  }

  X self_;
  Operands indices_;
  Selection selection_;
  Dims order_, folded_{1, 1, 1};
  /// How many elements each mask picks, and all together. Undefined without a mask.
  Results counts_;
  Tensor count_;
};

Tensor put_values(const IndexPut& op, Operands in, Out out) {
  const Operands indices = in.subspan(1, in.size() - 2);
  const Tensor values = in.back().to(out.dtype);
  const auto first = std::ranges::find_if(indices, &Tensor::defined);
  if (op.accumulate || values.numel() != 1 || !is_mask(*first) ||
      std::ranges::count_if(indices, &Tensor::defined) > 1) {
    return Picked(in[0], indices, values.sizes()).write(values, op.accumulate);
  }
  Dims sizes = first->sizes();
  sizes.resize(out.rank() - (first - indices.begin()), 1);
  const Tensor mask = reshaped(first->to(kBool), sizes);
  return where(mask, reshaped(values, {}), in[0]);
}

Tensor sum_values(const IndexSum& op, Operands in, Out out) {
  if (in[0].numel() == 0) return zeros(out.sizes, out.dtype);
  const Tensor all = Picked(in[0], in.subspan(1), op.size).read();
  const int64_t added = all.dim() - out.rank();
  Dims dims;
  for (int64_t d = 0; d < all.dim(); ++d) {
    if (d < added || out.sizes[d - added] != all.size(d)) dims.push_back(d);
  }
  return summed(all, dims);
}

}  // namespace

void install_indexing() {
  define<IndexSelect>([](const IndexSelect& op, Operands in, Out out) {
    const Tensor self = with_a_dim(in[0]);
    return index_select(self, wrap_dim(op.dim, out.rank()), flat(in[1].to(kInt64)));
  });
  define<Embedding>([](auto&, Operands in, Out) { return index_select(in[0], 0, flat(in[1])); });
  define<IndexAdd>([](const IndexAdd& op, Operands in, Out) {
    return put_slices(op.dim, in[0], in[1], scaled(in[2], op.alpha), true);
  });
  define<IndexCopy>([](const IndexCopy& op, Operands in, Out) {
    return put_slices(op.dim, in[0], in[1], in[2], false);
  });
  define<IndexFill>([](const IndexFill& op, Operands in, Out out) {
    const Tensor list = from_start(in[1], out.rank() > 0 ? in[0].size(op.dim) : 1);
    return put_slices(op.dim, in[0], list, number(op.value, out.dtype), false);
  });
  define<Gather>(gathered);
  define<Scatter, ScatterAdd>([]<class Op>(const Op& op, Operands in, Out) {
    return scattered(op.dim, in[0], in[1], in[2], std::is_same_v<Op, ScatterAdd>);
  });
  define<ScatterValue>([](const ScatterValue& op, Operands in, Out out) {
    return scattered(op.dim, in[0], in[1], full(in[1].sizes(), op.value, out.dtype), false);
  });
  define<Index>([](auto&, Operands in, Out) { return Picked(in[0], in.subspan(1), {}).read(); });
  define<IndexPut>(put_values);
  define<IndexSum>(sum_values);
}

}  // namespace limpid::decompositions
