// The rules of the pointwise operators, each of which is its formula on the model's values.
#include <limpid/ops/pointwise.h>
#include "interop/onnx/formula_values.h"
#include "interop/onnx/translate.h"

namespace limpid::to_onnx {
namespace {

using formula::Mask;
using formula::Symbol;

// An argument is rounded to `dtype` first, so that float16's 0.1 equals 0.1, unless it is a factor.
DType read_as(DType dtype, bool is_factor) {
  return is_factor && is_floating(dtype) ? computed(dtype) : dtype;
}

template <class Info, std::size_t kIndex>
auto operand(const Site& site, DType dtype) {
  const Value& x = site.in[kIndex];
  if constexpr (Info::is_condition(kIndex)) {
    return Mask{cast(x, kBool), computed(dtype)};
  } else {
    return Symbol(widened(cast(x, read_as(dtype, Info::is_factor(kIndex) && x.rank() == 0))));
  }
}

Symbol number(const Site& site, const Scalar& scalar, DType dtype, bool is_factor) {
  return {widened(site.builder.number(scalar, read_as(dtype, is_factor))), scalar};
}

Value value_of(const Symbol& result) { return result.term.value; }
Value value_of(const Mask& result) { return result.value; }

Results metas(const Site& site) {
  Results tensors;
  for (const ir::Value* operand : site.node.operands()) tensors.push_back(operand->meta());
  return tensors;
}

template <class Op>
Value by_formula(const Site& site) {
  return ops::with_formula(site.op<Op>(), [&]<class F>(const F&, const auto&... scalars) {
    using Info = ops::FormulaInfo<F>;
    const DType dtype = Info::common_dtype(metas(site), site.out.dtype, scalars...);
    return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      // Braces fix the order in which the arguments' nodes are added.
      const std::tuple arguments{operand<Info, kIndex>(site, dtype)...,
                                 number(site, scalars, dtype, Info::has(ops::kScales))...};
      return std::apply([](const auto&... each) { return value_of(F::formula(each...)); },
                        arguments);
    }
    (std::make_index_sequence<Info::tensors>());
  });
}

constexpr std::string_view name_in(std::string_view schema) {
  return schema.substr(0, schema.find('('));
}

template <class... Ops>
constexpr std::array<Rule, sizeof...(Ops)> rules_for(ops::TypeList<Ops...>) {
  return {Rule(name_in(Ops::schema), by_formula<Ops>)...};
}

constexpr std::array kRules = rules_for(ops::PointwiseOperators());

}  // namespace

Rules pointwise_rules() { return kRules; }

}  // namespace limpid::to_onnx
