#include "graph/device/program.h"

#include <limpid/ops/decompositions.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/scatters.h>
#include "dispatch/forms.h"
#include "graph/capture/graph_builder.h"
#include "graph/device/contents.h"
#include "graph/device/stages.h"

namespace limpid::devices {
namespace {

using recording::Index;
using recording::Lowered;
using recording::Record;
using Kind = Lowered::Source::Kind;

Results numbers_of_entry(const Record& record, Index number) {
  const Record::Entry& entry = record.entries[number];
  Results metas;
  for (Index i = entry.first_place; i < entry.end_of_operands(); ++i) {
    metas.push_back(record.places[i].memory != recording::kNone ? detail::make_meta(record.spec(i))
                                                                : Tensor());
  }
  return numbers_of({&entry.op.op(), entry.op.attributes(), metas});
}

// What changes in a node from run to run, as 0-dim CPU tensors.
Results numbers_for(const Record& record, Lowered::Source source) {
  if (source.kind == Kind::Entry) return numbers_of_entry(record, source.index);
  return {full({}, record.places[source.index].offset, kInt64)};
}

// The positions in a flat storage of a window that starts at `offset`.
Tensor positions(const Dims& sizes, const Dims& strides, const Tensor& offset) {
  const Tensor from_start = arange(Geometry{sizes, strides}.extent());
  return ops::call_copy(ops::Window{sizes, strides, 0}, from_start).view({-1}) + offset;
}

Tensor with_numbers(const Call& call, Operands numbers) {
  const Operands in = call.operands;
  if (const auto* read = call.as<ops::Window>()) {
    return in[0].index_select(0, positions(read->size, read->stride, numbers[0])).view(read->size);
  }
  if (const auto* write = call.as<ops::WindowScatter>()) {
    return in[0].index_copy(0, positions(write->size, write->stride, numbers[0]), in[1].view({-1}));
  }
  return decompose_with_numbers(call, numbers);
}

// Replaces a changing node by nodes that take its numbers from new inputs.
void lift(Graph& graph, ir::Node& node, ir::Values numbers) {
  const detail::Setting<detail::ThreadState> fresh(detail::thread_state, {.included = Key::Meta});
  detail::GraphBuilder builder;
  std::vector<ir::Value*> inputs;
  const auto stand_ins = [&](ir::Values values) {
    Results tensors;
    for (ir::Value* value : values) {
      Tensor& tensor = tensors.emplace_back();
      if (value == nullptr) continue;
      inputs.push_back(value);
      tensor =
          builder.admit(builder.graph.add_input(Spec(value->spec().sizes, value->spec().dtype)));
    }
    return tensors;
  };
  const Results operands = stand_ins(node.operands());
  builder.graph.add_output(builder.find(with_numbers(node.call(operands), stand_ins(numbers))));
  graph.replace_uses(node.result(), graph.splice(builder.graph, inputs, &node)[0]);
  graph.erase(&node);
}

class DeviceProgram final : public recording::RecordedProgram {
 public:
  DeviceProgram(Port& port, const Record& record, recording::Changes changes)
      : RecordedProgram(record, std::move(changes), recording::Inputs::Storages) {
    Graph& graph = lowered_.graph;
    std::vector<std::vector<ir::Value*>> numbers;
    for (const Lowered::Source& source : lowered_.sources) {
      std::vector<ir::Value*>& inputs = numbers.emplace_back();
      for (const Tensor& number : numbers_for(record, source))
        inputs.push_back(graph.add_input(number.spec()));
      number_counts_.push_back(inputs.size());
    }
    for (ir::Node* node : graph.nodes()) {
      if (node->changing) lift(graph, *node, numbers[*node->changing]);
    }
    std::vector<std::optional<std::size_t>> replaced(lowered_.outputs.size());
    for (std::size_t i = 0; i < replaced.size(); ++i) {
      if (lowered_.outputs[i].input != recording::kNone) replaced[i] = lowered_.outputs[i].input;
    }
    stages_.emplace(port, std::move(graph), replaced);
  }

  bool holds_for(const Record& record) const override {
    if (!RecordedProgram::holds_for(record)) return false;
    for (std::size_t i = 0; i < number_counts_.size(); ++i) {
      if (numbers_for(record, lowered_.sources[i]).size() != number_counts_[i]) return false;
    }
    return true;
  }

  void run(const Record& record, bool& /*has_written*/) const override {
    const auto value_of = [&](Index memory) -> Tensor& {
      return contents_of(*record.memories[memory].storage).value;
    };
    Results inputs;
    for (const Lowered::Input& input : lowered_.inputs) inputs.push_back(value_of(input.memory));
    for (const Lowered::Source& source : lowered_.sources)
      inputs.append(numbers_for(record, source));
    std::vector<Tensor> outputs = stages_->run(inputs);
    for (std::size_t i = 0; i < lowered_.inputs.size(); ++i)
      value_of(lowered_.inputs[i].memory) = inputs[i];
    for (std::size_t i = 0; i < outputs.size(); ++i)
      value_of(lowered_.outputs[i].memory) = std::move(outputs[i]);
  }

 private:
  std::vector<std::size_t> number_counts_;
  std::optional<Stages> stages_;
};

bool has_numbers(const Record& record, Index entry) {
  return !numbers_of_entry(record, entry).empty();
}

}  // namespace

// An eager device is better served by a new call with its numbers than by an upload of them.
recording::RecordCache::Policy policy_for(Port& port) {
  return {.compile =
              [&port](const Record& record, recording::Changes changes) {
                return std::make_shared<DeviceProgram>(port, record, std::move(changes));
              },
          .max_programs = port.options.max_programs,
          .must_compile = true,
          .takes_numbers = port.options.lazy ? has_numbers : nullptr};
}

}  // namespace limpid::devices
