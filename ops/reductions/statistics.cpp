// The reductions and order statistics that are written in terms of others.
#include <limpid/ops/functions.h>
#include <limpid/ops/reductions.h>
#include "core/check.h"
#include "core/layouts.h"
#include "ops/composite.h"
#include "ops/pointwise/promotion.h"
#include "ops/value_checks.h"

#include <cmath>

namespace limpid {
namespace {

using ops::Reduced;

enum class Nans : bool { Spread, Skipped };

// Sorted lines, in which NaN comes last: along one dimension, or else one line of all elements.
struct SortedLines {
  SortedLines(const Tensor& self, std::optional<int64_t> dim, bool keepdim)
      : result_sizes(Reduced(dim, self.dim()).result_sizes(self.sizes(), keepdim)),
        lines(dim && self.dim() > 0 ? self.movedim(*dim, -1) : self.flatten()),
        order(lines.argsort()),
        length(lines.size(-1)) {
    require(length > 0, "expected an element to choose, got an empty dimension among sizes {}",
            self.sizes());
  }

  Tensor count_numbers() const { return lines.isnan().logical_not().sum(-1, true); }
  Tensor values_at(const Tensor& ranks) const { return lines.gather(-1, order.gather(-1, ranks)); }
  // The element of each line that has that rank, and its index.
  TensorPair pick(const Tensor& ranks) const {
    const Tensor indices = order.gather(-1, ranks);
    return {view_copy(lines.gather(-1, indices), result_sizes), view_copy(indices, result_sizes)};
  }

