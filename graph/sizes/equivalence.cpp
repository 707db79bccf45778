#include "graph/sizes/equivalence.h"

#include <limpid/ops/copies.h>
#include <limpid/ops/matmul.h>
#include <limpid/ops/pointwise.h>
#include <limpid/ops/reductions.h>
#include <limpid/ops/views.h>
#include "core/check.h"
#include "core/dimension_order.h"
#include "core/layouts.h"
#include "graph/ir/call_ops.h"
#include "graph/passes/absent_tangents.h"
#include "graph/passes/effects.h"
#include "graph/sizes/numbers.h"

#include <algorithm>
#include <set>

namespace limpid::sizes {
namespace {

using detail::Plan;
using detail::Program;
using Index = Plan::Index;
using Hash = std::uint64_t;
constexpr Index kNone = Plan::kNone;

template <class... Parts>
Hash hash(const Parts&... parts) {
  return Digest().add(parts...).value;
}

// The same elements in the same order, with as few dimensions as can be.
Geometry coalesced(const Geometry& from) {
  Geometry to{.offset = from.offset};
  for (int64_t d = 0; d < from.rank(); ++d) {
    if (from.sizes[d] == 1) continue;
    if (to.rank() > 0 && to.strides.back() == from.sizes[d] * from.strides[d]) {
      to.sizes.back() *= from.sizes[d];
      to.strides.back() = from.strides[d];
    } else {
      to.sizes.push_back(from.sizes[d]);
      to.strides.push_back(from.strides[d]);
    }
  }
  return to;
}

// A value, as a window on a flat list of elements that an operator has computed.
struct Content {
  Content() = default;
  Content(Hash source, const Spec& spec)
      : source(source), count(spec.numel()), window(spec.sizes, spec.dtype) {}

  /// Of its elements in row-major order, whatever its sizes.
  Hash elements() const {
    if (window.numel() == 0) return hash(window.dtype);
    if (window.numel() == count && window.offset == 0 && window.is_contiguous()) return source;
    const Geometry plain = coalesced(window);
    return hash(source, plain.sizes, plain.strides, plain.offset);
  }
  Hash with_sizes() const { return hash(elements(), window.sizes); }

  Content viewed(const BoundOp& view) const {
    const Operator& op = view.op();
    const bool fits = op.fits == nullptr || op.fits(view.attributes(), window);
    Content seen = fits ? *this : Content(elements(), window);
    op.view(view.attributes(), seen.window);
    return seen;
  }

  Hash source = 0;
  int64_t count = 0;
  Spec window;
};
using Contents = std::vector<Content>;

// The elements that `wanted` names, if they are all in a value that lies in memory as `held` says.
std::optional<Content> part_of(const Content& value, const Spec& held, const Spec& wanted) {
  if (wanted.numel() == 0) return Content(0, wanted);
  if (same_elements(held, wanted)) return value;
  const int64_t offset = wanted.offset - held.offset;
  if (held.dtype != wanted.dtype || held.extent() != held.numel() || held.overlaps_itself() ||
      offset < 0 || offset + wanted.extent() > held.numel()) {
    return {};
  }
  return value.viewed(ops::Permute{outermost_first(held.strides)})
      .viewed(ops::View{held.numel()})
      .viewed(ops::Window{wanted.sizes, wanted.strides, offset});
}

// A gradient leaves out a factor or an exponent of 1.
bool has_no_effect(const ir::Node& node) {
  const auto* product = node.as<ops::MulScalar>();
  const auto* power = node.as<ops::PowScalar>();
  return (product != nullptr || power != nullptr) &&
         (product != nullptr ? product->other : power->exponent).toDouble() == 1 &&
         node.result()->spec().dtype == node.operand(0)->spec().dtype;
}

class Evaluator {
 public:
  explicit Evaluator(std::span<const Scalar> floats) : floats_(floats) {}

