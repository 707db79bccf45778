// The rules of the operators that place elements by their positions alone: views and their
// inverses, copies, arrangements and factories.
#include <limpid/ops/manipulation.h>
#include "core/check.h"
#include "core/dimension_order.h"
#include "interop/onnx/translate.h"
#include "ops/views/views.h"

namespace limpid::to_onnx {
namespace {

using S = const Site&;

// ---- Views and their inverses ------------------------------------------------------------------

// Where a view lies on a contiguous first operand.
Spec placed(S s, const BoundOp& view) {
  Spec spec(s.in[0].sizes, s.in[0].dtype);
  view.op().view(view.attributes(), spec);
  return spec;
}

BoundOp region(S s) { return s.node.op().region(s.node.bound().attributes()); }

// The first index along the axis that a `select` or a `slice` shows.
int64_t start_of(S s, const BoundOp& view) {
  return placed(s, view).offset / Spec(s.in[0].sizes, kBool).strides[s.axis()];
}

Value any_view(S s) {
  const Spec view = placed(s, s.node.bound());
  const Value elements = flat(s.in[0]);
  if (s.builder.always(view.is_contiguous())) return slice(elements, 0, view.offset, view.numel());
  return take(elements, 0, positions(s.builder, view));
}

Value any_scatter(S s) {
  if (s.in[1].numel() == 0) return s.in[0];
  const Value where = positions(s.builder, placed(s, region(s)));
  return put(flat(s.in[0]), 0, flat(where), flat(cast(s.in[1], s.out.dtype)));
}

Value select(S s) {
  return take(s.in[0], s.axis(), s.builder.number(start_of(s, s.node.bound()), kInt64));
}

Value slice_view(S s) {
  return slice(s.in[0], s.axis(), start_of(s, s.node.bound()), s.out.sizes[s.axis()],
               s.op<ops::Slice>().step);
}

// Puts the source between what lies before and after `count` slices.
Value splice(S s, int64_t count) {
  const Value& self = s.in[0];
  const int64_t axis = s.axis(), start = start_of(s, region(s)), end = start + count;
  Dims sizes = self.sizes;
  sizes[axis] = count;
  return concat({slice(self, axis, 0, start), reshape(cast(s.in[1], self.dtype), sizes),
                 slice(self, axis, end, self.sizes[axis] - end)},
                axis);
}

Value slice_scatter(S s) {
  const bool is_one_run = s.attribute("step").to<int64_t>() == 1 && s.in[1].numel() > 0;
  return is_one_run ? splice(s, s.in[1].sizes[s.axis()]) : any_scatter(s);
}

Value transpose(S s) {
  const auto& [first, second] = s.op<ops::Transpose>();
  const Value x = with_an_axis(s.in[0]);
  Dims order = all_dims(x.rank());
  std::swap(order[wrap_dim(first, x.rank())], order[wrap_dim(second, x.rank())]);
  return permute(x, order);
}

Value permute_view(S s) {
  Dims order = s.op<ops::Permute>().dims;
  for (int64_t& axis : order) axis = wrap_dim(axis, s.out.rank());
  return permute(s.in[0], order);
}

Value view_dtype(S s) {
  require(s.in[0].dtype == s.out.dtype,
          "opset 17 cannot read the bits of {} as {}; convert the values with to", s.in[0].dtype,
          s.out.dtype);
  return s.in[0];
}

// ---- Arrangements ------------------------------------------------------------------------------

Value cat(S s) {
  Values parts;
  for (const Value& part : s.in) {
    if (!s.builder.always(part.numel() == 0)) parts.push_back(cast(part, s.out.dtype));
  }
  return concat(parts, wrap_dim(s.op<ops::Cat>().dim, s.out.rank()));
}

// Each dimension gets one before it, along which it is repeated.
Value repeat(S s) {
  const Dims& repeats = s.op<ops::Repeat>().repeats;
  Dims single, repeated;
  for (std::size_t d = 0; d < repeats.size(); ++d) {
    const int64_t size = s.out.sizes[d] / repeats[d];
    single.append(Dims{1, size});
    repeated.append(Dims{repeats[d], size});
  }
  return expand(reshape(s.in[0], single), repeated);
}

Value flip(S s) {
  Value x = with_an_axis(s.in[0]);
  for (const int64_t dim : s.op<ops::Flip>().dims) {
    x = slice(x, wrap_dim(dim, x.rank()), x.size(dim) - 1, x.size(dim), -1);
  }
  return x;
}

Value triangle(S s, int64_t upper) {
  const int64_t diagonal =
      std::clamp(s.attribute("diagonal").to<int64_t>(), -s.in[0].size(-2), s.in[0].size(-1));
  return emit("Trilu", {s[0], s.builder.number(diagonal, kInt64)}, s.out.sizes, {{"upper", upper}});
}

Value pad(S s) {
  const Dims& amounts = s.op<ops::ConstantPad>().pad;
  const int64_t rank = s.out.rank();
  Value x = s[0];
  Dims pads = Dims::filled(2 * rank, 0);
  for (int64_t i = 0; 2 * i < std::ssize(amounts); ++i) {
    const int64_t axis = rank - 1 - i, before = amounts[2 * i], after = amounts[2 * i + 1];
    const int64_t start = std::max<int64_t>(-before, 0),
                  end = x.sizes[axis] + std::min<int64_t>(after, 0);
    if (end <= start) return expand(s.number("value"), s.out.sizes);
    x = slice(x, axis, start, end - start);
    pads[axis] = std::max<int64_t>(before, 0);
    pads[rank + axis] = std::max<int64_t>(after, 0);
  }
  if (s.builder.always(x.sizes == s.out.sizes)) return x;
  return emit("Pad", {x, s.builder.integers(pads), widened(s.number("value"))}, s.out.sizes);
}

Value arange(S s) {
  if (!s.builder.has_dynamic_sizes()) return precomputed(s);
  const auto start = s.attribute("start").to<Scalar>(), step = s.attribute("step").to<Scalar>();
  const Value counted = range(s.builder, s.out.sizes[0]);
  return scaled(start.is_floating() || step.is_floating() ? cast(counted, kFloat64) : counted,
                step) +
         start;
}

// The second half counts back from the end, which is then exact.
Value linspace(S s) {
  if (!s.has_changing_numbers()) return precomputed(s);
  const auto bound = [&](const char* name) {
    const auto given = s.attribute(name).to<Scalar>();
    return s.builder.number(is_floating(s.out.dtype) ? given : Scalar(given.to<int64_t>()),
                            kFloat64);
  };
  const Value start = bound("start"), end = bound("end");
  const Value i = cast(range(s.builder, s.out.sizes[0]), kFloat64);
  const Value last = s.builder.number(s.out.sizes[0] - 1, kFloat64), step = (end - start) / last;
  const Value early = start + step * i, late = end - step * (last - i);
  const Value any = where(i * 2 < last, early, late);
  return where(i > 0, any, start);
}

Value eye(S s) {
  return equal(along(range(s.builder, s.out.sizes[0]), 0, 2), range(s.builder, s.out.sizes[1]));
}

// clang-format off
constexpr Rule kRules[]{
    {"alias detach view squeeze squeeze.dim unsqueeze clone _to_copy", [](S s) { return s.in[0]; }},
    {"t", [](S s) { return s.out.rank() < 2 ? s.in[0] : transposed(s.in[0]); }},
    {"transpose.int", transpose},
    {"permute", permute_view},
    {"expand", [](S s) { return expand(s.in[0], s.out.sizes); }},
    {"select.int", select},
    {"slice.Tensor", slice_view},
    {"diagonal unfold window", any_view},
    {"view.dtype", view_dtype},
    {"select_scatter", [](S s) { return splice(s, 1); }},
    {"slice_scatter", slice_scatter},
    {"diagonal_scatter unfold_scatter window_scatter", any_scatter},
    {"as_strided resize_ set_.source_Tensor", "ONNX has no storage to address; use window, as a capture does"},

    {"copy", [](S s) { return expand(s.in[1], s.out.sizes); }},
    {"fill.Scalar", [](S s) { return expand(s.number("value"), s.out.sizes); }},
    {"full full_like", [](S s) { return expand(s.number("fill_value"), s.out.sizes); }},
    {"empty", [](S s) { return filled(s.builder, s.out.sizes, 0, s.out.dtype); }},
    {"arange.start_step", arange},
    {"linspace", linspace},
    {"eye.m", eye},
    {"rand.generator randn.generator bernoulli.generator randint.generator randperm.generator multinomial.generator",
     "ONNX cannot draw the numbers of limpid's generator; draw them outside and pass them as an input"},

    {"cat", cat},
    {"repeat", repeat},
    {"flip", flip},
    {"tril", [](S s) { return triangle(s, 0); }},
    {"triu", [](S s) { return triangle(s, 1); }},
    {"constant_pad_nd", pad},
};
// clang-format on

}  // namespace

Rules layout_rules() { return kRules; }

}  // namespace limpid::to_onnx
