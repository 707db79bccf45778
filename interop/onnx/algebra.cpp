#include "interop/onnx/algebra.h"
#include "core/dimension_order.h"

#include <algorithm>

namespace limpid::to_onnx {
namespace {

// How many float32 terms a runtime may be left to add. It adds one after another, which over
// millions of terms is off by 1%; along the last axis, it does so in several lanes at once. Short
// sums stay in float32, which is faster and which every device has.
constexpr int64_t kLongestRun = 256, kLongestRow = 16384, kLongestDotProduct = 65536;

// As `broadcast_sizes`, for sizes that are known to fit and may be kUnknown.
Dims broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Dims sizes = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    int64_t& size = sizes[a.size() - b.size() + i];
    if (size == 1 || (size == kUnknown && b[i] != 1)) size = b[i];
  }
  return sizes;
}

Value value_of(const Term& term, const Value& model) {
  return term.value ? term.value : model.builder->number(term.number, model.dtype);
}

Values values_of(const Term& a, const Term& b) {
  return {value_of(a, b.value), value_of(b, a.value)};
}

Value emit_as(DType dtype, const char* type, const Values& inputs, const Dims& sizes,
              Attributes attributes = {}) {
  return inputs[0].builder->node(type, inputs, {like(dtype, sizes)}, std::move(attributes))[0];
}

bool is_empty(const Value& x) { return std::ranges::count(x.sizes, 0) > 0; }

Dims resized(Dims sizes, const Dims& axes, int64_t size) {
  for (const int64_t axis : axes) sizes[axis] = size;
  return sizes;
}

Value reduce(const char* type, const Value& x, const Dims& axes) {
  return axes.empty() ? x : emit(type, {x}, resized(x.sizes, axes, 1), {{"axes", axes}});
}

}  // namespace

Value emit(const char* type, const Values& inputs, const Dims& sizes, Attributes attributes) {
  // ONNX Runtime crashes on a LayerNormalization whose absent bias is listed.
  const Values listed(inputs.begin(), inputs.end() - (inputs.back() ? 0 : 1));
  return emit_as(inputs[0].dtype, type, listed, sizes, std::move(attributes));
}

Value cast(const Value& x, DType dtype) {
  if (!x || x.dtype == dtype) return x;
  // A float outside a narrow integer's range wraps around, as an integer does.
  const bool wraps = is_floating(x.dtype) && is_integer(dtype) && element_size(dtype) < 4;
  const Value from = wraps ? cast(x, kInt64) : x;
  return emit_as(dtype, "Cast", {from}, x.sizes, {{"to", dtype}});
}

Value widened(const Value& x) { return cast(x, computed(x.dtype)); }
Value unary(const char* type, const Value& x) { return emit(type, {x}, x.sizes); }

Value binary(const char* type, const Term& a, const Term& b, Attributes attributes) {
  return emit(type, values_of(a, b), broadcast(a.value.sizes, b.value.sizes),
              std::move(attributes));
}

Value compare(const char* type, const Term& a, const Term& b) {
  return emit_as(kBool, type, values_of(a, b), broadcast(a.value.sizes, b.value.sizes));
}

Value where(const Value& condition, const Term& a, const Term& b) {
  const Values both = values_of(a, b);
  const Value yes = widened(both[0]), no = widened(both[1]);
  const Dims sizes = broadcast(condition.sizes, broadcast(yes.sizes, no.sizes));
  return cast(emit_as(yes.dtype, "Where", {condition, yes, no}, sizes), both[0].dtype);
}

Value is_nan(const Value& x) {
  return is_floating(x.dtype) ? emit_as(kBool, "IsNaN", {x}, x.sizes)
                              : filled(*x.builder, x.sizes, false, kBool);
}

Value scaled(const Value& x, const Scalar& factor) {
  return x.builder->always(factor.to<double>() == 1) ? x : x * factor;
}

