// The rules of the operators that read or write where a tensor of indexes, or a mask, says.
#include "ops/indexing/indexing.h"
#include "interop/onnx/translate.h"

namespace limpid::to_onnx {
namespace {

using S = const Site&;

// ---- Along one dimension -----------------------------------------------------------------------

// The part of `x` that has the positions of `index`, and all of the dimension `apart`.
Value cropped(const Value& x, const Value& index, int64_t apart = -1) {
  Value part = with_an_axis(x);
  for (int64_t axis = 0; axis < index.rank(); ++axis) {
    if (axis != apart) part = slice(part, axis, 0, index.sizes[axis]);
  }
  return part;
}

Value gather(S s) {
  const Value index = with_an_axis(s.in[1]);
  return emit("GatherElements", {cropped(s.in[0], index, s.axis()), index}, index.sizes,
              {{"axis", s.axis()}});
}

Value scatter(S s, const Value& source, bool add = false) {
  if (s.in[1].numel() == 0) return s.in[0];
  const Value index = with_an_axis(s.in[1]);
  return put(with_an_axis(s.in[0]), s.axis(), index, cropped(source, index), add);
}

Value put_slices(S s, const Value& source, bool add = false) {
  const Value self = with_an_axis(s.in[0]);
  Dims sizes = self.sizes;
  sizes[s.axis()] = s.in[1].numel();
  return put(self, s.axis(), expand(along(s.in[1], s.axis(), self.rank()), sizes),
             expand(source, sizes), add);
}

Value index_add(S s) {
  return put_slices(s, scaled(s[2], s.attribute("alpha").to<Scalar>()), true);
}

// ---- With a list of indices --------------------------------------------------------------------

bool is_mask(const Value& index) { return index && ops::is_mask_dtype(index.dtype); }

// What the first operand's `indices` select.
class Selected {
 public:
  Selected(S s, std::size_t count)
      : s_(s), indices_(s.in.data() + 1, count), selection_(select(s, count)) {}

  bool is_empty() const {
    const auto has_none = [](const Value& index) { return index && index.numel() == 0; };
    return s_.in[0].numel() == 0 || std::ranges::any_of(indices_, has_none);
  }

  // The only index and its axis, or else an absent value.
  std::pair<Value, int64_t> sole() const {
    const auto is_present = [](const Value& index) { return static_cast<bool>(index); };
    if (std::ranges::count_if(indices_, is_present) != 1) return {};
    const auto found = std::ranges::find_if(indices_, is_present);
    return {*found, found - indices_.begin()};
  }

  // The row-major position of each selected element.
  Value places() const {
    Builder& b = s_.builder;
    const Spec self(s_.in[0].sizes, kInt64);
    const int64_t rank = std::ssize(selection_.sizes), picks = std::ssize(selection_.picks);
    Value picked = b.number(0, kInt64);
    int64_t dim = 0;
    for (const Value& index : indices_) {
      const int64_t last = dim + (is_mask(index) ? index.rank() - 1 : 0),
                    stride = self.strides[last];
      if (is_mask(index)) {
        picked = picked + scaled(true_positions(index), stride);
      } else if (index) {
        // A look-up takes indexes from the end, and fails on those that are out of range.
        picked = picked + take(range(b, self.sizes[dim], 0, stride), 0, index);
      }
      dim = last + 1;
    }
    Dims sizes = Dims::filled(selection_.before, 1);
    sizes.append(picked.sizes);
    sizes.resize(rank, 1);
    Value all = reshape(picked, sizes);
    for (int64_t i = 0; i < std::ssize(selection_.whole); ++i) {
      const int64_t whole = selection_.whole[i];
      const int64_t axis = std::cmp_less(i, selection_.before) ? i : i + picks;
      all = all + along(range(b, self.sizes[whole], 0, self.strides[whole]), axis, rank);
    }
    return all;
  }

 private:
  static ops::Selection select(S s, std::size_t count) {
    Results metas;
    for (const ir::Value* index : s.node.operands().subspan(1, count)) {
      metas.push_back(index != nullptr ? index->meta() : Tensor());
    }
    return {s.in[0].sizes, metas};
  }

  static Value true_positions(const Value& mask) {
    return flat(mask.builder->node("NonZero", {flat(mask)}, {like(kInt64, {1, kUnknown})})[0]);
  }

  S s_;
  std::span<const Value> indices_;
  ops::Selection selection_;
};

Value index(S s) {
  const Selected selected(s, s.in.size() - 1);
  const auto [index, axis] = selected.sole();
  return index ? take(s.in[0], axis, index) : take(flat(s.in[0]), 0, selected.places());
}

Value index_put(S s) {
  const Selected selected(s, s.in.size() - 2);
  const Value &self = s.in[0], values = cast(s.in.back(), self.dtype);
  const bool adds = s.op<ops::IndexPut>().accumulate;
  if (selected.is_empty() || values.numel() == 0) return self;
  if (const auto [mask, axis] = selected.sole();
      is_mask(mask) && s.builder.always(values.numel() == 1) && !adds) {
    Dims sizes = mask.sizes;
    sizes.resize(self.rank() - axis, 1);
    return where(reshape(cast(mask, kBool), sizes), reshape(values, {}), self);
  }
  const Value places = selected.places();
  const Value wide = values.dtype == kBFloat16 ? widened(values) : values;
  const Value spread = emit("Expand", {wide, emit("Shape", {places}, places.rank())}, places.sizes);
  return put(flat(self), 0, flat(places), cast(flat(spread), self.dtype), adds);
}

Value index_sum(S s) {
  const Selected selected(s, s.in.size() - 1);
  if (selected.is_empty()) return filled(s.builder, s.out.sizes, 0, s.out.dtype);
  const Value taken = take(flat(s[0]), 0, selected.places());
  const int64_t added = taken.rank() - s.out.rank();
  Dims axes;
  for (int64_t axis = 0; axis < taken.rank(); ++axis) {
    if (axis < added || s.builder.always(s.out.sizes[axis - added] == 1)) axes.push_back(axis);
  }
  return sum(taken, axes);
}

// clang-format off
constexpr Rule kRules[]{
    {"embedding", [](S s) { return take(s.in[0], 0, s.in[1]); }},
    {"index_select", [](S s) { return take(with_an_axis(s.in[0]), s.axis(), flat(s.in[1])); }},
    {"index_add", index_add},
    {"index_copy", [](S s) { return put_slices(s, s.in[2]); }},
    {"index_fill.int_Scalar", [](S s) { return put_slices(s, s.number("value")); }},
    {"gather", gather},
    {"scatter.src", [](S s) { return scatter(s, s.in[2]); }},
    {"scatter.value", [](S s) { return scatter(s, expand(s.number("value"), s.in[1].sizes)); }},
    {"scatter_add", [](S s) { return scatter(s, s.in[2], true); }},
    {"index", index},
    {"index_put", index_put},
    {"index_sum", index_sum},
    {"nonzero", "the sizes of a graph's values cannot depend on data"},
};
// clang-format on

}  // namespace

Rules index_rules() { return kRules; }

}  // namespace limpid::to_onnx
