// Kernels of reductions, scans and softmax.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/linalg.h>
#include <limpid/ops/scans.h>
#include "kernels/loops/lines.h"
#include "kernels/loops/reduce.h"
#include "kernels/matmul/matrices.h"
#include "kernels/sort.h"

#include <algorithm>
#include <cmath>
#include <vector>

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

// Sets each element of the result to `finish(state, length)`, once `add(state, elements, count,
// start)` has seen all of its line of T, whole or in pieces. Lines that go across are left to
// `across`.
template <class T, class State, class Add, class Finish>
void reduce_lines(const Tensor& result, const Tensor& self, const Reduced& dims, int64_t work,
                  BatchBody across, const Add& add, const Finish& finish) {
  if (result.numel() == 0) return;
  using Result = decltype(finish(State(), 0));
  const Lines lines = reduced_lines(self, dims, dtype_of<T>);
  if (lines.goes_across()) {
    return for_each_batch({{result, lines.with_length(1), dtype_of<T>}, lines}, true, work, across);
  }
  if (lines.length <= kLongestBufferedLine) {
    return for_each_line({{result, lines.with_length(1), dtype_of<Result>}, lines}, work,
                         [&](void* const* line) {
                           State state{};
                           add(state, static_cast<const T*>(line[1]), lines.length, 0);
                           *static_cast<Result*>(line[0]) = finish(state, lines.length);
                         });
  }
  std::vector<State> states(result.numel());
  for_each_piece(lines, work, [&](const Piece& piece) {
    add(states[piece.line], static_cast<const T*>(piece.elements), piece.count, piece.start);
  });
  write_as<Result>(result, [&](Result* out) {
    for (const State& state : states) *out++ = finish(state, lines.length);
  });
}

// Runs a loop on the lines of a split, seen as `dtype`.
void map_lines(const Tensor& result, const Tensor& self, const Split& split, bool across,
               DType dtype, BatchLoop loop) {
  if (result.numel() == 0) return;
  with_converted(self, result, [&](const Tensor& source) {
    for_each_batch({{result, split, dtype}, {source, split, dtype}}, across, 3, loop);
  });
}

template <class Op>
void sum(const Op& op, Operands in, Operands out) {
  const Reduced dims(op.dim, in[0].dim());
  const int64_t divisor = std::is_same_v<Op, ops::Mean> ? dims.count(in[0].sizes()) : 1;
  with_converted(in[0], out[0], [&](const Tensor& source) {
    reduce(ReduceOp::Sum, out[0], source, dims, divisor);
  });
}

void nan_sum(const ops::NanSum& op, Operands in, Operands out) {
  reduce(ReduceOp::NanSum, out[0], in[0], {op.dim, in[0].dim()});
}

template <bool kLargest>
void extreme(const ops::Extreme<kLargest>& op, Operands in, Operands out) {
  reduce(kLargest ? ReduceOp::Max : ReduceOp::Min, out[0], in[0], {op.dim, in[0].dim()});
}

template <class T>
struct Best {
  T value;
  int64_t index;
};

// The first NaN beats all else.
template <bool kLargest, class T>
bool beats(T value, T best) {
  return !std::isnan(best) && (std::isnan(value) || (kLargest ? value > best : value < best));
}

template <bool kLargest>
void arg_extreme(const ops::ArgExtreme<kLargest>& op, Operands in, Operands out) {
  with_sum_type(in[0].dtype(), [&]<class T>(T) {
    const auto& loops = table<ReduceLoops<T>>();
    reduce_lines<T, Best<T>>(
        out[0], in[0], {op.dim, in[0].dim()}, 1, loops.find_extreme[kLargest],
        [&](Best<T>& best, const T* elements, int64_t count, int64_t start) {
          T value;
          loops[kLargest ? ReduceOp::Max : ReduceOp::Min].rows(&value, elements, 0, 1, count);
          if (start > 0 && !beats<kLargest>(value, best.value)) return;
          best = {value, start + loops.find(elements, count, value)};
        },
        [](const Best<T>& best, int64_t) { return best.index; });
  });
}

template <bool kRoot>
void dispersion(const ops::Dispersion<kRoot>& op, Operands in, Operands out) {
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const auto& loops = table<NormLoops<T>>();
    reduce_lines<T, Moments>(
        out[0], in[0], {op.dim, in[0].dim()}, 1,
        [&](const LineBatch& batch) { loops.dispersion(batch, op.divisor(batch.length), kRoot); },
        [&](Moments& moments, const T* elements, int64_t count, int64_t) {
          loops.add_moments(moments, elements, count);
        },
        [&](const Moments& moments, int64_t length) {
          const double variance = moments.squares / (length > 0 ? op.divisor(length) : 0);
          return static_cast<T>(kRoot ? std::sqrt(variance) : variance);
        });
  });
}

double logaddexp(double a, double b) {
  if (a == b && std::isinf(a)) return a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

void logsumexp(const ops::Logsumexp& op, Operands in, Operands out) {
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const BatchLoop loop = table<SoftmaxLoops<T>>().logsumexp;
    reduce_lines<T, double>(
        out[0], in[0], {op.dim, in[0].dim()}, 2, loop,
        [&](double& total, const T* elements, int64_t count, int64_t start) {
          T piece;
          auto* line = reinterpret_cast<std::byte*>(const_cast<T*>(elements));
          loop({{reinterpret_cast<std::byte*>(&piece), line}, {}, 1, count, false});
          total = start == 0 ? piece : logaddexp(total, piece);
        },
        [](double total, int64_t) { return static_cast<T>(total); });
  });
}