  /// Adds to `effects` the calls that count though no output needs them.
  Contents run(const Graph& graph, const Contents& inputs, Digest& effects) {
    Contents table(graph.id_limit());
    const auto look_up = [&](ir::Values values) {
      Contents found;
      for (const ir::Value* value : values)
        found.push_back(value != nullptr ? table[value->id()] : Content());
      return found;
    };
    for (const ir::Value* input : graph.inputs()) table[input->id()] = inputs[input->index()];
    for (const ir::Value* each : graph.constants())
      table[each->id()] = {literal(each->constant()), each->spec()};
    std::set<Hash> checks;
    for (const ir::Node* node : graph.nodes()) {
      Hash call = 0;
      const Contents results = evaluate(*node, look_up(node->operands()), call, effects);
      for (const ir::Value* result : node->results())
        table[result->id()] = results[result->index()];
      if (call == 0) continue;
      calls.emplace_back(call, node->name());

      if (ir::has_side_effect(*node)) {
        effects.add(call);
      } else if (node->has_effect()) {
        checks.insert(call);  // Even if it is used, since all of it may be overwritten.
      }
    }
    for (const Hash check : checks) effects.add(check);
    return look_up(graph.outputs());
  }

  /// Each call that computes something, with its name.
  std::vector<std::pair<Hash, std::string>> calls;

 private:
  Scalar settled(const Scalar& number) const {
    const auto known =
        std::ranges::find_if(floats_, [&](const Scalar& each) { return agrees(each, number); });
    return known != floats_.end() ? *known : number;
  }

  Hash literal(const Tensor& tensor) const {
    if (tensor.numel() > kLongestLiteral) return hash(tensor.dtype(), digest_of(tensor));
    Digest digest;
    for (const Scalar& element : elements_of(tensor)) digest.add(settled(element));
    return digest.add(tensor.dtype()).value;
  }

  // Leaves `call` at 0 for a node that only passes elements on.
  Contents evaluate(const ir::Node& node, const Contents& in, Hash& call, Digest& effects) {
    const Operator& op = node.op();
    if (op.is<ops::CallGraph>() || op.is<ops::WithGradMode>())
      return run(*node.subgraphs()[0], in, effects);
    if (op.is<ops::Clone>() || has_no_effect(node)) return in;
    if (op.has(kView) && !op.is<ops::ViewDType>()) return {in[0].viewed(node.bound())};
    if (const auto* sum = node.as<ops::Sum>()) {
      const Spec &from = in[0].window, &to = node.result()->spec();
      if (from.dtype == to.dtype && from.numel() == to.numel())
        return {in[0].viewed(ops::View{to.sizes})};
      const ops::Reduced reduced(sum->dim, from.rank());
      call = hash(&op, in[0].elements(), to.dtype);
      for (int64_t d = 0; d < from.rank(); ++d) {
        if (from.sizes[d] != 1) call = hash(call, from.sizes[d], reduced.has(d));
      }
    } else if (op.region != nullptr) {
      const Spec& whole = node.result()->spec();
      const Content place = Content(1, whole).viewed(op.region(node.bound().attributes()));
      if (place.window.numel() == 0) return {in[0]};
      if (place.elements() == 1 && in[1].window.dtype == whole.dtype)
        return {in[1].viewed(ops::View{whole.sizes})};
      call = hash("scatter", in[0].elements(), place.elements(), in[1].elements());
    } else if (op.is<ops::Matmul>() && in[0].window.rank() == 2 && in[1].window.rank() == 2) {
      // A gradient is a * b or the transpose of bT * aT, according to an operand's strides.
      const Content left = in[1].viewed(ops::T{}), right = in[0].viewed(ops::T{});
      const Hash straight = hash(&op, in[0].with_sizes(), in[1].with_sizes()),
                 turned = hash(&op, left.with_sizes(), right.with_sizes());
      call = std::min(straight, turned);
      const Spec& result = node.result()->spec();
      if (call == straight) return {{call, result}};
      return {
          Content(call, Spec({result.sizes[1], result.sizes[0]}, result.dtype)).viewed(ops::T{})};
    } else {
      call = opaque(node, in);
    }
    Contents results;
    for (const ir::Value* result : node.results())
      results.emplace_back(hash(call, result->index()), result->spec());
    return results;
  }

  Hash opaque(const ir::Node& node, const Contents& in) {
    Digest digest;
    digest.add(&node.op(), node.writes());
    for (const Content& operand : in) digest.add(operand.with_sizes());
    for (const Argument& attribute : node.op().encode(node.bound().attributes())) {
      if (const auto* number = std::get_if<Scalar>(&attribute.value())) {
        digest.add(settled(*number));
      } else if (const auto* list = std::get_if<std::vector<double>>(&attribute.value())) {
        for (const double item : *list) digest.add(settled(item));
      } else if (const auto* body = std::get_if<Subgraph>(&attribute.value())) {
        Contents inputs;
        for (const ir::Value* input : (*body)->inputs())
          inputs.emplace_back(hash("input", input->index()), input->spec());
        for (const Content& output : run(**body, inputs, digest)) digest.add(output.with_sizes());
      } else {
        digest.add(attribute.str());
      }
    }
    return digest.value;
  }

