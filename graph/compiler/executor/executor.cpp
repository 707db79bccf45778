#include "graph/compiler/executor/executor.h"

#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"
#include "graph/compiler/row_blocks.h"
#include "graph/passes/storages.h"
#include "kernels/loops/copy.h"

namespace limpid::exec {

using detail::Storage;
using Kind = Schedule::Buffer::Kind;

namespace {

Graph in_row_blocks(Graph graph, std::span<const ir::Destination> destinations,
                    const CompileOptions& options) {
  if (options.fuse) ir::run_in_row_blocks(graph, destinations);
  return graph;
}

}  // namespace

class Executor::Lease {
 public:
  explicit Lease(const Executor& owner) : owner_(owner), run_(owner.spare_.exchange(nullptr)) {
    if (run_ != nullptr) return;
    const std::lock_guard lock(owner.mutex_);
    if (owner.idle_.empty())
      owner.idle_.push_back(std::make_unique<Run>(owner.schedule_, owner.weights_.get()));
    run_ = std::move(owner.idle_.back());
    owner.idle_.pop_back();
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    run_.reset(owner_.spare_.exchange(run_.release()));
    if (run_ == nullptr) return;
    const std::lock_guard lock(owner_.mutex_);
    if (owner_.idle_.size() < owner_.idle_.capacity()) owner_.idle_.push_back(std::move(run_));
  }

  Run* operator->() const { return run_.get(); }

 private:
  const Executor& owner_;
  std::unique_ptr<Run> run_;
};

Executor::Executor(const Graph& pure, std::span<const ir::Destination> destinations,
                   const CompileOptions& options)
    : pure_(pure),
      imperative_(ir::reinplace(in_row_blocks(pure, destinations, options), destinations,
                                options.reinplace, explanation_)),
      schedule_(make_schedule(imperative_, options)),
      weights_(options.pack_weights ? std::make_unique<PackedWeights>() : nullptr) {
  constexpr std::size_t kMostIdle = 256;
  idle_.reserve(kMostIdle);
  ir::StorageSet written;
  for (const ir::Destination& each : destinations)
    written.insert(storage_of(graph().inputs()[each.input]));
  for (const ir::Value* input : graph().inputs()) {
    accesses_.push_back(written.contains(storage_of(input)) ? detail::Access::Write
                                                            : detail::Access::Read);
    if (!input->uses().empty()) used_inputs_.push_back(input->index());
  }
  for (std::uint32_t i = 0; i < schedule_.buffers.size(); ++i) {
    if (schedule_.buffers[i].kind == Kind::Output) output_buffers_.push_back(i);
  }
}

void Executor::run(const Input* inputs, Made& made, const void* const* attributes,
                   bool* has_started) const {
  const Lease run(*this);
  for (const std::uint32_t i : used_inputs_) {
    const bool writes = accesses_[i] == detail::Access::Write;
    if (writes) inputs[i].storage->note_write();
    run->point(i, inputs[i].first, writes ? nullptr : inputs[i].storage);
  }
  for (const std::uint32_t i : output_buffers_) {
    run->point(i, made.emplace_back(detail::make_ref<Storage>(schedule_.buffers[i].bytes))->data());
  }
  std::optional<Storage> arena;
  if (!run->has_own_arena()) run->place_arena(arena.emplace(schedule_.arena_bytes).data());
  run->attributes = attributes;
  const ExcludeGuard as_for_a_kernel(KeySet::from(Key::Mode) | Key::Record);
  if (has_started != nullptr) *has_started = true;
  run->execute();
}

Storage& Executor::made_storage(const Place& output, const Made& made) const {
  return *made[std::ranges::lower_bound(output_buffers_, output.buffer) - output_buffers_.begin()];
}

const std::byte* Executor::address(const Place& output, const Input* inputs,
                                   const Made& made) const {
  const Schedule::Buffer& buffer = schedule_.buffers[output.buffer];
  const int64_t offset = byte_offset(output.spec);
  if (buffer.kind == Kind::Input) return inputs[output.buffer].first + (offset - buffer.offset);
  return (buffer.kind == Kind::Output ? made_storage(output, made)
                                      : buffer.constant.impl()->storage())
             .data() +
         offset;
}

Tensor Executor::made_output(std::size_t position, const Made& made) const {
  const Place& place = *schedule_.outputs[position];
  return Tensor(detail::make_ref<detail::TensorImpl>(
      place.spec, detail::Ref<Storage>::share(&made_storage(place, made))));
}

void Executor::operator()(Operands inputs, Results& outputs) const {
  KeySet keys;
  bool fits = true;
  Results relaid;
  for (const std::uint32_t i : used_inputs_) {
    keys = keys | detail::keys_of(inputs[i]);
    const Spec& expected = graph().inputs()[i]->spec();
    if (inputs[i].strides() == expected.strides) continue;
    if (relaid.empty()) relaid.append(inputs);
    fits &= !expected.overlaps_itself();
  }
  // Under `compile` a program runs immediately, since it is already compiled.
  const detail::Setting<KeySet> at_once(detail::thread_state.included,
                                        detail::thread_state.included - Key::Record);
  if (!fits || is_watched(keys - Key::Record)) {
    for (Tensor& output : pure_.run({inputs.begin(), inputs.end()}))
      outputs.push_back(std::move(output));
    return;
  }
  for (const std::uint32_t i :
       std::span(used_inputs_).first(keys.has(Key::Record) ? used_inputs_.size() : 0)) {
    detail::await_recorded(inputs[i].impl()->storage(), accesses_[i]);
  }
  // A tangent may come in any layout.
  for (const std::uint32_t i :
       std::span(used_inputs_).first(relaid.empty() ? 0 : used_inputs_.size())) {
    const Spec& expected = graph().inputs()[i]->spec();
    if (inputs[i].strides() == expected.strides) continue;
    relaid[i] = detail::allocate({{expected.sizes, expected.strides}, expected.dtype});
    kernels::copy(relaid[i], inputs[i]);
  }
  if (!relaid.empty()) inputs = relaid;

  kernels::Scratch<Input, 64> firsts(inputs.size());
  for (const std::uint32_t i : used_inputs_) firsts[i] = Input::of(inputs[i]);
  Made made;
  run(firsts.data(), made);
  for (const std::optional<Place>& place : schedule_.outputs) {
    Tensor& output = outputs.emplace_back();
    if (!place) continue;
    const Schedule::Buffer& buffer = schedule_.buffers[place->buffer];
    if (buffer.kind == Kind::Output) {
      output = made_output(&place - schedule_.outputs.data(), made);
    } else if (buffer.kind == Kind::Constant) {
      output = detail::restride(buffer.constant, place->spec);
    } else if (const Tensor& input = inputs[place->buffer];
               place->spec == graph().inputs()[place->buffer]->spec()) {
      output = input;
    } else {
      Spec spec = place->spec;
      spec.offset += (input.storage_offset() * input.element_size() - buffer.offset) /
                     element_size(spec.dtype);
      output = detail::restride(input, spec);
    }
  }
}

}  // namespace limpid::exec
