#include "graph/compiler/recording/lowering.h"

#include <limpid/ops/scatters.h>
#include "core/check.h"
#include "core/layouts.h"
#include "functionalize/scope.h"
#include "graph/capture/graph_builder.h"
#include "graph/compiler/recording/view_steps.h"
#include "ops/creation/factories.h"

#include <algorithm>

namespace limpid::recording {
namespace {

using detail::functional::Scope;
using detail::functional::SpecHash;
using detail::functional::ViewNode;
using Kind = Lowered::Source::Kind;

class Lowering {
 public:
  Lowering(const Record& record, const Changes& changes, Inputs inputs)
      : record_(record), changes_(changes), memories_(record.memories.size()) {
    lowered_.anchors.resize(record.places.size(), kNone);
    for (Index place = 0; place < record.places.size(); ++place) {
      if (record.places[place].memory == kNone) continue;
      Memory& memory = memory_of(place);
      const Record::Memory& recorded = record.memories[record.places[place].memory];
      const Spec spec = record.spec(place);
      if (memory.first == kNone) memory.first = place;
      if (memory.covering == kNone && covers(spec, recorded.storage->size()))
        memory.covering = place;
      memory.is_whole |=
          recorded.made || inputs == Inputs::Storages ||
          (recorded.written && (inputs == Inputs::WrittenStorages || changes.offsets[place] ||
                                spec != record.spec(memory.first)));
    }
  }

  Lowered run() && {
    for (Index entry = 0; entry < record_.entries.size(); ++entry) replay(entry);
    for (Index i = 0; i < memories_.size(); ++i) {
      if (!record_.memories[i].written || !record_.memories[i].kept) continue;
      Memory& memory = memories_[i];
      builder_.graph.add_output(value_of(memory.root));
      lowered_.outputs.push_back({i, memory.root.spec(), memory.input, std::move(memory.written)});
    }
    lowered_.graph = std::move(builder_.graph);
    return std::move(lowered_);
  }

 private:
  struct Memory {
    Index first = kNone, covering = kNone, input = kNone;
    /// Whether its tensors are views of `root`. If not, each is an input.
    bool is_whole = false;
    Tensor root;
    /// Each with the first place that used it.
    std::unordered_map<Spec, std::pair<Tensor, Index>, SpecHash> tensors;
    std::vector<Spec> written;
  };

  Memory& memory_of(Index place) { return memories_[record_.places[place].memory]; }
  bool moves(Index place) { return changes_.offsets[place] && memory_of(place).is_whole; }

  ir::Value* value_of(const Tensor& tensor) {
    const ExcludeGuard beneath(Key::Functionalize);
    return builder_.find(scope_.value_of(tensor));
  }
  Tensor wrap(const Spec& spec, ir::Value* value) {
    return scope_.wrap(spec, builder_.admit(value));
  }

  Tensor add_input(Index memory, Index place, Spec spec) {
    spec.offset = 0;
    lowered_.inputs.push_back({memory, place});
    const Tensor tensor = wrap(spec, builder_.graph.add_input(spec, text("input{}", memory)));
    if (record_.memories[memory].written) {
      memories_[memory].input = lowered_.inputs.size() - 1;
      memories_[memory].root = tensor;
    }
    return tensor;
  }

  Spec flat(Index place) const {
    const int64_t bytes = record_.memories[record_.places[place].memory].storage->size();
    const DType dtype = record_.spec(place).dtype;
    return {bytes / element_size(dtype), dtype};
  }

  const Tensor& root_for(Index place) {
    Memory& memory = memory_of(place);
    if (memory.root.defined()) return memory.root;
    const Index number = record_.places[place].memory;
    const int64_t bytes = record_.memories[number].storage->size();
    const Spec spec = memory.covering != kNone ? record_.spec(memory.covering) : flat(place);
    return memory.root = add_input(number, kNone, covers(spec, bytes) ? spec : Spec(bytes, kUInt8));
  }

  // The tensor at `spec` on the storage of a place.
  Tensor view_at(Index place, const Spec& spec) {
    const Tensor& root = root_for(place);
    if (same_elements(root.spec(), spec)) return root;
    Tensor& view = memory_of(place).tensors[spec].first;
    if (view.defined()) return view;
    auto& storage = scope_.storage_of(root);
    detail::Ref<ViewNode> node;  // If it stays null, the scope makes the view a window.
    if (covers(root.spec(), storage.storage().size())) {
      if (const auto steps = view_steps(root.spec(), spec)) {
        node = detail::Ref<ViewNode>::share(&Scope::node_of(root, storage));
        for (const BoundOp& step : *steps) node = take_step(*node, step);
      }
    }
    view = detail::restride(root, spec);
    scope_.attach(view, storage, std::move(node));
    return view;
  }