  Dims result_sizes;
  Tensor lines, order;
  int64_t length;
};

TensorPair middle(const Tensor& self, std::optional<int64_t> dim, bool keepdim, Nans nans) {
  const SortedLines sorted(self, dim, keepdim);
  const Tensor count = sorted.count_numbers(), half = (count - 1).div(2, "trunc");
  return sorted.pick(nans == Nans::Skipped ? half : where(count < sorted.length, count, half));
}

Tensor middle_of_all(const Tensor& self, Nans nans) {
  if (self.numel() == 0 && self.is_floating_point()) return self.sum() + NAN;
  return std::get<0>(middle(self, std::nullopt, false, nans));
}

Tensor values_between(const SortedLines& sorted, const Tensor& ranks,
                      std::string_view interpolation) {
  const auto at = [&](const Tensor& whole) { return sorted.values_at(whole.to(kInt64)); };
  if (interpolation == "lower") return at(ranks.floor());
  if (interpolation == "higher") return at(ranks.ceil());
  if (interpolation == "nearest") return at(ranks.round());
  const Tensor below = at(ranks.floor()), above = at(ranks.ceil());
  if (interpolation == "midpoint") return below.lerp(above, 0.5);
  require(interpolation == "linear",
          R"(expected "linear", "lower", "higher", "midpoint" or "nearest", got "{}")",
          interpolation);
  return below.lerp(above, ranks.frac());
}

Tensor quantiles(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                 std::string_view interpolation, Nans nans) {
  require(self.is_floating_point(), "expected floating point, got {}; convert with to()",
          self.dtype());
  require(q.dim() <= 1 && q.is_floating_point(),
          "expected a floating-point number or vector as q, got {}", q.spec());
  const DType dtype = promote_types(self.dtype(), kFloat32);
  const SortedLines sorted(self.to(dtype), dim, keepdim);
  const Tensor count =
      assert_all(sorted.count_numbers(), (q >= 0) & (q <= 1), "expected each q from 0 to 1");
  const Tensor last =
      nans == Nans::Skipped ? (count - 1).clamp_min(0) : full_like(count, sorted.length - 1);
  Tensor ranks = (q.to(dtype).flatten() * last).minimum(last);
  if (nans == Nans::Spread) ranks = where(count < sorted.length, last, ranks);
  Dims sizes = q.sizes();
  sizes.append(sorted.result_sizes);
  return view_copy(values_between(sorted, ranks, interpolation).movedim(-1, 0), sizes)
      .to(self.dtype());
}

Tensor as_fraction(double q, const Tensor& self) {
  return scalar_tensor(q, self.options().dtype(promote_types(self.dtype(), kFloat32)));
}

Tensor without_nans(const Tensor& self) {
  return self.is_floating_point() ? where(self.isnan(), 0, self) : self;
}

// `any` or `all` of the dimensions that are listed, even if there are none.
template <bool kAny>
Tensor quantified(const Tensor& self, const std::optional<Dims>& dim, bool keepdim) {
  const DType dtype = self.dtype() == kUInt8 ? kUInt8 : kBool;
  if (dim && dim->empty()) return (self != 0).to(dtype);
  const Tensor count = (kAny ? self != 0 : self == 0).sum(dim.value_or(Dims()), keepdim);
  return (kAny ? count > 0 : count == 0).to(dtype);
}

template <bool kLog>
Tensor softmax_widening(const Tensor& self, int64_t dim, bool half_to_float) {
  const std::optional<DType> dtype = half_to_float ? std::optional(kFloat32) : std::nullopt;
  return kLog ? self.log_softmax(dim, dtype) : self.softmax(dim, dtype);
}

// A line that is masked out whole gives zeros instead of NaN.
Tensor safe_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  const Tensor is_masked = self.isneginf().all(dim, true);
  return self.masked_fill(is_masked, 0).softmax(dim, dtype).masked_fill(is_masked, 0);
}

// One weight for each column of `x`.
Tensor observation_weights(const char* name, const Tensor& given, bool are_whole, const Tensor& x) {
  if (!given.defined()) return x.new_ones(x.size(1));
  require(given.dim() <= 1 && given.numel() == x.size(1) && given.is_floating_point() != are_whole,
          "expected {} to be {} {}, got {}", name, x.size(1), are_whole ? "integers" : "floats",
          given.spec());
  return assert_all(given.to(x.dtype()), given >= 0, text("expected no negative {}", name));
}

Tensor covariances(const Tensor& rows, int64_t correction, const Tensor& fweights,
                   const Tensor& aweights) {
  require(rows.dim() <= 2, "expected at most 2 dimensions, got sizes {}", rows.sizes());
  const Tensor x = atleast_2d(rows), trust = observation_weights("aweights", aweights, false, x);
  const Tensor weights = observation_weights("fweights", fweights, true, x) * trust;
  const Tensor total = weights.sum(), deviations = x - (x * weights).sum(1, true) / total;
  const Tensor freedom = (total - (weights * trust).sum() / total * correction).clamp_min(0);
  return mm(deviations * weights, deviations.t()) / freedom;
}

Tensor correlations(const Tensor& rows) {
  const Tensor all = covariances(rows, 1, {}, {}), spreads = all.diagonal().sqrt();
  return (all / spreads / spreads.unsqueeze(1)).clamp(-1, 1);
}

// A single variable's matrix becomes a number.
Tensor squeezed(const Tensor& matrix) { return matrix.numel() == 1 ? matrix.sum() : matrix; }

Tensor mean_heights(const Tensor& y, int64_t dim) {
  return (y.slice(dim, 0, -1) + y.slice(dim, 1)) / 2;
}

Tensor total_of(const Tensor& areas, int64_t dim, bool is_running) {
  return is_running ? areas.cumsum(dim) : areas.sum(dim);
}

Tensor integral(const Tensor& y, const Scalar& dx, int64_t dim, bool is_running) {
  return ops::as_floats(
      [&](const Tensor& heights) {
        return total_of(mean_heights(heights, dim) * dx, dim, is_running);
      },
      y);
}

Tensor integral(const Tensor& y, const Tensor& x, int64_t dim, bool is_running) {
  const int64_t at = wrap_dim(dim, y.dim());
  Dims sizes = Dims::filled(x.dim() == 1 ? y.dim() : std::max<int64_t>(y.dim() - x.dim(), 0), 1);
  if (x.dim() == 1) {
    require(x.size(0) == y.size(at), "expected a place for each of {} heights, got {}", y.size(at),
            x.size(0));
    sizes[at] = x.size(0);
  } else {
    sizes.append(x.sizes());
  }
  const auto formula = [&](const Tensor& heights, const Tensor& places) {
    return total_of(mean_heights(heights, dim) * places.reshape(sizes).diff(1, dim), dim,
                    is_running);
  };
  return ops::as_floats(formula, y, x);
}

}  // namespace

