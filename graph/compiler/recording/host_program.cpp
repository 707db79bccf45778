#include "graph/compiler/recording/host_program.h"

#include "core/layouts.h"
#include "dispatch/handlers.h"
#include "functionalize/written_regions.h"
#include "graph/compiler/executor/executor.h"
#include "graph/compiler/optimize.h"
#include "graph/compiler/recording/view_steps.h"
#include "graph/passes/storages.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/strided_loop.h"
#include "kernels/runtime/scratch.h"

#include <algorithm>

namespace limpid::recording {
namespace {

using detail::make_ref;
using detail::Storage;
using detail::functional::SpecHash;

Storage& storage_of(const Record& record, Index memory) { return *record.memories[memory].storage; }

int64_t offset_of(const Record& record, const Lowered::Input& input) {
  return input.place == kNone ? 0 : record.places[input.place].offset;
}

class ExecutorProgram final : public RecordedProgram {
 public:
  ExecutorProgram(const Record& record, Changes changes, const CompileOptions& options);

  // False if the optimised graph would write more than the record does. Its copy of a whole cache
  // would be slower than eager mode, and could undo another thread's write to the rest.
  bool can_run() const override { return executor_ != nullptr; }
  void run(const Record& record, bool& has_written) const override;
  Explanation explanation() const override {
    return executor_ ? executor_->explanation() : Explanation();
  }

 private:
  bool writes_only_what_the_record_does() const;

  std::unique_ptr<const exec::Executor> executor_;
  /// For each output, whether a storage can take over the executor's buffer as it is.
  std::vector<bool> hands_over_;
};

class BackendProgram final : public RecordedProgram {
 public:
  BackendProgram(const Record& record, Changes changes, const CompileOptions& options)
      : RecordedProgram(record, std::move(changes), Inputs::WrittenStorages),
        backend_(detail::hand_to_backend(lowered_.graph, options)) {
    for (const Lowered::Output& output : lowered_.outputs) {
      auto& regions = regions_.emplace_back();
      for (const Spec& part : output.written) regions.add(part, storage_of(record, output.memory));
    }
  }

  void run(const Record& record, bool& has_written) const override;