Value operator+(const Term& a, const Term& b) { return binary("Add", a, b); }
Value operator-(const Term& a, const Term& b) { return binary("Sub", a, b); }
Value operator*(const Term& a, const Term& b) { return binary("Mul", a, b); }
Value operator/(const Term& a, const Term& b) { return binary("Div", a, b); }
Value operator<(const Term& a, const Term& b) { return compare("Less", a, b); }
Value operator>(const Term& a, const Term& b) { return compare("Greater", a, b); }
Value equal(const Term& a, const Term& b) { return compare("Equal", a, b); }
Value operator&(const Value& a, const Value& b) { return binary("And", a, b); }
Value operator|(const Value& a, const Value& b) { return binary("Or", a, b); }
Value operator~(const Value& x) { return unary("Not", x); }

Value reshape(const Value& x, const Dims& sizes) {
  if (x.builder->always(x.sizes == sizes)) return x;
  if (std::ranges::count(sizes, 0) > 0) return filled(*x.builder, sizes, 0, x.dtype);
  return emit("Reshape", {x, x.builder->integers(sizes)}, sizes);
}

Value flat(const Value& x) {
  return reshape(x, std::ranges::count(x.sizes, kUnknown) > 0 ? kUnknown : x.numel());
}

Value with_an_axis(const Value& x) { return x.rank() == 0 ? flat(x) : x; }

Value along(const Value& x, int64_t axis, int64_t rank) {
  return reshape(x, resized(Dims::filled(rank, 1), axis, x.numel()));
}

Value expand(const Value& x, const Dims& sizes) {
  if (x.builder->always(x.numel() == product(sizes)) || product(sizes) == 0)
    return reshape(x, sizes);
  const Value from = x.dtype == kBFloat16 ? widened(x) : x;
  return cast(emit("Expand", {from, x.builder->integers(sizes)}, sizes), x.dtype);
}

Value permute(const Value& x, const Dims& order) {
  Dims sizes;
  for (const int64_t axis : order) sizes.push_back(x.sizes[axis]);
  return std::ranges::is_sorted(order) ? x : emit("Transpose", {x}, sizes, {{"perm", order}});
}

Value transposed(const Value& x) {
  Dims order = all_dims(x.rank() - 2);
  order.append(Dims{x.rank() - 1, x.rank() - 2});
  return permute(x, order);
}

Value slice(const Value& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Builder& b = *x.builder;
  if (b.always(count == x.sizes[axis] && step > 0)) return x;
  const int64_t last = start + (count - 1) * step;
  const int64_t end = step > 0 ? std::max(last + 1, start) : last > 0 ? last - 1 : INT64_MIN;
  const Dims sizes = resized(x.sizes, axis, count);
  if (b.always(count == 0)) return filled(b, sizes, 0, x.dtype);
  return emit("Slice", {x, b.integers(start), b.integers(end), b.integers(axis), b.integers(step)},
              sizes);
}

Value concat(const Values& parts, int64_t axis) {
  Values kept = parts;
  std::erase_if(kept,
                [&](const Value& part) { return part.builder->always(part.sizes[axis] == 0); });
  if (kept.size() <= 1) return kept.empty() ? parts[0] : kept[0];
  int64_t size = 0;
  for (const Value& part : kept) size += part.sizes[axis];
  return emit("Concat", kept, resized(kept[0].sizes, axis, size), {{"axis", axis}});
}

Value take(const Value& x, int64_t axis, const Value& index) {
  Dims sizes = x.sizes.slice(0, axis);
  sizes.append(index.sizes);
  sizes.append(x.sizes.slice(axis + 1));
  return emit("Gather", {x, index}, sizes, {{"axis", axis}});
}

Value put(const Value& x, int64_t axis, const Value& index, const Value& updates, bool add) {
  if (is_empty(index)) return x;
  if (!add) return emit("ScatterElements", {x, index, updates}, x.sizes, {{"axis", axis}});
  return emit("ScatterElements", {widened(x), index, widened(updates)}, x.sizes,
              {{"axis", axis}, {"reduction", "add"}});
}

Value filled(Builder& builder, const Dims& sizes, const Scalar& number, DType dtype) {
  if (product(sizes) != 0) return expand(builder.number(number, dtype), sizes);
  if (builder.are_steady(sizes)) return builder.constant(detail::allocate({sizes, dtype}));
  const Value one = widened(builder.number(number, dtype));
  return cast(emit("Expand", {one, builder.integers(sizes)}, sizes), dtype);
}

