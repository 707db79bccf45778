// One forward walk. A node overwrites its operand if no later reader of any alias needs the
// elements that it changes. A small reader that blocks this is copied first, to avoid a large copy.
#include "graph/compiler/reinplace.h"

#include <limpid/graph/passes.h>
#include <limpid/ops/copies.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "graph/compiler/readers.h"
#include "graph/ir/control_ops.h"
#include "graph/passes/effects.h"
#include "graph/passes/extract.h"
#include "ops/views/views.h"

namespace limpid {
namespace ir {
namespace {

using Read = Readers::Read;

std::string describe(const Node& node) {
  return node.label ? text("{} in `{}`", node.name(), *node.label) : node.name();
}

bool coincide(const Value* a, const Spec& region, const Value* b) {
  return storage_of(a) == storage_of(b) && same_elements(region, b->spec());
}

bool is_alike(const Value* a, const Value* b) {
  return a->spec().dtype == b->spec().dtype && a->spec().sizes == b->spec().sizes;
}

// The operand that result `i` is a changed or rearranged version of, if there is one.
Value* original_of(const Node& node, std::size_t i) {
  if (const auto* scan = node.as<ops::Scan>())
    return std::cmp_less(i, scan->carried) ? node.operand(i) : nullptr;
  if (node.as<ops::WhileLoop>() != nullptr) return node.operand(i);
  const bool derives =
      node.op().has(kUpdate | kPointwise | kView) && i == 0 && !node.op().writes_operands;
  return derives ? node.operand(0) : nullptr;
}

// The inputs that a branch's outputs are new values of, each taken once.
std::vector<Destination> state_of(const ops::Cond& cond) {
  std::vector<Destination> state;
  for (const Subgraph& branch : {cond.if_true, cond.if_false}) {
    for (std::size_t output = 0; output < branch->outputs().size(); ++output) {
      const Value *result = branch->outputs()[output], *at = result;
      while (at != nullptr && at->producer() != nullptr)
        at = original_of(*at->producer(), at->index());
      if (at == nullptr || !at->is_input() || !is_alike(at, result)) continue;
      if (std::ranges::none_of(state, [&](const Destination& taken) {
            return taken.output == output || taken.input == at->index();
          })) {
        state.push_back({output, at->index()});
      }
    }
  }
  return state;
}

class Reinplacer {
 public:
  Reinplacer(Imperative& result, std::span<const Destination> destinations, bool overwrites,
             Explanation& copies)
      : result_(result),
        graph_(result.graph),
        destinations_(destinations),
        overwrites_(overwrites),
        copies_(copies) {
    fixed_ = storages_of(graph_.inputs());
    for (const Destination& each : destinations)
      fixed_.erase(storage_of(graph_.inputs()[each.input]));
    fixed_.merge(storages_of(graph_.constants()));
    outside_ = storages_of(graph_.inputs());
    mark_updates();
  }

  void run() {
    readers_.add(graph_.inputs());
    // A node may hoist later views, so the next node is looked up only afterwards.
    for (Node* node = graph_.first(); node != nullptr;) {
      if (has_fixed_region(*node) && write_region(node)) {
        graph_.erase(std::exchange(node, node->next()));
        graph_.update_meta();
        continue;
      }
      if (node->op().writes_operands) {
        write_operands(node);
      } else if (node->op().has(kHigherOrder)) {
        write_state(node);
      } else if (node->op().has(kUpdate | kPointwise) && !has_fixed_region(*node)) {
        write_first(node);
      }
      graph_.update_meta();
      readers_.add(node->results());
      node = node->next();
    }
    write_back();
  }

 private:
  // Marks the values that end up in a larger tensor or an input. Only those are worth computing in
  // part of a storage, or in an input's.
  void mark_updates() {
    is_update_.resize(graph_.id_limit());
    for (const Destination& each : destinations_)
      is_update_[graph_.outputs()[each.output]->id()] = true;
    for (const Node* node = graph_.last(); node != nullptr; node = node->previous()) {
      if (has_fixed_region(*node)) is_update_[node->operand(1)->id()] = true;
      const bool passes_on = node->op().writes_operands || node->as<ops::Cond>() != nullptr;
      for (const Value* result : node->results()) {
        if (!is_update_[result->id()]) continue;
        if (const Value* original = original_of(*node, result->index()))
          is_update_[original->id()] = true;
        for (const Value* operand :
             node->operands().first(passes_on ? node->operands().size() : 0)) {
          if (operand != nullptr) is_update_[operand->id()] = true;
        }
      }
    }
  }

  bool is_worth_it(const Value* target, const Value* result) const {
    return is_update_[result->id()] || (!outside_.contains(storage_of(target)) &&
                                        same_elements(target->spec(), result->spec()) &&
                                        storage_of(target)->size() == bytes_of(target));
  }

