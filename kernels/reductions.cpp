// Kernels of reductions, scans, softmax and sorting.
#include "dispatch/declare.h"
#include "kernels/loops/lines.h"
#include "kernels/loops/reduce.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace limpid::kernels {
namespace {

using ops::Reduced;

// Calls `body` with the operand as the result's dtype holds it. A conversion that the kernel's own
// reading would make as well is left to that.
template <class Body>
void with_converted(const Tensor& self, const Tensor& result, const Body& body) {
  const DType from = self.dtype(), to = result.dtype();
  if (from == to || (promote_types(from, to) == to && !detail::is_half(to))) return body(self);
  body(duplicate(self, to));
}

// One line for each element of the result.
Lines reduced_lines(const Tensor& self, const Reduced& dims, DType seen_as) {
  Dims kept, taken;
  for (int64_t d = 0; d < self.dim(); ++d) (dims.has(d) ? taken : kept).push_back(d);
  if (taken.empty()) return {self, {1, 1, 1}, seen_as};
  if (taken.back() - taken.front() < std::ssize(taken)) {
    return {self, Split::of(self.sizes(), taken.front(), taken.back() + 1), seen_as};
  }
  Spec moved = self.spec();
  const int64_t first = std::ssize(kept);
  kept.append(taken);
  for (int64_t d = 0; d < self.dim(); ++d) {
    moved.sizes[d] = self.size(kept[d]);
    moved.strides[d] = self.stride(kept[d]);
  }
  return {detail::restride(self, moved), Split::of(moved.sizes, first, self.dim()), seen_as};
}

// Sets each element of the result to `reduce(line, length)`, for lines of T.
template <class T, class Reduce>
void reduce_lines(const Tensor& result, const Tensor& self, const Reduced& dims, int64_t work,
                  const Reduce& reduce) {
  if (result.numel() == 0) return;
  using Result = decltype(reduce(nullptr, 0));
  const Lines lines = reduced_lines(self, dims, dtype_of<T>);
  for_each_line({{result, lines.with_length(1), dtype_of<Result>}, lines}, work,
                [&](void* const* line) {
                  *static_cast<Result*>(line[0]) = reduce(static_cast<T*>(line[1]), lines.length);
                });
}

// Calls `map(out, line, length)` on the lines of T along one dimension.
template <class T, class Map>
void map_lines(const Tensor& result, const Tensor& self, int64_t dim, int64_t work,
               const Map& map) {
  if (result.numel() == 0) return;
  with_converted(self, result, [&](const Tensor& source) {
    const Split split = Split::along(source.sizes(), dim);
    for_each_line({{result, split, dtype_of<T>}, {source, split, dtype_of<T>}}, work,
                  [&](void* const* line) {
                    map(static_cast<T*>(line[0]), static_cast<const T*>(line[1]), split.length);
                  });
  });
}

template <class Op>
void sum(const Op& op, Operands in, Operands out) {
  const Reduced dims(op.dim, in[0].dim());
  const int64_t divisor = std::is_same_v<Op, ops::Mean> ? dims.count(in[0].sizes()) : 1;
  with_converted(in[0], out[0],
                 [&](const Tensor& source) { fold(Fold::Sum, out[0], source, dims, divisor); });
}

template <bool kLargest>
void extreme(const ops::Extreme<kLargest>& op, Operands in, Operands out) {
  fold(kLargest ? Fold::Max : Fold::Min, out[0], in[0], {op.dim, in[0].dim()});
}

template <bool kLargest>
void arg_extreme(const ops::ArgExtreme<kLargest>& op, Operands in, Operands out) {
  with_sum_type(in[0].dtype(), [&]<class T>(T) {
    const auto& loops = table<FoldLoops<T>>();
    reduce_lines<T>(out[0], in[0], {op.dim, in[0].dim()}, 1, [&](const T* line, int64_t length) {
      T best;
      loops[kLargest ? Fold::Max : Fold::Min].rows(&best, 0, line, 0, 1, length);
      return loops.find(line, length, best);
    });
  });
}

void var(const ops::Var& op, Operands in, Operands out) {
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const auto& loops = table<NormLoops<T>>();
    reduce_lines<T>(out[0], in[0], {op.dim, in[0].dim()}, 1, [&](const T* line, int64_t length) {
      Moments moments;
      loops.add_moments(moments, line, length);
      return static_cast<T>(moments.squares / (length > 0 ? op.divisor(length) : 0));
    });
  });
}

