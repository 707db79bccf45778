// Checks a program against everything that binding, the write-back and the backward node assume.
#include "core/check.h"
#include "graph/sizes/family.h"

#include <algorithm>
#include <unordered_map>

namespace limpid::detail {
namespace {

using Index = Plan::Index;
using Kind = Plan::Route::Kind;
using History = Plan::Outcome::History;
constexpr Index kNone = Plan::kNone;
constexpr unsigned kAllTracking = 2 * Plan::kViewedWithoutGrad - 1;

template <class Table>
decltype(auto) at(Table&& table, Index index, const char* what) {
  require(index >= 0 && index < std::ssize(table), "there is no {} {}", what, index);
  return table[index];
}

void require_like(const ir::Value& value, const Spec& spec, const char* what) {
  require(value.spec().dtype == spec.dtype && value.spec().sizes == spec.sizes,
          "expected {} to be a {}, got a {}", what, spec, value.spec());
}

void require_signature(const Signature& signature, const Graph& graph) {
  require(signature.inputs.size() == graph.inputs().size() &&
              signature.outputs.size() == graph.outputs().size(),
          "expected the signature to have the graph's {} inputs and {} outputs",
          graph.inputs().size(), graph.outputs().size());
  for (const Signature::Output& output : signature.outputs) {
    require(!output.input || *output.input < signature.inputs.size(),
            "the signature names an input that it does not have");
  }
}

// Calls `visit` with the position of each input that the graph writes.
template <class Visit>
void for_written_inputs(const Graph& graph, const Visit& visit) {
  std::unordered_map<const Storage*, std::size_t> inputs;
  for (const ir::Value* input : graph.inputs()) {
    inputs.emplace(&input->meta().impl()->storage(), input->index());
  }
  for (const ir::Node* node : graph.nodes()) {
    for (const ir::Value* result : node->writes() ? node->results() : ir::Values()) {
      const auto found = inputs.find(&result->meta().impl()->storage());
      if (found != inputs.end()) visit(found->second);
    }
  }
}

void require_pure_subgraphs(const Graph& graph) {
  for (const ir::Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs()) {
      for_written_inputs(*subgraph, [](std::size_t) { fail("a subgraph writes to its input"); });
      require_pure_subgraphs(*subgraph);
    }
  }
}

class Verifier {
 public:
  explicit Verifier(const Program& program)
      : program_(program), plan_(program.plan), graph_(program.graph) {}

  void run() {
    require_signature(program_.signature, graph_);
    require_signature(program_.backward_signature, program_.backward);
    check_routes();
    check_slots();
    check_feeds();
    check_outputs();
    check_outcomes();
    check_gradients();
    check_backward();
  }

 private:
  /// What is known of a place in the call's table of tensors, at this point of a call.
  struct Entry {
    bool exists = false, has_outcome = false, is_new_leaf = false;
    /// Null unless a call checks or sets it.
    const Spec* spec = nullptr;
    /// Its bases and gradients, and the length of the longest chain of those once it is measured.
    std::vector<Index> keeps;
    int chain = 0;
  };

  Entry& existing(Index tensor) {
    Entry& entry = at(table_, tensor, "tensor");
    require(entry.exists, "tensor {} is used before it is found or made", tensor);
    return entry;
  }

  const Plan::Slot& checked_slot(Index number) {
    const Plan::Slot& slot = at(plan_.slots, number, "slot");
    require(slot.checks_geometry && table_[number].exists, "slot {} is used but not checked",
            number);
    return slot;
  }

  void check_routes() {
    const auto made = std::ranges::count_if(
        plan_.outcomes, [&](auto& outcome) { return outcome.tensor >= std::ssize(plan_.slots); });
    require(plan_.tensor_count == std::ssize(plan_.slots) + made, "expected {} tensors, got {}",
            plan_.slots.size() + made, plan_.tensor_count);
    table_.resize(plan_.tensor_count);
    Index arguments = 0;
    for (const auto& [kind, from, slot] : plan_.routes) {
      if (kind == Kind::Argument) require(from == arguments++, "the arguments are out of order");
      if (kind == Kind::Held) at(program_.held, from, "held tensor");
      if (kind == Kind::BaseOf || kind == Kind::GradientOf) existing(from);
      if (slot == kNone) continue;
      const Plan::Slot& found = at(plan_.slots, slot, "slot");
      table_[slot].exists = true;
      table_[slot].spec = found.checks_geometry ? &found.spec : nullptr;
      if (kind == Kind::BaseOf || kind == Kind::GradientOf) table_[from].keeps.push_back(slot);
      if (kind != Kind::BaseOf) checked_slot(slot);
    }
    require(arguments == plan_.argument_count, "expected {} arguments, got {}", arguments,
            plan_.argument_count);
    for (const auto& [from, to] : plan_.separations) existing(from), existing(to);
  }

