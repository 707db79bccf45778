// Decompositions of the reductions, and of the operators that work along one dimension.
#include <limpid/ops/reductions.h>

#include "core/check.h"
#include "ops/decompositions/rules.h"

#include <limits>

namespace limpid::decompositions {
namespace {

using namespace ops;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Applies `reduce(x, dim)` once for each run of neighbouring dimensions that are reduced.
Tensor by_runs(X x, const Reduced& dims, Tensor (*reduce)(X, int64_t)) {
  Dims sizes, reduced;
  for (int64_t d = 0, last = -1; d < x.dim(); ++d) {
    if (x.size(d) == 1) continue;
    if (last < 0 || dims.has(last) != dims.has(d)) {
      if (dims.has(d)) reduced.push_back(std::ssize(sizes));
      sizes.push_back(1);
    }
    sizes.back() *= x.size(d);
    last = d;
  }
  Tensor result = reshaped(x, sizes);
  for (const int64_t dim : reduced) result = reduce(result, dim);
  return result;
}

// Turns the order around, and keeps NaN. Negating would not do for the lowest integer.
Tensor reversed(X x) { return x.is_floating_point() ? -x : number(-1, kInt64) - x; }

// The operand as the result's dtype holds it, in the dtype that is computed in.
Tensor read_for(Out out, X x) { return widened(x.to(out.dtype)); }

Dims listed(const std::optional<Dims>& dims) { return dims.value_or(Dims()); }

Tensor total(const Sum& op, Operands in, Out out) {
  if (in[0].numel() == 0) return zeros(out.sizes, out.dtype);
  return by_runs(read_for(out, in[0]), {op.dim, in[0].dim()},
                 [](X x, int64_t dim) { return x.sum(dim, true); });
}

Tensor average(const Mean& op, Operands in, Out out) {
  const Tensor x = read_for(out, in[0]);
  return x.sum(listed(op.dim), true) / Reduced(op.dim, x.dim()).count(x.sizes());
}

// The second pass takes out the rounding error of the mean. The root scales the deviations first,
// since a float32 may hold a standard deviation but not its square.
template <bool kRoot>
Tensor dispersion(const Dispersion<kRoot>& op, Operands in, Out out) {
  X x = in[0];
  if (x.numel() == 0) return full(out.sizes, std::numeric_limits<double>::quiet_NaN(), out.dtype);
  const Dims dims = listed(op.dim);
  const Tensor rough = x - x.mean(dims, true), deviation = rough - rough.mean(dims, true);
  const auto variance = [&](X of) {
    return (of * of).sum(dims, true) / op.divisor(Reduced(dims, x.dim()).count(x.sizes()));
  };
  if (!kRoot) return variance(deviation);
  const Tensor largest = deviation.abs().amax(dims, true);
  const Tensor scale = largest.masked_fill(largest == 0, 1);
  return variance(deviation / scale).sqrt() * scale;
}

Tensor largest(const Amax& op, Operands in, Out) {
  return by_runs(widened(in[0]), {op.dim, in[0].dim()},
                 [](X x, int64_t dim) { return x.amax(dim, true); });
}

Tensor first_largest(const Argmax& op, Operands in, Out) {
  const Tensor x = widened(op.dim ? with_a_dim(in[0]) : flat(in[0]));
  const int64_t dim = wrap_dim(op.dim.value_or(0), x.dim()), length = x.size(dim);
  Tensor is_best = x == x.amax(dim, true);
  if (x.is_floating_point()) is_best = is_best.logical_or(x.isnan());
  const Tensor from_end = along(arange(length, 0, -1), dim, x.dim());
  const Tensor found = where(is_best, from_end, number(0, kInt64)).amax(dim, true);
  return number(length, kInt64) - found;
}

Tensor log_of_total(const Logsumexp& op, Operands in, Out out) {
  if (in[0].numel() == 0) return full(out.sizes, -kInfinity, out.dtype);
  const Tensor x = in[0].to(computed(out.dtype)), top = x.amax(op.dim, true);
  const Tensor shift = top.masked_fill(top.abs() == kInfinity, 0);
  return (x - shift).exp().sum(op.dim, true).log() + shift;
}

template <bool kLog>
Tensor normalised(const SoftmaxOf<kLog>& op, Operands in, Out out) {
  const Tensor x = read_for(out, in[0]);
  if (!x.is_same(in[0])) return call(SoftmaxOf<kLog>{op.dim}, x);
  const Tensor shifted = x - x.amax(op.dim, true), powers = shifted.exp();
  const Tensor sum = powers.sum(op.dim, true);
  return kLog ? shifted - sum.log() : powers / sum;
}

}  // namespace

void install_reductions() {
  define<Sum>(total);
  define<Mean>(average);
  define_wide<Var>(dispersion<false>);
  define_wide<Std>(dispersion<true>);
  define<Amax>(largest);
  define<Amin>([](const Amin& op, Operands in, Out) {
    return reversed(reversed(widened(in[0])).amax(op.dim, true));
  });
  define<Argmax>(first_largest);
  define<Argmin>(
      [](auto& op, Operands in, Out) { return reversed(widened(in[0])).argmax(op.dim); });
  define<Logsumexp>(log_of_total);
  define<Cumsum>([](const Cumsum& op, Operands in, Out out) {
    return with_a_dim(read_for(out, in[0])).cumsum(wrap_dim(op.dim, out.rank()));
  });
  define<Softmax>(normalised<false>);
  define<LogSoftmax>(normalised<true>);
  define_wide<SoftmaxBackward>([](const SoftmaxBackward& op, Operands in, Out) {
    return in[1] * (in[0] - (in[0] * in[1]).sum(op.dim, true));
  });
  define_wide<LogSoftmaxBackward>([](const LogSoftmaxBackward& op, Operands in, Out) {
    const Tensor sum = in[0].sum(op.dim, true);
    return in[0] - in[1].exp() * sum;
  });
  define<Argtopk>([](const Argtopk& op, Operands in, Out out) {
    const Argtopk normal{out.rank() > 0 ? op.k : 1, wrap_dim(op.dim, out.rank()), op.largest};
    return call(normal, with_a_dim(widened(in[0])));
  });
}

}  // namespace limpid::decompositions