void logsumexp(const ops::Logsumexp& op, Operands in, Operands out) {
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    reduce_lines<T>(out[0], in[0], {op.dim, in[0].dim()}, 2, table<SoftmaxLoops<T>>().logsumexp);
  });
}

void cumsum(const ops::Cumsum& op, Operands in, Operands out) {
  with_sum_type(out[0].dtype(), [&]<class T>(T) {
    map_lines<T>(out[0], in[0], op.dim, 4, [](T* sums, const T* line, int64_t length) {
      std::conditional_t<std::is_integral_v<T>, std::uint64_t, double> total = 0;
      for (int64_t i = 0; i < length; ++i) sums[i] = static_cast<T>(total += line[i]);
    });
  });
}

template <bool kLog>
void softmax(const ops::SoftmaxOf<kLog>& op, Operands in, Operands out) {
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    map_lines<T>(out[0], in[0], op.dim, 2, table<SoftmaxLoops<T>>().forward[kLog]);
  });
}

template <bool kLog>
void softmax_backward(const ops::SoftmaxBackwardOf<kLog>& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Split split = Split::along(out[0].sizes(), op.dim);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const auto backward = table<SoftmaxLoops<T>>().backward[kLog];
    const auto lines = [&](const Tensor& tensor) { return Lines(tensor, split, dtype_of<T>); };
    for_each_line({lines(out[0]), lines(in[0]), lines(in[1])}, 2, [&](void* const* line) {
      backward(static_cast<T*>(line[0]), static_cast<T*>(line[1]), static_cast<T*>(line[2]),
               split.length);
    });
  });
}

// An integer that orders as the value does, with NaN last and the two zeros equal.
template <class T>
int64_t sort_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return INT64_MAX;
    const auto bits = std::bit_cast<int64_t>(static_cast<double>(value));
    return bits < 0 ? -(bits & INT64_MAX) : bits;
  }
}

struct Ranked {
  int64_t key, index;
  bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

// Candidates gather until there are about 2k, and are then cut to the best k, the worst of which
// becomes the bar for the rest. So for a small k most elements cost one comparison.
template <class T>
void rank_line(int64_t* indexes, int64_t k, const T* line, int64_t length, bool largest) {
  const int64_t room = std::min(length, 2 * k + 32), flip = largest ? -1 : 0;
  const Workspace<Ranked> workspace(room);
  Ranked *const best = workspace.data(), *end = best;
  const auto cut = [&] {
    if (end - best > k) std::nth_element(best, best + k - 1, end);
    end = best + k;
  };
  for (int64_t i = 0; i < room; ++i) *end++ = {sort_key(line[i]) ^ flip, i};
  for (int64_t i = room; i < length;) {
    cut();
    for (const int64_t bar = best[k - 1].key; i < length && end - best < room; ++i) {
      if (const int64_t key = sort_key(line[i]) ^ flip; key < bar) *end++ = {key, i};
    }
  }
  cut();
  std::sort(best, end);
  std::transform(best, end, indexes, [](const Ranked& ranked) { return ranked.index; });
}

void argtopk(const ops::Argtopk& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Split split = Split::along(in[0].sizes(), op.dim);
  const int64_t k = in[0].dim() > 0 ? op.k : 1;
  with_sum_type(in[0].dtype(), [&]<class T>(T) {
    for_each_line({{out[0], split.with_length(k), kInt64}, {in[0], split, dtype_of<T>}}, 32,
                  [&](void* const* line) {
                    rank_line(static_cast<int64_t*>(line[0]), k, static_cast<const T*>(line[1]),
                              split.length, op.largest);
                  });
  });
}

}  // namespace

void install_reductions() {
  set_kernel<ops::Sum>(sum<ops::Sum>);
  set_kernel<ops::Mean>(sum<ops::Mean>);
  set_kernel<ops::Var>(var);
  set_kernel<ops::Amax>(extreme<true>);
  set_kernel<ops::Amin>(extreme<false>);
  set_kernel<ops::Argmax>(arg_extreme<true>);
  set_kernel<ops::Argmin>(arg_extreme<false>);
  set_kernel<ops::Logsumexp>(logsumexp);
  set_kernel<ops::Cumsum>(cumsum);
  set_kernel<ops::Softmax>(softmax<false>);
  set_kernel<ops::LogSoftmax>(softmax<true>);
  set_kernel<ops::SoftmaxBackward>(softmax_backward<false>);
  set_kernel<ops::LogSoftmaxBackward>(softmax_backward<true>);
  set_kernel<ops::Argtopk>(argtopk);
}

}  // namespace limpid::kernels
