// How an operator's derivative is written; see docs/operators.md.
//
//   derive<Mul>({{in(1), [](auto& b) { return b.grad() * b.in(1); }},
//                {in(0), [](auto& b) { return b.grad() * b.in(0); }}});
//
// A derivative is written for the operator's functional (fresh) form, and is used for its other
// forms too. It only calls operators and never reads elements, so it runs under a guard, on Meta
// and in a capture, and can itself be differentiated.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::autograd {

/// A set of a call's operands and results: `in(0) | out(0)`.
class Slots {
 public:
  constexpr Slots() = default;
  constexpr explicit Slots(std::uint64_t bits) : bits_(bits) {}
  constexpr Slots operator|(Slots other) const { return Slots(bits_ | other.bits_); }
  constexpr Slots& operator|=(Slots other) { return *this = *this | other; }
  /// Whether the two have a member in common.
  constexpr bool has(Slots other) const { return (bits_ & other.bits_) != 0; }
  /// This set if `condition` holds, else the empty one.
  constexpr Slots when(bool condition) const { return condition ? *this : Slots(); }

 private:
  std::uint64_t bits_ = 0;
};

/// Operand `i`, counting each tensor of a list. Operands from 47 on share one bit.
constexpr Slots in(std::size_t i) { return Slots(1ULL << (i < 47 ? i : 47)); }
/// Operand `i` and all after it.
constexpr Slots in_from(std::size_t i) { return Slots((1ULL << 48) - (1ULL << (i < 47 ? i : 47))); }
/// Result `i`. The new values of written operands follow the operator's own results.
constexpr Slots out(std::size_t i) { return Slots(1ULL << (48 + (i < 14 ? i : 14))); }
/// All the tensors of the operator's list operand, for a joint derivative's `saves`.
constexpr Slots in_list() { return Slots(1ULL << 63); }

/// A gradient for each operand or result. An undefined tensor means no gradient.
using Gradients = Results;

class OperatorNode;

/// What a derivative knows of the call that it differentiates.
class SavedCall {
 public:
  SavedCall(const OperatorNode& node, Operands gradients, std::span<const bool> wanted)
      : node_(node), gradients_(gradients), wanted_(wanted) {}

  /// The gradient of result `i`, with that result's sizes and dtype and with any strides. It is
  /// zeros if only other results have one. Never write to it.
  Tensor grad(std::size_t i = 0) const;

  /// Operand or result `i`, which must have been saved. An absent operand is undefined.
  Tensor in(std::size_t i) const;
  Tensor out(std::size_t i = 0) const;

  // Available for every operand, saved or not.
  std::size_t operand_count() const { return wanted_.size(); }
  bool is_present(std::size_t i) const;
  /// Whether this backward pass needs the gradient of operand `i`.
  bool wants(std::size_t i) const { return i < wanted_.size() && wanted_[i]; }
  const Dims& sizes(std::size_t i) const;
  DType dtype(std::size_t i) const;
  /// Whether operand `i` is a column-major matrix, such as a transposed weight.
  bool is_column_major(std::size_t i) const;
  /// Zeros with the sizes and dtype of operand `i`.
  Tensor zeros(std::size_t i) const;

 private:
  const OperatorNode& node_;
  Operands gradients_;
  std::span<const bool> wanted_;
};

template <class Op>
struct Backward : SavedCall {
  const Op& op;  ///< The attributes.
};

/// The gradient of one operand. The engine sums it over the dimensions that the operand was
/// broadcast along and casts it to the operand's dtype. `{}` is an operand that has no gradient.
template <class Op>
struct Partial {
  Slots saves;
  Tensor (*gradient)(const Backward<Op>&) = nullptr;
};

/// An Operator's entry for the Autograd key. `derive` makes it.
struct Derivative {
  using Erased = void (*)();
  struct Rule {
    Slots saves;
    Erased gradient;
  };

  /// Marks operands and results as non-differentiable, as all that are not floating point are.
  Derivative& constant(Slots slots) {
    constants |= slots;
    return *this;
  }

  Slots constants;
  std::vector<Rule> partials;
  Tensor (*run_partial)(Erased gradient, const void* attributes, const SavedCall& call) = nullptr;
  std::function<Slots(const void* attributes, Slots wanted)> joint_saves;
  std::function<void(const void* attributes, const SavedCall& call, Gradients& gradients)> joint;
};

/// Gives the operator an empty derivative, replacing any existing one.
Derivative& reset_derivative(Operator* op, std::string_view schema);

/// A derivative with one entry for each operand, in order. Operands left off the end have no
/// gradient, so `derive<Op>({})` says that the results do not depend on the operands' values.
template <class Op>
Derivative& derive(std::initializer_list<Partial<Op>> partials) {
  Derivative& derivative = reset_derivative(detail::declared<Op>, Op::schema);
  for (const Partial<Op>& partial : partials) {
    if (partial.gradient == nullptr) derivative.constant(in(derivative.partials.size()));
    derivative.partials.push_back(
        {partial.saves, reinterpret_cast<Derivative::Erased>(partial.gradient)});
  }
  derivative.run_partial = [](Derivative::Erased gradient, const void* op, const SavedCall& call) {
    return reinterpret_cast<decltype(Partial<Op>::gradient)>(gradient)(
        {call, *static_cast<const Op*>(op)});
  };
  return derivative.constant(in_from(partials.size()));
}

/// A derivative that gives all gradients at once: for a list of operands, for shared work, or where
/// the attributes decide what is saved. `saves` is told which operands require gradients. `rule`
/// is given an undefined gradient for each operand and sets those that `wants` asks for.
template <class Op>
Derivative& derive(std::type_identity_t<Slots (*)(const Op&, Slots wanted)> saves,
                   std::type_identity_t<void (*)(const Backward<Op>&, Gradients&)> rule) {
  Derivative& derivative = reset_derivative(detail::declared<Op>, Op::schema);
  derivative.joint_saves = [saves](const void* op, Slots wanted) {
    return saves(*static_cast<const Op*>(op), wanted);
  };
  derivative.joint = [rule](const void* op, const SavedCall& call, Gradients& gradients) {
    rule({call, *static_cast<const Op*>(op)}, gradients);
  };
  return derivative;
}

}  // namespace limpid::autograd