Value range(Builder& builder, int64_t count, int64_t start, int64_t step) {
  if (step == 0 || builder.always(count <= 1)) return filled(builder, count, start, kInt64);
  const auto number = [&](int64_t n) { return builder.number(n, kInt64); };
  return emit("Range", {number(start), number(start + count * step), number(step)}, count);
}

Value positions(Builder& builder, const Geometry& geometry) {
  Value sum = builder.number(geometry.offset, kInt64);
  for (int64_t d = 0; d < geometry.rank(); ++d) {
    if (builder.always(geometry.sizes[d] == 1)) continue;
    sum =
        sum + along(range(builder, geometry.sizes[d], 0, geometry.strides[d]), d, geometry.rank());
  }
  return reshape(sum, geometry.sizes);
}

int64_t count_over(const Value& x, const Dims& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.sizes[axis];
  return count;
}

Value for_summing(const Value& x, const Dims& axes) {
  const int64_t count = count_over(x, axes);
  const int64_t first = axes.empty() ? x.rank() : std::ranges::min(axes);
  const bool is_row = count == count_over(x, dims_from(first, x.rank()));
  const bool is_long = count < 0 || count > (is_row ? kLongestRow : kLongestRun);
  return x.dtype == kFloat32 && !x.builder->always(!is_long) ? cast(x, kFloat64) : x;
}

Value sum(const Value& x, const Dims& axes) {
  const Dims sizes = resized(x.sizes, axes, 1);
  if (x.builder->always(sizes == x.sizes)) return x;
  if (is_empty(x)) return filled(*x.builder, sizes, 0, x.dtype);
  if (is_floating(x.dtype) || count_over(x, axes) < 0) {
    return cast(emit("ReduceSum", {for_summing(x, axes), x.builder->integers(axes)}, sizes),
                x.dtype);
  }
  // ONNX Runtime's ReduceSum takes integers through a double. The end of a running sum is exact,
  // but a size that depends on data may leave it no end.
  Value total = x;
  for (const int64_t axis : axes) {
    if (!x.builder->always(x.sizes[axis] == 1))
      total = take(cumsum(total, axis), axis, x.builder->integers(-1));
  }
  return total;
}

Value cumsum(const Value& x, int64_t axis) {
  const bool is_long = x.dtype == kFloat32 && !x.builder->always(x.sizes[axis] <= kLongestRun);
  const Value terms = is_long ? cast(x, kFloat64) : x;
  return cast(emit("CumSum", {terms, x.builder->number(axis, kInt64)}, x.sizes), x.dtype);
}

Value mean(const Value& x, const Dims& axes) {
  if (is_empty(x)) return filled(*x.builder, resized(x.sizes, axes, 1), kNan, x.dtype);
  return cast(reduce("ReduceMean", for_summing(x, axes), axes), x.dtype);
}

Value any(const Value& x, const Dims& axes) {
  return cast(reduce("ReduceMax", cast(x, kInt32), axes), kBool);
}

Value extreme(const Value& x, const Dims& axes, bool largest) {
  const Value found = reduce(largest ? "ReduceMax" : "ReduceMin", x, axes);
  return is_floating(x.dtype) ? where(any(is_nan(x), axes), kNan, found) : found;
}

Value arg_extreme(const Value& x, int64_t axis, bool largest) {
  const Value found = emit_as(kInt64, largest ? "ArgMax" : "ArgMin", {x}, resized(x.sizes, axis, 1),
                              {{"axis", axis}});
  if (!is_floating(x.dtype)) return found;
  const Value nans = is_nan(x);
  return where(any(nans, axis), arg_extreme(widened(nans), axis, true), found);
}

Value matmul(const Value& a, const Value& b) {
  Dims sizes = broadcast(a.sizes.slice(0, a.rank() - 2), b.sizes.slice(0, b.rank() - 2));
  sizes.append(Dims{a.size(-2), b.size(-1)});
  if (is_empty(a) || is_empty(b)) return filled(*a.builder, sizes, 0, a.dtype);
  const DType dtype = a.dtype == kFloat32 && !a.builder->always(a.size(-1) <= kLongestDotProduct)
                          ? kFloat64
                          : a.dtype;
  return cast(emit("MatMul", {cast(a, dtype), cast(b, dtype)}, sizes), a.dtype);
}

}  // namespace limpid::to_onnx