// Along a line each step waits for the last, which only with integers is quicker than transposing.
template <class Op>
void scan(const Op& op, Operands in, Operands out) {
  const Split split = Split::along(in[0].sizes(), op.dim);
  const bool across = out[0].numel() / 8 >= split.length && split.length <= Split::kLongestAcross &&
                      (out[0].is_floating_point() || split.inner >= 16);
  with_sum_type(out[0].dtype(), [&]<class T>(T) {
    const BatchLoop loop = table<ReduceLoops<T>>().scan[std::is_same_v<Op, ops::RunningProduct>];
    map_lines(out[0], in[0], split, across, dtype_of<T>, loop);
  });
}

void product_along(const ops::FloatProduct& op, Operands in, Operands out) {
  if (in[0].numel() == 0) return fill(out[0], 1);
  const Tensor wide = detail::allocate({out[0].sizes(), kFloat64});
  reduce(ReduceOp::Product, wide, in[0], {Dims(op.dim), in[0].dim()});
  copy(out[0], wide);
}

template <bool kLargest, class T>
void find_running_extremes(int64_t* indexes, const T* x, int64_t length) {
  T extreme = *x;
#pragma GCC unroll 4
  for (int64_t i = 0, best = 0; i < length; indexes[i++] = best) {
    if (kLargest ? x[i] < extreme : x[i] > extreme) continue;
    if (std::isnan(extreme) && !std::isnan(x[i])) continue;
    best = i;
    extreme = x[i];
  }
}

void running_arg_extreme(const ops::RunningArgExtreme& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Split split = Split::along(in[0].sizes(), op.dim);
  with_sum_type(in[0].dtype(), [&]<class T>(T) {
    const auto find = op.largest ? find_running_extremes<true, T> : find_running_extremes<false, T>;
    for_each_line({{out[0], split, kInt64}, {in[0], split, dtype_of<T>}}, 8,
                  [&](void* const* line) {
                    find(static_cast<int64_t*>(line[0]), static_cast<T*>(line[1]), split.length);
                  });
  });
}

// The Euclidean norm needs no tensor of the squares.
void vector_norm(const ops::VectorNorm& op, Operands in, Operands out) {
  if (op.ord.to<double>() != 2 || detail::is_half(out[0].dtype())) {
    return run_decomposition(*detail::declared<ops::VectorNorm>, &op, in, out);
  }
  reduce(ReduceOp::SumOfSquares, out[0], in[0], {op.dim, in[0].dim()});
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    table<ReduceLoops<T>>().take_roots(detail::data<T>(out[0]), out[0].numel());
  });
}

template <bool kLog>
void softmax(const ops::SoftmaxOf<kLog>& op, Operands in, Operands out) {
  const Split split = Split::along(in[0].sizes(), op.dim);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    map_lines(out[0], in[0], split, split.goes_across(), dtype_of<T>,
              table<SoftmaxLoops<T>>().forward[kLog]);
  });
}

template <bool kLog>
void softmax_backward(const ops::SoftmaxBackwardOf<kLog>& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Split split = Split::along(out[0].sizes(), op.dim);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const auto lines = [&](const Tensor& tensor) { return Lines(tensor, split, dtype_of<T>); };
    for_each_batch({lines(out[0]), lines(in[0]), lines(in[1])}, split.goes_across(), 2,
                   table<SoftmaxLoops<T>>().backward[kLog]);
  });
}

}  // namespace

void install_scans() {
  set_kernel<ops::FloatProduct>(product_along);
  set_kernel<ops::RunningProduct>(scan<ops::RunningProduct>);
  set_kernel<ops::RunningArgExtreme>(running_arg_extreme);
}

void install_distances() { set_kernel<ops::VectorNorm>(vector_norm); }

void install_reductions() {
  set_kernel<ops::Sum>(sum<ops::Sum>);
  set_kernel<ops::NanSum>(nan_sum);
  set_kernel<ops::Mean>(sum<ops::Mean>);
  set_kernel<ops::Var>(dispersion<false>);
  set_kernel<ops::Std>(dispersion<true>);
  set_kernel<ops::Amax>(extreme<true>);
  set_kernel<ops::Amin>(extreme<false>);
  set_kernel<ops::Argmax>(arg_extreme<true>);
  set_kernel<ops::Argmin>(arg_extreme<false>);
  set_kernel<ops::Logsumexp>(logsumexp);
  set_kernel<ops::Cumsum>(scan<ops::Cumsum>);
  set_kernel<ops::Softmax>(softmax<false>);
  set_kernel<ops::LogSoftmax>(softmax<true>);
  set_kernel<ops::SoftmaxBackward>(softmax_backward<false>);
  set_kernel<ops::LogSoftmaxBackward>(softmax_backward<true>);
  set_kernel<ops::Argtopk>(argtopk);
}

}  // namespace limpid::kernels