  // Lets the node write `region` of its operand, by copying fewer than `budget` bytes. Returns why
  // that is impossible, or an empty string.
  std::string make_way(Node* node, std::size_t operand, const Spec& region, int64_t budget) {
    const Value* target = node->operand(operand);
    if (!overwrites_) return "reinplacing is off";
    if (fixed_.contains(storage_of(target))) {
      return outside_.contains(storage_of(target)) ? "the old value is an input that is not written"
                                                   : "the old value is a constant";
    }
    if (target->spec().overlaps_itself()) return "elements of the old value share memory";
    std::vector<Read> reads = readers_.needing(*node, target, region);
    for (std::size_t i = 0; i < node->operands().size(); ++i) {
      Value* other = node->operand(i);
      // The other operand counts as a reader: in add(x, t(x)), writing x[0][1] would change an
      // element that is still to be read as t(x)[1][0].
      if (i != operand && other != nullptr && storage_of(other) == storage_of(target) &&
          overlap(other->spec(), region) &&
          !(node->op().has(kPointwise) && !node->op().writes_operands &&
            coincide(target, region, other))) {
        reads.push_back({other, node});
      }
    }
    std::unordered_set<const Value*> seen;
    std::erase_if(reads, [&](const Read& read) { return !seen.insert(read.value).second; });
    for (const Read& read : reads) {
      if ((budget -= bytes_of(read.value)) <= 0 || read.value == target) return reason(read, *node);
    }
    for (const Read& read : reads) {
      note(*node, read.value, reason(read, *node));
      set_aside(read.value, node);
    }
    return {};
  }

  static std::string reason(const Read& read, const Node& writer) {
    if (read.node == &writer) return "another operand overlaps what is written";
    return read.node == nullptr ? "the old value is returned or saved for backward"
                                : "the old value is read later by " + describe(*read.node);
  }

  void note(const Node& node, const Value* copied, std::string why) {
    copies_.copies.push_back({describe(node), bytes_of(copied), std::move(why)});
  }

  Value* copy_of(Value* value, Node* before) {
    Value* copy = graph_.add(ops::Clone{}, {value}, before)->result();
    readers_.add({&copy, 1});
    return copy;
  }

  // Hoists a later view above `before`.
  void bring_forward(Value* value, Node* before) {
    Node* view = value->producer();
    if (view == nullptr || view->precedes(*before)) return;
    bring_forward(view->operand(0), before);
    graph_.move(view, before);
    readers_.add(view->results());
  }

  void set_aside(Value* value, Node* writer) {
    bring_forward(value, writer);
    Value* copy = copy_of(value, writer);
    for (const Use& use : std::vector(value->uses().begin(), value->uses().end())) {
      if (use.node == nullptr) {
        graph_.set_output(use.index, copy);
      } else if (!use.node->precedes(*writer)) {
        graph_.set_operand(use.node, use.index, copy);
      }
    }
    graph_.update_meta();
  }

  void write_first(Node* node) {
    const Value *target = node->operand(0), *result = node->result();
    const bool is_update = node->op().has(kUpdate);
    if (node->as<ops::Clone>() != nullptr || node->results().size() != 1 ||
        !is_alike(target, result))
      return;
    if (!is_update && !is_worth_it(target, result)) return;
    const std::string why =
        is_update && outside_.contains(storage_of(target)) &&
                !fixed_.contains(storage_of(target)) && !is_update_[result->id()]
            ? "the result is not what the input becomes"
            : make_way(node, 0, target->spec(), is_update ? bytes_of(target) : 0);
    if (why.empty()) {
      graph_.set_call(node, node->bound(), Form::InPlace);
    } else if (is_update) {
      note(*node, target, why);
    }
  }

  // Returns whether the scatter is no longer needed.
  bool write_region(Node* node) {
    const Spec region = *scattered_region(*node);
    Value* target = node->operand(0);
    if (!coincide(target, region, node->operand(1))) {
      const std::string why = make_way(node, 0, region, bytes_of(target));
      if (!why.empty()) return note(*node, target, why), false;
      const BoundOp view = node->op().region(node->bound().attributes());
      Value* const operands[]{graph_.add(view, {target}, node)->result(), node->operand(1)};
      graph_.insert(ops::Copy{}, Form::InPlace, operands, node)->label = node->label;
    }
    graph_.replace_uses(node->result(), target);
    return true;
  }

  // Makes the operand safe for the node to overwrite, by copying it if necessary.
  void own(Node* node, std::size_t operand) {
    Value* value = node->operand(operand);
    const std::string why = make_way(node, operand, value->spec(), bytes_of(value));
    if (why.empty()) return;
    note(*node, value, why);
    graph_.set_operand(node, operand, copy_of(value, node));
  }

  void write_operands(Node* node) {
    const std::size_t count = node->operands().size();
    for (std::size_t i = 0; i < count; ++i) {
      if (node->operand(i) != nullptr && node->op().schema.parameter_of(i, count).is_written)
        own(node, i);
    }
    graph_.set_call(node, node->bound(), Form::InPlace);
  }

