#include "interop/program/named_call.h"

#include <limpid/limpid.h>
#include "autograd/history.h"
#include "core/check.h"
#include "core/layouts.h"
#include "graph/sizes/family.h"

#include <cstring>
#include <set>

namespace limpid::detail {
namespace {

using Index = Plan::Index;
using Kind = Plan::Route::Kind;
constexpr Index kNone = Plan::kNone;
constexpr int64_t kWidestElement = 8;

/// A storage, and by how many bytes its tensors lie further on than in the capture.
struct Memory {
  Ref<Storage> storage;
  int64_t shift = 0;
  int64_t begin = INT64_MAX, end = 0;

  // The examples may have been a small part of a large array.
  void allocate(const Plan::Storage& planned) {
    shift = planned.addressed ? 0 : -(begin / kWidestElement * kWidestElement);
    const int64_t bytes = planned.addressed ? planned.bytes : std::max<int64_t>(end + shift, 0);
    storage = zeros({bytes}, kUInt8).impl()->shared_storage();
  }

  Tensor tensor_for(const Plan::Slot& slot) const {
    Spec spec = slot.spec;
    spec.offset += shift / element_size(spec.dtype);
    require(spec.offset >= 0 && spec.storage_bytes() <= storage->size(),
            "`{}` does not fit the storage that it shares", slot.name);
    return Tensor(make_ref<TensorImpl>(spec, storage));
  }
};

void write(const Tensor& target, const Tensor& value) {
  const Spec& spec = target.spec();
  if (!spec.overlaps_itself()) {
    target.copy_(value);
    return;
  }
  const Tensor positions = arange(spec.extent()).as_strided(spec.sizes, spec.strides, 0);
  target.as_strided({spec.extent()}, {1}).index_put_({positions}, value);
}

bool same_bits(const Tensor& a, const Tensor& b) {
  const Tensor left = a.contiguous(), right = b.contiguous();
  return a.numel() == 0 || std::memcmp(data(left), data(right), left.nbytes()) == 0;
}

}  // namespace

ExportedProgram specialize_for(const ExportedProgram& program, const NamedTensors& inputs) {
  const SizeFamily* family = program.program().family.get();
  if (family == nullptr) return program;
  std::map<std::string, int64_t> sizes;
  for (const auto& [argument, dim, size] : family->dimensions) {
    const auto found = inputs.find(argument_name(program.program().plan, argument));
    if (found != inputs.end() && dim < found->second.dim())
      sizes.emplace(family->sizes[size].name, found->second.size(dim));
  }
  for (const Index size : family->integers) {
    const auto found = inputs.find(family->sizes[size].name);
    if (found == inputs.end()) continue;
    require(is_integer(found->second.dtype()) && found->second.numel() == 1,
            "expected one integer as \"{}\", got a {}", found->first, found->second.spec());
    sizes.emplace(found->first, found->second.item<int64_t>());
  }
  for (std::size_t i = 0; i < family->sizes.size(); ++i)
    sizes.emplace(family->sizes[i].name, family->point[i]);
  return program.specialize(sizes);
}

NamedCall::NamedCall(const ExportedProgram& program)
    : program_(program), slots_(program.program().plan.slots.size()) {
  find_state();
  make_the_rest();
  name_inputs();
  Program relaxed = program.program();
  relaxed.family = nullptr;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (is_state_[i]) continue;
    Plan::Slot& slot = relaxed.plan.slots[i];
    slot.tracking_mask = slot.tracking = 0;
    slot.hooks = kNone;
  }
  program_ = ExportedProgram(std::move(relaxed));
}

void NamedCall::find_state() {
  const Program& program = program_.program();
  for (const auto& [kind, from, slot] : program.plan.routes) {
    if (slot != kNone && kind == Kind::Held) slots_[slot] = program.held[from].tensor;
    if (slot != kNone && kind == Kind::Generator) slots_[slot] = generator_state();
  }
  for (const auto& [kind, from, slot] : program.plan.routes) {
    const bool is_link = kind == Kind::BaseOf || kind == Kind::GradientOf;
    if (slot == kNone || !is_link || !slots_[from].defined()) continue;
    slots_[slot] = kind == Kind::BaseOf ? Tensor(slots_[from].impl()->base)
                                        : autograd::gradient_of(slots_[from]);
  }
  for (const Tensor& tensor : slots_) is_state_.push_back(tensor.defined());
}