  ir::Value* add_changing(const BoundOp& op, ir::Values operands, Lowered::Source source) {
    ir::Node* node = builder_.graph.insert(op, Form::Fresh, operands);
    mark(*node, source);
    return node->result();
  }
  void mark(ir::Node& node, Lowered::Source source) {
    node.changing = lowered_.sources.size();
    lowered_.sources.push_back(source);
  }

  Tensor tensor_for(Index place) {
    if (record_.places[place].memory == kNone) return {};
    Memory& memory = memory_of(place);
    const Spec spec = record_.spec(place);
    if (spec.numel() == 0) return call(ops::Empty{spec.sizes, spec.dtype});
    if (memory.is_whole && !moves(place)) return view_at(place, spec);
    lowered_.anchors[place] = place;
    if (moves(place)) {  // A copy, which `put_back` returns if it is written.
      const Lowered::Source source{Kind::ReadOfPlace, place};
      ir::Value* all = value_of(view_at(place, flat(place)));
      ir::Value* part = add_changing(window_for(record_, source), {&all, 1}, source);
      return wrap(part->spec(), part);
    }
    if (changes_.offsets[place]) return add_input(record_.places[place].memory, place, spec);
    auto& [tensor, first] = memory.tensors[spec];
    if (!tensor.defined()) tensor = add_input(record_.places[place].memory, first = place, spec);
    lowered_.anchors[place] = first;
    return tensor;
  }

  void put_back(Index place, const Tensor& part) {
    const Tensor all = view_at(place, flat(place));
    const Lowered::Source source{Kind::WriteOfPlace, place};
    auto& storage = scope_.prepare_write(all);
    ir::Value* const operands[]{value_of(all), value_of(part)};
    storage.write(Scope::node_of(all, storage),
                  builder_.admit(add_changing(window_for(record_, source), operands, source)));
  }

  // The scope would turn `fill` into `full`, which has other attributes.
  Results call_without_self(Index entry, const Call& call) {
    const Tensor& self = call.operands[0];
    ir::Value* any = builder_.graph.add(ops::Empty{self.sizes(), self.dtype()}, {})->result();
    ir::Value* value = add_changing(call.bound(), {&any, 1}, {Kind::Entry, entry});
    const Tensor result = wrap(value->spec(), value);
    if (!call.writes()) return {result};
    call.written()[0]->copy_(result);
    return {};
  }

  Results call_changing(Index entry, const Call& call) {
    if (call.op->has(kIgnoresSelf)) return call_without_self(entry, call);
    // With the operands up to date, the call's own node comes first.
    for (const Tensor& operand : call.operands) {
      if (operand.defined()) value_of(operand);
    }
    for (const Tensor* written : call.written()) scope_.prepare_write(*written);
    const ir::Node* before = builder_.graph.last();
    Results results = dispatch(call);
    ir::Node* own = builder_.graph.last();
    while (own != before && &own->op() != call.op) own = own->previous();
    require(own != before, "expected a node for {}", call.name());
    mark(*own, {Kind::Entry, entry});
    return results;
  }

  void replay(Index number) {
    const Record::Entry& entry = record_.entries[number];
    Results tensors;
    for (Index i = entry.first_place; i < entry.first_result; ++i) tensors.push_back(tensor_for(i));
    const Call call = entry.call(tensors);
    const Results results =
        changes_.attributes[number] ? call_changing(number, call) : dispatch(call);
    for (const Tensor* written : call.written()) {
      const Index place = entry.first_place + (written - tensors.data());
      if (written->numel() == 0) continue;
      moves(place) ? put_back(place, *written)
                   : memory_of(place).written.push_back(written->spec());
    }
    for (Index i = entry.first_result; i < entry.end; ++i) {
      const Tensor& result = results[i - entry.first_result];
      const Spec spec = record_.spec(i);
      require(spec.storage_bytes() == record_.memories[record_.places[i].memory].storage->size(),
              "the storage of a result has grown");
      memory_of(i).root =
          same_elements(result.spec(), spec) ? result : wrap(spec, value_of(result));
    }
  }

  const Record& record_;
  const Changes& changes_;
  Lowered lowered_;

  detail::Setting<detail::ThreadState> fresh_state_{detail::thread_state, {.included = Key::Meta}};
  detail::GraphBuilder builder_;
  Scope scope_;
  std::vector<Memory> memories_;
};

}  // namespace

Lowered lower(const Record& record, const Changes& changes, Inputs inputs) {
  return Lowering(record, changes, inputs).run();
}

BoundOp window_for(const Record& record, Lowered::Source source) {
  const Spec spec = record.spec(source.index);
  if (source.kind == Kind::ReadOfPlace) return ops::Window{spec.sizes, spec.strides, spec.offset};
  return ops::WindowScatter{spec.sizes, spec.strides, spec.offset};
}

}  // namespace limpid::recording