Tensor any(const Tensor& self, const Dims& dim, bool keepdim) {
  return with_op_name("any", [&] { return quantified<true>(self, dim, keepdim); });
}

Tensor all(const Tensor& self, const Dims& dim, bool keepdim) {
  return with_op_name("all", [&] { return quantified<false>(self, dim, keepdim); });
}

Tensor count_nonzero(const Tensor& self, const Dims& dim) {
  return with_op_name("count_nonzero", [&] { return (self != 0).sum(dim); });
}

Spec ops::NanSum::shape(Operands in) const {
  require(in[0].is_floating_point(), "expected floating point, got {}; use nansum", in[0].dtype());
  return {Reduced(dim, in[0].dim()).result_sizes(in[0].sizes(), keepdim), in[0].dtype()};
}

Tensor ops::NanSum::decompose(Operands in) const { return without_nans(in[0]).sum(dim, keepdim); }

Tensor nansum(const Tensor& self, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return with_op_name("nansum", [&] {
    const DType result = dtype.value_or(self.dtype());
    return self.is_floating_point() && is_floating(result)
               ? call(ops::NanSum{dim, keepdim}, self.to(result))
               : without_nans(self).sum(dim, keepdim, dtype);
  });
}

Tensor nanmean(const Tensor& self, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return with_op_name("nanmean", [&] {
    const DType result = dtype.value_or(self.dtype());
    require(self.is_floating_point() && is_floating(result),
            "expected floating point, got {} to be averaged as {}", self.dtype(), result);
    const Tensor total = nansum(self.to(result), dim, keepdim, promote_types(result, kFloat32));
    return (total / self.isnan().logical_not().sum(dim, keepdim)).to(result);
  });
}

Tensor sum_to_size(const Tensor& self, const Dims& size) {
  return with_op_name("sum_to_size", [&] {
    require(broadcasts_to(size, self.sizes()), "expected sizes that broadcast to {}, got {}",
            self.sizes(), size);
    const int64_t added = self.dim() - std::ssize(size);
    Dims summed;
    for (int64_t d = 0; d < self.dim(); ++d) {
      if (d < added || size[d - added] != self.size(d)) summed.push_back(d);
    }
    return summed.empty() ? self : view_copy(self.sum(summed), size);
  });
}

Tensor trace(const Tensor& self) {
  return with_op_name("trace", [&] {
    require(self.dim() == 2, "expected a matrix, got sizes {}", self.sizes());
    return self.diagonal().sum();
  });
}

TensorPair aminmax(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return with_op_name("aminmax", [&]() -> TensorPair {
    const Dims dims = dim ? Dims(*dim) : Dims();
    return {self.amin(dims, keepdim), self.amax(dims, keepdim)};
  });
}

TensorPair var_mean(const Tensor& self, const Dims& dim, const std::optional<Scalar>& correction,
                    bool keepdim) {
  return with_op_name("var_mean", [&]() -> TensorPair {
    return {self.var(dim, correction.value_or(1), keepdim), self.mean(dim, keepdim)};
  });
}

TensorPair var_mean(const Tensor& self, const Dims& dim, bool unbiased, bool keepdim) {
  return var_mean(self, dim, std::optional<Scalar>(unbiased ? 1 : 0), keepdim);
}