  std::span<const Scalar> floats_;
};

// All that a caller can observe of a call, each under the words for it.
class Behaviour {
 public:
  Behaviour(const Program& program, std::span<const Scalar> floats)
      : evaluator(floats), program_(program), plan_(program.plan), names_(plan_.tensor_count) {
    identify_slots();
    for (std::size_t i = plan_.returns.size(); i-- > 0;)
      name(plan_.returns[i], text("result {}", i));
    for (const auto& [tensor, gradient] : plan_.new_gradients)
      name(gradient, "the grad of " + names_[tensor]);
    for (const ir::Value* input : program.graph.inputs()) {
      const Plan::Feed& feed = plan_.feeds[input->index()];
      const Spec window = feed.window.value_or(Spec());
      inputs_.emplace_back(
          hash(identities_[feed.slot], window.dtype, window.sizes, window.strides, window.offset),
          input->spec());
    }
    Digest effects;
    outputs_ = evaluator.run(program.graph, inputs_, effects);
    facts["the checks and side effects"] = effects.value;
    note_forward();
    if (!plan_.tangents.empty()) note_backward();
  }

  Evaluator evaluator;
  std::map<std::string, Hash> facts;

 private:
  void name(Index tensor, const std::string& words) {
    if (tensor >= std::ssize(plan_.slots)) names_[tensor] = words;
  }

  void identify_slots() {
    using Kind = Plan::Route::Kind;
    identities_.resize(plan_.slots.size());
    for (const auto& [kind, from, slot] : plan_.routes) {
      if (slot == kNone || identities_[slot] != 0) continue;
      const Hash source = kind == Kind::Held ? hash(program_.held[from].tensor.impl())
                          : kind == Kind::BaseOf || kind == Kind::GradientOf ? identities_[from]
                                                                             : from;
      identities_[slot] = hash(kind, source);
      names_[slot] = text("`{}`", plan_.slots[slot].name);
      if (kind == Kind::Argument)
        facts["the sizes of " + names_[slot]] = hash(plan_.slots[slot].spec.sizes);
    }
  }

  const Spec& spec_of(Index input) const { return program_.graph.inputs()[input]->spec(); }

  // What a place on a storage holds after the call.
  Hash content_at(Index storage, const Spec& spec) const {
    Digest unknown;
    std::optional<Content> found;
    const auto consider = [&](const Content& value, const Spec& held) {
      if (!found) found = part_of(value, held, spec);
      unknown.add(value.with_sizes(), held.strides, held.offset);
    };
    if (storage >= std::ssize(plan_.storages)) {
      const Plan::NewStorage& made = plan_.new_storages[storage - plan_.storages.size()];
      consider(outputs_[made.output], made.spec);
      // A wrong formula for a stride may leave the value no room.
      if (made.spec.overlaps_itself()) found.reset();
    } else {
      const auto is_there = [&](Index input) {
        return plan_.slots[plan_.feeds[input].slot].storage == storage;
      };
      for (const auto& [output, input] : plan_.write_backs) {
        if (is_there(input)) consider(outputs_[output], spec_of(input));
      }
      for (Index input = 0; input < std::ssize(inputs_) && !plan_.storages[storage].written;
           ++input) {
        if (is_there(input)) consider(inputs_[input], spec_of(input));
      }
    }
    return found ? found->with_sizes()
                 : unknown.add(storage, spec.dtype, spec.sizes, spec.strides, spec.offset).value;
  }

  Hash describe(Index tensor) const {
    using History = Plan::Outcome::History;
    if (tensor == kNone) return 0;
    const auto outcome = std::ranges::find(plan_.outcomes, tensor, &Plan::Outcome::tensor);
    const bool is_new = outcome != plan_.outcomes.end(), is_slot = tensor < std::ssize(plan_.slots);
    const History history = is_new ? outcome->history : History::Unchanged;
    const bool has_moved = is_new && outcome->storage != kNone;
    // A slot that requires a gradient passes it on as itself, with no tangent.
    const bool is_tracked = is_slot && (plan_.slots[tensor].tracking & Plan::kRequiresGrad) != 0;
    return hash(has_moved ? content_at(outcome->storage, outcome->spec)
                          : content_at(plan_.slots[tensor].storage, plan_.slots[tensor].spec),
                history, is_tracked);
  }