 private:
  std::function<void(Operands, Results&)> backend_;
  /// For each output, the parts that are copied to a storage from outside.
  std::vector<detail::functional::WrittenRegions> regions_;
};

ExecutorProgram::ExecutorProgram(const Record& record, Changes changes,
                                 const CompileOptions& options)
    : RecordedProgram(record, std::move(changes), Inputs::Tensors) {
  std::vector<ir::Destination> destinations;
  for (std::size_t i = 0; i < lowered_.outputs.size(); ++i) {
    if (lowered_.outputs[i].input != kNone) destinations.push_back({i, lowered_.outputs[i].input});
  }
  detail::optimize(lowered_.graph, destinations, options);
  executor_ = std::make_unique<exec::Executor>(lowered_.graph, destinations, options);
  if (!writes_only_what_the_record_does()) {
    executor_.reset();
    return;
  }
  const exec::Schedule& schedule = executor_->schedule();
  std::vector<bool> is_taken(schedule.buffers.size());
  for (std::size_t i = 0; i < lowered_.outputs.size(); ++i) {
    const exec::Place& place = *schedule.outputs[i];
    const exec::Schedule::Buffer& buffer = schedule.buffers[place.buffer];
    hands_over_.push_back(lowered_.outputs[i].input == kNone && !is_taken[place.buffer] &&
                          buffer.kind == exec::Schedule::Buffer::Kind::Output &&
                          buffer.bytes == storage_of(record, lowered_.outputs[i].memory).size() &&
                          same_elements(place.spec, lowered_.outputs[i].spec));
    if (hands_over_.back()) is_taken[place.buffer] = true;
  }
}

bool ExecutorProgram::writes_only_what_the_record_does() const {
  const Graph& graph = executor_->graph();
  std::unordered_map<ir::StorageId, std::unordered_set<Spec, SpecHash>> parts;
  for (const Lowered::Output& output : lowered_.outputs) {
    if (output.input == kNone) continue;
    std::unordered_set<Spec, SpecHash> sets;
    for (const Spec& part : output.written) sets.insert(element_set(part));
    if (sets.contains(element_set(output.spec))) continue;
    parts.emplace(ir::storage_of(graph.inputs()[output.input]), std::move(sets));
  }
  for (const ir::Node* node : graph.nodes()) {
    if (!node->writes() || (node->changing && node->op().region != nullptr)) continue;
    for (const ir::Value* result : node->results()) {
      const auto found = parts.find(ir::storage_of(result));
      if (found != parts.end() && !found->second.contains(element_set(result->spec())))
        return false;
    }
  }
  return true;
}

void ExecutorProgram::run(const Record& record, bool& has_written) const {
  kernels::Scratch<exec::Executor::Input, 64> inputs(lowered_.inputs.size());
  for (std::size_t i = 0; const Lowered::Input& input : lowered_.inputs) {
    Storage& storage = storage_of(record, input.memory);
    const int64_t element_size = lowered_.graph.inputs()[i]->meta().element_size();
    inputs[i++] = {storage.data() + offset_of(record, input) * element_size, &storage};
  }
  kernels::Scratch<const void*, 16> attributes(lowered_.sources.size());
  detail::SmallVector<BoundOp, 4> windows;
  for (std::size_t i = 0; const Lowered::Source& source : lowered_.sources) {
    attributes[i++] = source.kind == Lowered::Source::Kind::Entry
                          ? record.entries[source.index].op.attributes()
                          : windows.emplace_back(window_for(record, source)).attributes();
  }
  exec::Executor::Made made;
  executor_->run(inputs.data(), made, attributes.data(), &has_written);

  for (std::size_t i = 0; i < lowered_.outputs.size(); ++i) {
    const Lowered::Output& output = lowered_.outputs[i];
    if (output.input != kNone) continue;
    Storage& storage = storage_of(record, output.memory);
    const exec::Place& place = *executor_->schedule().outputs[i];
    if (hands_over_[i]) {
      storage.share_bytes_of(executor_->made_storage(place, made));
      continue;
    }
    storage.allocate();
    kernels::strided_copy(storage.data(),
                          {output.spec.dtype, output.spec.sizes, output.spec.strides},
                          executor_->address(place, inputs.data(), made),
                          {place.spec.dtype, place.spec.sizes, place.spec.strides});
  }
}

void BackendProgram::run(const Record& record, bool& /*has_written*/) const {
  Results inputs, outputs;
  for (std::size_t i = 0; const Lowered::Input& input : lowered_.inputs) {
    // On a storage of its own, which no record refers to.
    auto proxy = make_ref<Storage>(Storage::NoBytes(), storage_of(record, input.memory).size(), 0);
    proxy->share_bytes_of(storage_of(record, input.memory));
    Spec spec = lowered_.graph.inputs()[i++]->spec();
    spec.offset = offset_of(record, input);
    inputs.emplace_back(make_ref<detail::TensorImpl>(spec, std::move(proxy)));
  }
  backend_(inputs, outputs);

  // All that can fail comes before the first write.
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Lowered::Output& output = lowered_.outputs[i];
    Storage& storage = storage_of(record, output.memory);
    const Tensor value = detail::readable(outputs[i]);
    outputs[i] = value;
    const Storage& given = value.impl()->storage();
    if (given.has_bytes_to_itself() && given.handles() == 1 && given.size() == storage.size() &&
        same_elements(value.spec(), output.spec) &&
        std::ranges::none_of(inputs, [&](const Tensor& input) { return input.is_same(value); })) {
      continue;
    }
    outputs[i] = detail::allocate(output.spec);
    kernels::copy(outputs[i], value);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Lowered::Output& output = lowered_.outputs[i];
    Storage& storage = storage_of(record, output.memory);
    output.input == kNone ? storage.share_bytes_of(outputs[i].impl()->storage())
                          : regions_[i].copy(outputs[i], output.spec, storage);
  }
}

}  // namespace

std::shared_ptr<const RecordedProgram> compile_for_host(const Record& record, Changes changes,
                                                        const CompileOptions& options) {
  if (options.backend) return std::make_shared<BackendProgram>(record, std::move(changes), options);
  return std::make_shared<ExecutorProgram>(record, std::move(changes), options);
}

}  // namespace limpid::recording