  void write_state(Node* node) {
    const auto* scan = node->as<ops::Scan>();
    const auto* cond = node->as<ops::Cond>();
    const auto* loop = node->as<ops::WhileLoop>();
    if (scan == nullptr && cond == nullptr && loop == nullptr) return;
    const std::size_t first = cond != nullptr ? 1 : 0;
    std::vector<Destination> state;
    if (cond != nullptr) {
      state = state_of(*cond);
      std::erase_if(state, [&](const Destination& each) {
        return !is_update_[node->result(each.output)->id()] ||
               fixed_.contains(storage_of(node->operand(1 + each.input)));
      });
    }
    for (std::size_t i = 0;
         cond == nullptr && std::cmp_less(i, scan != nullptr ? scan->carried : loop->carried);
         ++i) {
      state.push_back({i, i});
    }
    for (const Destination& each : state) own(node, first + each.input);
    graph_.update_meta();

    Specs layouts;
    for (const Value* operand : node->operands().subspan(first)) layouts.push_back(operand->spec());
    Imperative::Bodies& bodies = result_.bodies[node];
    std::vector<Destination> destinations = state;
    for (const Value* result : node->results()) {
      if (std::ranges::count(state, result->index(), &Destination::output) > 0) continue;
      bodies.results.push_back(result->index());
      destinations.push_back({result->index(), layouts.size()});
      layouts.push_back(result->spec());
    }
    for (std::size_t i = 0; scan != nullptr && i < layouts.size(); ++i) {
      const bool has_rows = i >= node->operands().size() ||
                            (i >= state.size() && std::cmp_less(i, scan->carried + scan->scanned));
      if (has_rows) layouts[i].sizes.erase_at(0), layouts[i].strides.erase_at(0);
    }
    for (const Subgraph& subgraph : node->subgraphs()) {
      if (loop == nullptr || !bodies.graphs.empty()) {
        bodies.graphs.push_back(lower(*subgraph, layouts, destinations));
        continue;
      }
      Specs with_predicate = layouts;
      with_predicate.push_back({subgraph->outputs()[0]->spec().sizes, kBool});
      std::vector<Destination> shifted{{0, layouts.size()}};
      for (const Destination& each : destinations) shifted.push_back({each.output + 1, each.input});
      bodies.graphs.push_back(lower(*subgraph, with_predicate, shifted));
    }
    for (const Destination& each : state) {
      graph_.replace_uses(node->result(each.output), node->operand(first + each.input));
    }
  }

  Imperative lower(const Graph& subgraph, Specs layouts,
                   std::span<const Destination> destinations) {
    std::vector<Tensor> metas;
    for (Spec& layout : layouts) {
      layout.offset = 0;
      metas.push_back(detail::make_meta(layout));
    }
    Graph body = extract(subgraph, subgraph.inputs(), subgraph.outputs(), metas,
                         nodes_with_effects(subgraph));
    while (body.inputs().size() < metas.size()) body.add_input(metas[body.inputs().size()]);
    return reinplace(std::move(body), destinations, overwrites_, copies_);
  }

  void write_back() {
    const auto is_there = [&](const Destination& each) {
      const Value* input = graph_.inputs()[each.input];
      return coincide(input, input->spec(), graph_.outputs()[each.output]);
    };
    StorageSet changing;
    std::vector<bool> stays(graph_.outputs().size());
    for (const Destination& each : destinations_) {
      stays[each.output] = is_there(each);
      if (!stays[each.output]) changing.insert(storage_of(graph_.inputs()[each.input]));
    }
    // Outputs that the write-backs would clobber are copied first, as when two inputs are swapped.
    for (std::size_t i = 0; i < stays.size(); ++i) {
      Value* output = graph_.outputs()[i];
      if (output == nullptr || stays[i] || !changing.contains(storage_of(output))) continue;
      copies_.copies.push_back(
          {"write-back", bytes_of(output), "the value lies in an input that is overwritten"});
      graph_.set_output(i, copy_of(output, nullptr));
    }
    for (const auto& [output, input] : destinations_) {
      Value* const operands[]{graph_.inputs()[input], graph_.outputs()[output]};
      if (!stays[output]) graph_.insert(ops::Copy{}, Form::InPlace, operands);
      if (!stays[output] && !graph_.input_name(input).empty()) {
        copies_.copies.push_back(
            {"write-back", bytes_of(operands[0]),
             text("the new value of `{}` is made elsewhere", graph_.input_name(input))});
      }
      graph_.set_output(output, operands[0]);
    }
  }

  Imperative& result_;
  Graph& graph_;
  std::span<const Destination> destinations_;
  bool overwrites_;
  Explanation& copies_;
  Readers readers_;
  /// The inputs' storages, and those that nothing may write.
  StorageSet outside_, fixed_;
  Marks is_update_;
};

}  // namespace

Imperative reinplace(Graph graph, std::span<const Destination> destinations, bool overwrites,
                     Explanation& copies) {
  Imperative result{std::move(graph)};
  run_pass(
      "reinplace", [&](Graph&) { Reinplacer(result, destinations, overwrites, copies).run(); },
      result.graph);
  return result;
}

}  // namespace ir

}  // namespace limpid