void NamedCall::make_the_rest() {
  const Plan& plan = program_.program().plan;
  std::vector<Memory> memories(plan.storages.size());
  for (const Plan::Route& route : plan.routes) {
    if (route.slot == kNone) continue;
    const Plan::Slot& slot = plan.slots[route.slot];
    Memory& memory = memories[slot.storage];
    memory.begin = std::min(memory.begin, byte_offset(slot.spec));
    memory.end = std::max(memory.end, slot.spec.storage_bytes());
    if (!is_state_[route.slot] || (memory.storage && !slot.checks_geometry)) continue;
    memory.storage = slots_[route.slot].impl()->shared_storage();
    memory.shift = byte_offset(slots_[route.slot].spec()) - byte_offset(slot.spec);
  }
  for (const auto& [kind, from, number] : plan.routes) {
    if (number != kNone && !slots_[number].defined()) {
      const Plan::Slot& slot = plan.slots[number];
      Memory& memory = memories[slot.storage];
      if (!memory.storage) memory.allocate(plan.storages[slot.storage]);
      slots_[number] = memory.tensor_for(slot);
    }
    const Tensor tensor = number != kNone ? slots_[number] : Tensor();
    if (kind == Kind::Argument) arguments_.push_back(tensor);
    if (kind == Kind::BaseOf && !is_state_[from]) {
      slots_[from].impl()->base = Ref<TensorImpl>::share(tensor.impl());
    }
    if (kind == Kind::GradientOf && !is_state_[from]) {
      autograd::accumulator_of(slots_[from]).reset(tensor);
    }
  }
}

void NamedCall::name_inputs() {
  const Program& program = program_.program();
  for (const auto& [kind, from, slot] : program.plan.routes) {
    if (slot == kNone || kind == Kind::BaseOf || kind == Kind::Generator) continue;
    const std::string& name =
        kind == Kind::Held ? program.held[from].name : program.plan.slots[slot].name;
    inputs_.push_back({name, slots_[slot], is_state_[slot]});
    slots_of_inputs_.push_back(slot);
  }
}

void NamedCall::fill(const NamedTensors& values) const {
  const NoGradGuard untracked;
  std::vector<std::pair<const Input*, Tensor>> given;
  for (const Input& input : inputs_) {
    const Spec& spec = input.tensor.spec();
    const auto found = values.find(input.name);
    if (found == values.end()) {
      require(input.is_state, "expected a {} named \"{}\"", spec, input.name);
      continue;
    }
    const Tensor& value = found->second;
    require(value.dtype() == spec.dtype && value.sizes() == spec.sizes,
            "expected \"{}\" to be a {}, got a {}", input.name, spec, value.spec());
    given.emplace_back(&input, value);
  }
  for (const auto& [input, value] : given) write(input->tensor.detach(), value);
  for (const auto& [input, value] : given) {
    require(same_bits(input->tensor, value),
            "elements of \"{}\" shared memory with other elements when the program was exported, "
            "so expected those to be equal",
            input->name);
  }
}

NamedTensors NamedCall::outputs(const std::vector<Tensor>& results) const {
  const Plan& plan = program_.program().plan;
  NamedTensors named;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    require(!tensor.defined() || named.emplace(name, tensor).first->second.is_same(tensor),
            "two outputs are named \"{}\"; export the function with other names", name);
  };
  for (std::size_t i = 0; i < results.size(); ++i) add(text("output{}", i), results[i]);
  std::set<Index> moved;
  for (const Plan::Outcome& outcome : plan.outcomes) {
    if (outcome.storage != kNone) moved.insert(outcome.tensor);
  }
  NamedTensors changed;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Index slot = slots_of_inputs_[i];
    if (plan.storages[plan.slots[slot].storage].written || moved.contains(slot)) {
      changed[inputs_[i].name] = inputs_[i].tensor;
    }
  }
  // A new gradient takes the name of the one that it replaces.
  for (const auto& [tensor, gradient] : plan.new_gradients) {
    if (tensor >= std::ssize(slots_)) continue;
    changed[plan.slots[tensor].name + ".grad"] = autograd::gradient_of(slots_[tensor]);
  }
  for (const auto& [name, tensor] : changed) add(name, tensor);
  return named;
}

}  // namespace limpid::detail
