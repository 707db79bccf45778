#include "graph/ir/compare.h"

#include "core/check.h"
#include "kernels/loops/copy.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <cstring>

namespace limpid::ir {
namespace {

Arguments attributes_of(const Node& node) { return node.op().encode(node.bound().attributes()); }

bool same_attribute(const Argument& a, const Argument& b) {
  const auto *first = std::get_if<Subgraph>(&a.value()),
             *second = std::get_if<Subgraph>(&b.value());
  return a == b ||
         (first != nullptr && second != nullptr && first_difference(**first, **second).empty());
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes()) return false;
  if (a.is_same(b) || a.numel() == 0) return true;
  return std::memcmp(detail::data(kernels::duplicate(a, a.dtype())),
                     detail::data(kernels::duplicate(b, b.dtype())), a.nbytes()) == 0;
}

}  // namespace

bool same_call(const Node& a, const Node& b) {
  if (&a.op() != &b.op() || a.form() != b.form() || a.grad_enabled != b.grad_enabled ||
      a.changing != b.changing)
    return false;
  if (a.op().equal(a.bound().attributes(), b.bound().attributes())) return true;
  return a.op().has(kHigherOrder) &&
         std::ranges::equal(attributes_of(a), attributes_of(b), same_attribute);
}

std::size_t hash_call(const Node& node) {
  return boost::hash_value(&node.name()) ^ hash_attributes(node.bound());
}

std::size_t hash_attributes(const BoundOp& op) {
  std::size_t hash = 0;
  for (const Argument& attribute : op.op().encode(op.attributes())) {
    if (const auto* number = std::get_if<Scalar>(&attribute.value())) {
      boost::hash_combine(hash, number->to<double>());
    } else if (const auto* dims = std::get_if<Dims>(&attribute.value())) {
      boost::hash_range(hash, dims->begin(), dims->end());
    } else if (const auto* word = std::get_if<std::string>(&attribute.value())) {
      boost::hash_combine(hash, *word);
    }
  }
  return hash;
}

std::string first_difference(const Graph& a, const Graph& b) {
  std::vector<const Value*> partners(a.id_limit());
  const auto pair_up = [&](const Value* x, const Value* y) {
    partners[x->id()] = y;
    return x->spec() == y->spec();
  };
  const auto are_partners = [&](const Value* x, const Value* y) {
    if (x == nullptr || y == nullptr) return x == y;
    if (partners[x->id()] == y) return true;
    return x->constant().defined() && y->constant().defined() &&
           same_bits(x->constant(), y->constant()) && pair_up(x, y);
  };
  if (!std::ranges::equal(a.inputs(), b.inputs(), pair_up)) return "in their inputs";
  const Node *x = a.first(), *y = b.first();
  for (; x != nullptr && y != nullptr; x = x->next(), y = y->next()) {
    if (!same_call(*x, *y) || !std::ranges::equal(x->operands(), y->operands(), are_partners) ||
        !std::ranges::equal(x->results(), y->results(), pair_up)) {
      break;
    }
  }
  if (x != nullptr || y != nullptr) return text("at {}", (x != nullptr ? x : y)->name());
  return std::ranges::equal(a.outputs(), b.outputs(), are_partners) ? "" : "in their outputs";
}

}  // namespace limpid::ir
