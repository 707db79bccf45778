// The rules of the reductions, and of the operators that work along one dimension.
#include <limpid/ops/reductions.h>
#include "interop/onnx/translate.h"

namespace limpid::to_onnx {
namespace {

using S = const Site&;

Dims axes(S s) {
  const ops::Reduced reduced(s.attribute("dim").to<std::optional<Dims>>(), s.in[0].rank());
  Dims axes;
  for (int64_t axis = 0; axis < s.in[0].rank(); ++axis) {
    if (reduced.has(axis)) axes.push_back(axis);
  }
  return axes;
}

template <class Op>
Value variance(S s, const Value& x) {
  const Value deviation = x - mean(x, axes(s));
  return sum(deviation * deviation, axes(s)) / s.op<Op>().divisor(count_over(x, axes(s)));
}

// A float32 may hold a standard deviation but not its square.
Value standard_deviation(S s) {
  const Value x = s[0];
  return cast(unary("Sqrt", variance<ops::Std>(s, cast(x, kFloat64))), x.dtype);
}

Value arg(S s, bool largest) {
  const Value x = widened(s.in[0]);
  if (s.attribute("dim").is_none()) return arg_extreme(flat(x), 0, largest);
  return arg_extreme(with_an_axis(x), s.axis(), largest);
}

Value line(S s) { return for_summing(with_an_axis(s[0]), s.axis()); }

Value softmax(S s) {
  const Value x = line(s);
  return emit("Softmax", {x}, x.sizes, {{"axis", s.axis()}});
}

// In float64, ONNX Runtime's LogSoftmax gives numbers for a line that holds a NaN.
Value log_softmax(S s) {
  const Value x = line(s);
  if (x.dtype != kFloat64) return emit("LogSoftmax", {x}, x.sizes, {{"axis", s.axis()}});
  const Value shifted = x - extreme(x, s.axis(), true);
  return shifted - unary("Log", sum(unary("Exp", shifted), s.axis()));
}

// TopK is stable, but has no place for NaN.
Value argtopk(S s) {
  const auto& op = s.op<ops::Argtopk>();
  const auto first = [&](const Value& keys, int64_t k) {
    Dims sizes = keys.sizes;
    sizes[s.axis()] = k;
    return s.builder.node("TopK", {keys, s.builder.integers(k)},
                          {like(keys.dtype, sizes), like(kInt64, sizes)},
                          {{"axis", s.axis()}, {"largest", int64_t{op.largest}}})[1];
  };
  const auto at = [&](const Value& x, const Value& order) {
    return emit("GatherElements", {x, order}, order.sizes, {{"axis", s.axis()}});
  };
  const Value x = with_an_axis(widened(s.in[0]));
  if (!is_floating(x.dtype)) return first(x, op.k);
  const Value nans = is_nan(x);
  if (x.dtype == kFloat32) {
    // float64 has room above what stands for infinity.
    return first(where(nans, kInfinity, binary("Min", cast(x, kFloat64), 1e300)), op.k);
  }
  const Value order = first(where(nans, 0, x), x.sizes[s.axis()]);
  return at(order, first(at(widened(nans), order), op.k));
}

// clang-format off
constexpr Rule kRules[]{
    {"sum.dim_IntList", [](S s) { return sum(s[0], axes(s)); }},
    {"mean.dim", [](S s) { return mean(s[0], axes(s)); }},
    {"var.correction", [](S s) { return variance<ops::Var>(s, s[0]); }},
    {"std.correction", standard_deviation},
    {"amax", [](S s) { return extreme(s[0], axes(s), true); }},
    {"amin", [](S s) { return extreme(s[0], axes(s), false); }},
    {"argmax", [](S s) { return arg(s, true); }},
    {"argmin", [](S s) { return arg(s, false); }},
    {"cumsum", [](S s) { return cumsum(with_an_axis(s[0]), s.axis()); }},
    {"softmax.int", softmax},
    {"log_softmax.int", log_softmax},
    {"argtopk", argtopk},
};
// clang-format on

}  // namespace

Rules reduction_rules() { return kRules; }

}  // namespace limpid::to_onnx