  void check_slots() {
    std::vector<Index> firsts(plan_.storages.size(), kNone);
    for (Index number = 0; const Plan::Slot& slot : plan_.slots) {
      Index& first = at(firsts, slot.storage, "storage");
      const Plan::Storage& storage = plan_.storages[slot.storage];
      require(!storage.by_value || storage.read_only || !slot.checks_geometry || first == kNone,
              "slot {} shares a storage that is changed by value", number);
      if (slot.checks_geometry && first == kNone) first = number;
      require((slot.tracking & ~(slot.tracking_mask & kAllTracking)) == 0,
              "slot {} expects what no tensor can be", number);
      require_within(slot.spec, plan_.storages[slot.storage].final_bytes);
      ++number;
    }
    for (Index number = 0; const Plan::Storage& storage : plan_.storages) {
      require(storage.slot == firsts[number], "storage {} does not name its first slot", number);
      require(0 <= storage.bytes && storage.bytes <= storage.final_bytes, "storage {} shrinks",
              number);
      require(!(storage.read_only && storage.written) && !(storage.by_value && storage.addressed),
              "storage {} is used in ways that exclude each other", number);
      if (storage.slot != kNone || storage.addressed || storage.versions > 0 || storage.written ||
          storage.saved) {
        checked_slot(storage.slot);
      }
      ++number;
    }
  }

  // A call's own storages may be smaller than the capture's, which the write-back checks.
  static void require_within(const Spec& spec, int64_t bytes) {
    require(spec.storage_bytes() <= bytes, "a {} needs {} bytes, but its storage has {}", spec,
            spec.storage_bytes(), bytes);
  }

  const Plan::Storage& storage_of_input(std::size_t input) const {
    return plan_.storages[plan_.slots[plan_.feeds[input].slot].storage];
  }

  // Passes trust the inputs' Meta tensors for their layouts and for what they share.
  void check_feeds() {
    require(plan_.feeds.size() == graph_.inputs().size(), "expected {} feeds, got {}",
            graph_.inputs().size(), plan_.feeds.size());
    std::unordered_map<const void*, const void*> partners;
    for (const ir::Value* input : graph_.inputs()) {
      const Plan::Feed& feed = plan_.feeds[input->index()];
      const Spec spec = feed.window.value_or(checked_slot(feed.slot).spec);
      const Plan::Storage* storage = &storage_of_input(input->index());
      const Storage* meta = &input->meta().impl()->storage();
      require_within(spec, storage->final_bytes);
      require(!storage->by_value || (!feed.window && !spec.overlaps_itself()),
              "input {} cannot be given by value", input->index());
      require(input->spec() == spec && partners.emplace(storage, meta).first->second == meta &&
                  partners.emplace(meta, storage).first->second == storage,
              "input {} of the graph is not laid out as the tensor that it is given",
              input->index());
    }
    for_written_inputs(graph_, [&](std::size_t input) { require_written(input); });
    require_pure_subgraphs(graph_);
  }

  void require_written(std::size_t input) const {
    require(storage_of_input(input).written, "input {} is written, but not marked so", input);
  }

  void check_outputs() {
    const ir::Values outputs = graph_.outputs();
    require(plan_.first_saved >= 0 && plan_.first_saved <= std::ssize(outputs) &&
                std::ranges::count(outputs, nullptr) == 0,
            "expected a value in each of at least {} outputs", plan_.first_saved);
    std::vector<const ir::Value*> left(outputs.begin(), outputs.begin() + plan_.first_saved);
    const auto take = [&](Index output, const Spec& spec) {
      const ir::Value* value = std::exchange(at(left, output, "output"), nullptr);
      require(value != nullptr, "output {} is used twice", output);
      require_like(*value, spec, "an output");
    };
    for (const auto& [output, input] : plan_.write_backs) {
      take(output, at(graph_.inputs(), input, "input")->spec());
      require_written(input);
    }
    for (const Plan::NewStorage& storage : plan_.new_storages) {
      take(storage.output, storage.spec);
      require_within(storage.spec, storage.bytes);
    }
  }

  int64_t bytes_of(Index storage) {
    const auto outside = static_cast<Index>(plan_.storages.size());
    if (storage >= outside) return at(plan_.new_storages, storage - outside, "new storage").bytes;
    checked_slot(at(plan_.storages, storage, "storage").slot);
    require(!plan_.storages[storage].by_value, "storage {} is given by value, but viewed", storage);
    return plan_.storages[storage].final_bytes;
  }

