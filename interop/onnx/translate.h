// Translates a graph node by node, each by the rule that its operator's name finds. Internal to the
// library.
//
// A rule may give its results in any dtype and any sizes of the right count: they are cast and
// reshaped to the node's. It is not asked about a node whose results are all empty, or whose
// operands are.
#pragma once

#include <limpid/graph/graph.h>
#include "interop/onnx/algebra.h"

namespace limpid::to_onnx {

/// The node that is being translated.
struct Site {
  Builder& builder;
  const ir::Node& node;
  /// The operands as they are.
  Values in;
  /// Of the first result.
  const Spec& out;

  template <class Op>
  const Op& op() const {
    return *node.as<Op>();
  }
  /// The attribute of that name in the schema.
  Argument attribute(std::string_view name) const;
  /// That attribute as a constant of the first result's dtype.
  Value number(std::string_view name) const {
    return builder.number(attribute(name).to<Scalar>(), out.dtype);
  }
  /// Whether one of the attributes that are single numbers depends on dynamic sizes.
  bool has_changing_numbers() const;
  /// The attribute "dim", as an axis of the first operand.
  int64_t axis() const;
  /// Operand `i` as the kernel sees it: in the first result's dtype, and widened for arithmetic.
  Value operator[](std::size_t i) const { return widened(cast(in[i], out.dtype)); }
};

struct Rule {
  constexpr Rule(std::string_view names, Value (*one)(const Site&)) : names(names), one(one) {}
  constexpr Rule(std::string_view names, Values (*all)(const Site&)) : names(names), all(all) {}
  constexpr Rule(std::string_view names, const char* refusal) : names(names), refusal(refusal) {}

  /// The operators' names in their schemas, with spaces between.
  std::string_view names;
  Value (*one)(const Site&) = nullptr;
  Values (*all)(const Site&) = nullptr;
  /// Why ONNX cannot say them.
  const char* refusal = nullptr;
};
using Rules = std::span<const Rule>;

Rules control_rules();
Rules image_rules();
Rules index_rules();
Rules layer_rules();
Rules layout_rules();
Rules pointwise_rules();
Rules reduction_rules();

/// Null for a composite, which no graph holds, and for a user's operator.
const Rule* rule_for(const Operator& op);

/// Adds the graph's nodes to the builder's current block, and gives its outputs.
Values translate(Builder& builder, const Graph& graph, const Values& inputs);

/// The node's results, by its operator's decomposition. That is the rule where there is no other.
Values decomposed(const Site& site);

/// The node's first result, by its own kernel. No operand may have an element.
Value precomputed(const Site& site);

}  // namespace limpid::to_onnx