TensorPair std_mean(const Tensor& self, const Dims& dim, const std::optional<Scalar>& correction,
                    bool keepdim) {
  return with_op_name("std_mean", [&]() -> TensorPair {
    return {self.std(dim, correction.value_or(1), keepdim), self.mean(dim, keepdim)};
  });
}

TensorPair std_mean(const Tensor& self, const Dims& dim, bool unbiased, bool keepdim) {
  return std_mean(self, dim, std::optional<Scalar>(unbiased ? 1 : 0), keepdim);
}

Tensor median(const Tensor& self) {
  return with_op_name("median", [&] { return middle_of_all(self, Nans::Spread); });
}

TensorPair median(const Tensor& self, int64_t dim, bool keepdim) {
  return with_op_name("median", [&] { return middle(self, dim, keepdim, Nans::Spread); });
}

Tensor nanmedian(const Tensor& self) {
  return with_op_name("nanmedian", [&] { return middle_of_all(self, Nans::Skipped); });
}

TensorPair nanmedian(const Tensor& self, int64_t dim, bool keepdim) {
  return with_op_name("nanmedian", [&] { return middle(self, dim, keepdim, Nans::Skipped); });
}

TensorPair kthvalue(const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  return with_op_name("kthvalue", [&] {
    const SortedLines sorted(self, dim, keepdim);
    require(k >= 1 && k <= sorted.length, "expected k from 1 to {}, got {}", sorted.length, k);
    return sorted.pick(full_like(sorted.order.narrow(-1, 0, 1), k - 1));
  });
}

Tensor quantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return with_op_name(
      "quantile", [&] { return quantiles(self, q, dim, keepdim, interpolation, Nans::Spread); });
}

Tensor quantile(const Tensor& self, double q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return with_op_name("quantile", [&] {
    return quantile(self, as_fraction(q, self), dim, keepdim, interpolation);
  });
}

Tensor nanquantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return with_op_name("nanquantile", [&] {
    return quantiles(self, q, dim, keepdim, interpolation, Nans::Skipped);
  });
}

Tensor nanquantile(const Tensor& self, double q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return with_op_name("nanquantile", [&] {
    return nanquantile(self, as_fraction(q, self), dim, keepdim, interpolation);
  });
}

Tensor msort(const Tensor& self) {
  return with_op_name("msort", [&] { return std::get<0>(self.sort(0)); });
}

// Equal elements make one run of a sorted line, and the runs are numbered from 0.
TensorPair mode(const Tensor& self, int64_t dim, bool keepdim) {
  return with_op_name("mode", [&] {
    const SortedLines sorted(self, dim, keepdim);
    const Tensor values = sorted.lines.detach().gather(-1, sorted.order);
    const Tensor starts = values.slice(-1, 1) != values.slice(-1, 0, -1);
    const Tensor runs = constant_pad_nd(starts.cumsum(-1), {1, 0});
    const Tensor lengths = zeros_like(runs).scatter_add(-1, runs, ones_like(runs));
    return sorted.pick(lengths.cumsum(-1).gather(-1, lengths.argmax(-1, true)) - 1);
  });
}

Tensor histc(const Tensor& self, int64_t bins, const Scalar& min, const Scalar& max) {
  return with_op_name("histc", [&] {
    require(self.dtype() != kBool, "expected numbers, got bool; convert with to()");
    require(bins > 0, "expected at least 1 bin, got {}", bins);
    require(min.toDouble() <= max.toDouble(), "expected a min of at most {}, got {}", max, min);
    const Tensor x = self.detach().flatten().to(promote_types(self.dtype(), kFloat32));
    const bool is_given = min.toDouble() != max.toDouble() || x.numel() == 0;
    const Tensor least = is_given ? x.new_full({}, min) : x.min(),
                 most = is_given ? x.new_full({}, max) : x.max();
    const Tensor margin = (least == most).to(x.dtype()), low = least - margin, high = most + margin;
    const Tensor width = assert_all(high - low, (high - low).isfinite(), "expected a finite range");
    const Tensor is_inside = (x >= low) & (x <= high);
    const Tensor places =
        where(is_inside, (x - low) * bins / width, 0).to(kInt64).clamp_max(bins - 1);
    return places.new_zeros(bins).scatter_add(0, places, is_inside.to(kInt64)).to(self.dtype());
  });
}