  void check_outcomes() {
    for (const Plan::Outcome& outcome : plan_.outcomes) {
      if (outcome.base != kNone) existing(outcome.base);
      Entry& entry = at(table_, outcome.tensor, "tensor");
      require(!entry.has_outcome, "tensor {} has two outcomes", outcome.tensor);
      const bool is_slot = outcome.tensor < std::ssize(plan_.slots);
      if (is_slot) existing(outcome.tensor);
      if (is_slot && outcome.storage == kNone) {
        require(checked_slot(outcome.tensor).spec == outcome.spec,
                "slot {} both keeps and changes its geometry", outcome.tensor);
      } else {
        require_within(outcome.spec, bytes_of(outcome.storage));
      }
      entry.exists = entry.has_outcome = true;
      entry.is_new_leaf = outcome.history == History::Leaf;
      entry.spec = &outcome.spec;
      if (!is_slot && outcome.base != kNone) entry.keeps.push_back(outcome.base);
      if (outcome.history == History::Leaf || outcome.history == History::Backward) {
        require(is_floating(outcome.spec.dtype), "a {} cannot require a gradient", outcome.spec);
      }
      if (outcome.history == History::Backward) {
        const Spec& tangent = at(plan_.tangents, outcome.tangent, "tangent").spec;
        require(tangent.dtype == outcome.spec.dtype && tangent.sizes == outcome.spec.sizes,
                "expected tangent {} to be a {}, got a {}", outcome.tangent, outcome.spec, tangent);
      }
    }
    for (const Index tensor : plan_.returns) {
      if (tensor != kNone) existing(tensor);
    }
  }

  void check_gradients() {
    for (const auto& [tensor, gradient] : plan_.new_gradients) {
      existing(tensor);
      if (gradient != kNone) existing(gradient), table_[tensor].keeps.push_back(gradient);
    }
    for (Entry& entry : table_) measure_chain(entry, 0);
  }

  // A tensor frees its base and its gradient recursively, and leaks if they form a cycle.
  int measure_chain(Entry& entry, int before) {
    constexpr int kLongest = 64;
    require(before + entry.chain < kLongest, "a tensor's bases and gradients lead back to it");
    if (entry.chain > 0) return entry.chain;
    int longest = 0;
    for (const Index kept : entry.keeps) {
      longest = std::max(longest, measure_chain(table_[kept], before + 1));
    }
    return entry.chain = longest + 1;
  }

  void check_backward() {
    const Graph& backward = program_.backward;
    const ir::Values saved = graph_.outputs().subspan(plan_.first_saved);
    require(backward.inputs().size() == saved.size() + plan_.tangents.size() &&
                backward.outputs().size() == plan_.targets.size() &&
                (!plan_.tangents.empty() || (saved.empty() && plan_.targets.empty())),
            "expected a backward graph of {} saved values and {} tangents that gives {} gradients",
            saved.size(), plan_.tangents.size(), plan_.targets.size());
    for (const ir::Value* input : backward.inputs()) {
      const std::size_t i = input->index();
      require_like(*input,
                   i < saved.size() ? saved[i]->spec() : plan_.tangents[i - saved.size()].spec,
                   "an input of the backward graph");
    }
    for (std::size_t i = 0; i < plan_.targets.size(); ++i) {
      const auto& [tensor, is_new_leaf] = plan_.targets[i];
      require(!is_new_leaf || existing(tensor).is_new_leaf, "tensor {} is no new leaf", tensor);
      const Spec& spec = is_new_leaf ? *table_[tensor].spec : checked_slot(tensor).spec;
      if (const ir::Value* gradient = backward.outputs()[i])
        require_like(*gradient, spec, "a gradient");
    }
    for (const Plan::Tangent& tangent : plan_.tangents) {
      for (const Index target : tangent.targets) at(plan_.targets, target, "target");
      for (const Index other : tangent.passes_through) at(plan_.tangents, other, "tangent");
      for (const Index storage : tangent.storages) {
        require(is_saved(storage), "storage {} is read by a backward pass, but not saved", storage);
      }
    }
    // A write would survive the pruning of the absent tangents that it reads.
    for (const ir::Node* node : backward.nodes()) {
      require(!node->writes(), "expected a backward graph with no writes, got {}", node->name());
    }
    require_pure_subgraphs(backward);
  }

  bool is_saved(Index storage) const {
    const auto outside = static_cast<Index>(plan_.storages.size());
    return storage < outside ? at(plan_.storages, storage, "storage").saved
                             : at(plan_.new_storages, storage - outside, "new storage").saved;
  }

  const Program& program_;
  const Plan& plan_;
  const Graph& graph_;
  std::vector<Entry> table_;
};

}  // namespace

void verify_plan(const Program& program) { Verifier(program).run(); }

void verify(const Program& program) {
  program.graph.verify();
  program.backward.verify();
  verify_plan(program);
  if (program.family) verify_family(program);
}

}  // namespace limpid::detail