  void note_forward() {
    for (std::size_t i = 0; i < plan_.returns.size(); ++i)
      facts[text("result {}", i)] = describe(plan_.returns[i]);
    for (const auto& [tensor, gradient] : plan_.new_gradients)
      facts["the grad of " + names_[tensor]] = describe(gradient);
    for (const Plan::Outcome& outcome : plan_.outcomes) {
      if (outcome.tensor < std::ssize(plan_.slots))
        facts[names_[outcome.tensor]] = describe(outcome.tensor);
    }
    for (const auto& [output, input] : plan_.write_backs) {
      if (outputs_[output].elements() == inputs_[input].elements()) continue;
      facts["the new value of " + names_[plan_.feeds[input].slot]] =
          hash(inputs_[input].source, outputs_[output].elements());
    }
  }

  // A result's base gets a gradient only through the result, so its own tangent is left out.
  void note_backward() {
    Contents inputs(outputs_.begin() + plan_.first_saved, outputs_.end());
    const std::size_t first = inputs.size();
    inputs.resize(first + plan_.tangents.size());
    std::vector<bool> present(plan_.tangents.size());
    for (const Plan::Outcome& outcome : plan_.outcomes) {
      if (outcome.history != Plan::Outcome::History::Backward) continue;
      const std::string& name = names_[outcome.tensor];
      inputs[first + outcome.tangent] = {hash("tangent", name), outcome.spec};
      present[outcome.tangent] = !name.empty();
      if (!name.empty() && !plan_.tangents[outcome.tangent].refusal.empty())
        facts["the backward pass from " + name] = 1;
    }
    Graph backward = program_.backward;
    drop_absent_tangents(backward, present);
    Digest effects;
    const Contents gradients = evaluator.run(backward, inputs, effects);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (backward.outputs()[i] == nullptr) continue;
      const Index target = plan_.targets[i].tensor;
      Hash& fact = facts["the gradient for " + names_[target]];
      fact = hash(fact, target < std::ssize(identities_) ? identities_[target] : 0,
                  gradients[i].with_sizes());
    }
  }

  const Program& program_;
  const Plan& plan_;
  /// For each tensor that the caller can get hold of.
  std::vector<std::string> names_;
  std::vector<Hash> identities_;
  Contents inputs_, outputs_;
};

// The first of one program's calls that the other does not make, or an empty name.
std::string first_unmatched(const Evaluator& own, const Evaluator& other) {
  std::set<Hash> known;
  for (const auto& [call, name] : other.calls) known.insert(call);
  const auto found = std::ranges::find_if(
      own.calls, [&](const auto& each) { return !known.contains(each.first); });
  return found != own.calls.end() ? found->second : "";
}

}  // namespace

std::string first_other_node(const Graph& a, const Graph& b, bool counts_attributes) {
  const ir::Node *x = a.first(), *y = b.first();
  while (x != nullptr && y != nullptr && &x->op() == &y->op() &&
         (!counts_attributes || x->op().equal(x->bound().attributes(), y->bound().attributes()))) {
    x = x->next(), y = y->next();
  }
  return x != nullptr ? x->name() : y != nullptr ? y->name() : "";
}

std::string difference(const Program& traced, const Program& general,
                       std::span<const Scalar> floats) {
  const Behaviour a(traced, floats), b(general, floats);
  if (a.facts == b.facts) return "";
  const auto [x, y] = std::ranges::mismatch(a.facts, b.facts);
  const std::string fact =
      y == b.facts.end() || (x != a.facts.end() && x->first < y->first) ? x->first : y->first;
  const std::string added = first_unmatched(a.evaluator, b.evaluator),
                    lacking = first_unmatched(b.evaluator, a.evaluator);
  if (!added.empty() && added == lacking) return text("it calls {} with other arguments", added);
  if (!added.empty())
    return text("it calls {}{}", added, lacking.empty() ? " too" : " in place of " + lacking);
  if (!lacking.empty()) return text("it does not call {}", lacking);
  const std::string node = first_other_node(traced.graph, general.graph, true);
  return text("there is a difference in {}{}", fact, node.empty() ? "" : ", from " + node + " on");
}

}  // namespace limpid::sizes