Tensor cov(const Tensor& self, int64_t correction, const Tensor& fweights, const Tensor& aweights) {
  return with_op_name("cov", [&] {
    const auto formula = [&](const Tensor& x) {
      return covariances(x, correction, fweights, aweights);
    };
    return squeezed(ops::as_floats(formula, self));
  });
}

Tensor corrcoef(const Tensor& self) {
  return with_op_name("corrcoef", [&] { return squeezed(ops::as_floats(correlations, self)); });
}

Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  return with_op_name("trapezoid", [&] { return integral(y, x, dim, false); });
}
Tensor trapezoid(const Tensor& y, const Scalar& dx, int64_t dim) {
  return with_op_name("trapezoid", [&] { return integral(y, dx, dim, false); });
}
Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  return with_op_name("cumulative_trapezoid", [&] { return integral(y, x, dim, true); });
}
Tensor cumulative_trapezoid(const Tensor& y, const Scalar& dx, int64_t dim) {
  return with_op_name("cumulative_trapezoid", [&] { return integral(y, dx, dim, true); });
}

void declare_statistics() {
  using namespace signature;
  declare_composite("any.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor",
                    quantified<true>);
  declare_composite("all.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor",
                    quantified<false>);
  declare_composite("_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
                    softmax_widening<false>);
  declare_composite("msort(Tensor self) -> Tensor", msort);
  declare_composite("mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor, Tensor)", mode);
  declare_composite("histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor",
                    histc);
  declare_composite(
      "cov(Tensor self, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor",
      cov);
  declare_composite("corrcoef(Tensor self) -> Tensor", corrcoef);
  const std::string at_x = ".x(Tensor y, Tensor x, int dim=-1) -> Tensor";
  const std::string evenly = ".dx(Tensor y, Scalar dx=1, int dim=-1) -> Tensor";
  declare_composite<Tensor, In, In, int64_t>("trapezoid" + at_x, trapezoid);
  declare_composite<Tensor, In, Number, int64_t>("trapezoid" + evenly, trapezoid);
  declare_composite<Tensor, In, In, int64_t>("cumulative_trapezoid" + at_x, cumulative_trapezoid);
  declare_composite<Tensor, In, Number, int64_t>("cumulative_trapezoid" + evenly,
                                                 cumulative_trapezoid);
  declare_composite("_safe_softmax(Tensor self, int dim, dtype? dtype=None) -> Tensor",
                    safe_softmax);
  declare_composite("_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
                    softmax_widening<true>);
  declare_composite("count_nonzero.dim_IntList(Tensor self, int[] dim=[]) -> Tensor",
                    count_nonzero);
  declare_composite(
      "count_nonzero(Tensor self, int? dim=None) -> Tensor",
      +[](In self, std::optional<int64_t> dim) {
        return self.count_nonzero(dim ? Dims(*dim) : Dims());
      });
  declare_composite(
      "nansum(Tensor self, int[] dim=[], bool keepdim=False, dtype? dtype=None) -> Tensor", nansum);
  declare_composite(
      "nanmean(Tensor self, int[] dim=[], bool keepdim=False, dtype? dtype=None) -> Tensor",
      nanmean);
  declare_composite("sum_to_size(Tensor self, int[] size) -> Tensor", sum_to_size);
  declare_composite("trace(Tensor self) -> Tensor", trace);
  declare_composite("aminmax(Tensor self, int? dim=None, bool keepdim=False) -> (Tensor, Tensor)",
                    aminmax);
  declare_composite<TensorPair, In, List, const std::optional<Scalar>&, bool>(
      "var_mean.correction(Tensor self, int[] dim=[], Scalar? correction=None, bool keepdim=False) "
      "-> (Tensor, Tensor)",
      var_mean);
  declare_composite<TensorPair, In, List, bool, bool>(
      "var_mean.dim(Tensor self, int[] dim=[], bool unbiased=True, bool keepdim=False) -> (Tensor, "
      "Tensor)",
      var_mean);
  declare_composite<TensorPair, In, List, const std::optional<Scalar>&, bool>(
      "std_mean.correction(Tensor self, int[] dim=[], Scalar? correction=None, bool keepdim=False) "
      "-> (Tensor, Tensor)",
      std_mean);
  declare_composite<TensorPair, In, List, bool, bool>(
      "std_mean.dim(Tensor self, int[] dim=[], bool unbiased=True, bool keepdim=False) -> (Tensor, "
      "Tensor)",
      std_mean);
  declare_composite(
      "var_mean(Tensor self, bool unbiased=True) -> (Tensor, Tensor)",
      +[](In self, bool unbiased) { return var_mean(self, Dims(), unbiased); });
  declare_composite(
      "std_mean(Tensor self, bool unbiased=True) -> (Tensor, Tensor)",
      +[](In self, bool unbiased) { return std_mean(self, Dims(), unbiased); });
  declare_composite(
      "var(Tensor self, bool unbiased=True) -> Tensor",
      +[](In self, bool unbiased) { return self.var(unbiased); });
  declare_composite(
      "std(Tensor self, bool unbiased=True) -> Tensor",
      +[](In self, bool unbiased) { return self.std(unbiased); });
  declare_composite(
      "var.dim(Tensor self, int[] dim=[], bool unbiased=True, bool keepdim=False) -> Tensor",
      +[](In self, List dim, bool unbiased, bool keepdim) {
        return self.var(dim, unbiased, keepdim);
      });
  declare_composite(
      "std.dim(Tensor self, int[] dim=[], bool unbiased=True, bool keepdim=False) -> Tensor",
      +[](In self, List dim, bool unbiased, bool keepdim) {
        return self.std(dim, unbiased, keepdim);
      });
  declare_composite<TensorPair, In, int64_t, bool>(
      "sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor, Tensor)", sort);
  declare_composite<Tensor, In, bool, int64_t, bool>(
      "argsort.stable(Tensor self, bool stable, int dim=-1, bool descending=False) -> Tensor",
      argsort);
  declare_composite<Tensor, In>("median(Tensor self) -> Tensor", median);
  declare_composite<TensorPair, In, int64_t, bool>(
      "median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)", median);
  declare_composite<Tensor, In>("nanmedian(Tensor self) -> Tensor", nanmedian);
  declare_composite<TensorPair, In, int64_t, bool>(
      "nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)", nanmedian);
  declare_composite(
      "kthvalue(Tensor self, int k, int dim=-1, bool keepdim=False) -> (Tensor, Tensor)", kthvalue);
  declare_composite<Tensor, In, In, std::optional<int64_t>, bool, std::string_view>(
      "quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, str "
      "interpolation='linear') -> Tensor",
      quantile);
  declare_composite<Tensor, In, double, std::optional<int64_t>, bool, std::string_view>(
      "quantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, str "
      "interpolation='linear') -> Tensor",
      quantile);
  declare_composite<Tensor, In, In, std::optional<int64_t>, bool, std::string_view>(
      "nanquantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, str "
      "interpolation='linear') -> Tensor",
      nanquantile);
  declare_composite<Tensor, In, double, std::optional<int64_t>, bool, std::string_view>(
      "nanquantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, str "
      "interpolation='linear') -> Tensor",
      nanquantile);
}

}  // namespace limpid
