#include "graph/compiler/executor/direct_call.h"

#include "dispatch/handlers.h"

#include <algorithm>
#include <set>

namespace limpid::exec {
namespace {

using detail::Plan;
using detail::Storage;
using detail::TensorImpl;
using Route = Plan::Route::Kind;

/// Each pair of storages is compared. With more, the general way's cost hardly shows.
constexpr std::size_t kMostSlots = 16;

// Whether route, slot and storage `i` are all for one tensor, of which only the geometry and the
// tracking matter.
bool stands_alone(const Plan& plan, Plan::Index i) {
  const Plan::Route& route = plan.routes[i];
  const Plan::Slot& slot = plan.slots[i];
  return (route.kind == Route::Argument || route.kind == Route::Held) && route.slot == i &&
         slot.storage == i && slot.checks_geometry && slot.hooks == Plan::kNone &&
         !plan.storages[i].addressed;
}

// Whether the executor's output is already all that result `i` has to be.
bool is_finished(const Plan& plan, const Schedule& schedule, std::size_t i) {
  const Plan::Outcome& outcome = plan.outcomes[i];
  const Plan::NewStorage& storage = plan.new_storages[i];
  const std::optional<Place>& place = schedule.outputs[storage.output];
  using enum Plan::Outcome::History;
  const bool is_new_result =
      plan.returns[i] == outcome.tensor && outcome.tensor >= std::ssize(plan.slots);
  const bool is_plain = outcome.base == Plan::kNone && !outcome.viewed_without_grad &&
                        (outcome.history == Unchanged || outcome.history == None);
  const bool fills_storage =
      std::cmp_equal(outcome.storage, plan.storages.size() + i) && outcome.spec == storage.spec;
  if (!is_new_result || !is_plain || !fills_storage || !place) return false;
  const Schedule::Buffer& buffer = schedule.buffers[place->buffer];
  return buffer.kind == Schedule::Buffer::Kind::Output && buffer.bytes == storage.bytes &&
         place->spec == storage.spec;
}

bool fits(const Tensor& tensor, const Plan::Slot& slot) {
  if (!tensor.defined()) return false;
  const Spec &given = tensor.impl()->spec(), &expected = slot.spec;
  if (given.dtype != expected.dtype || given.rank() != expected.rank()) return false;
  for (int64_t d = 0; d < given.rank(); ++d) {
    if (given.sizes[d] != expected.sizes[d] || given.strides[d] != expected.strides[d])
      return false;
  }
  return (detail::tracking_of(tensor) & slot.tracking_mask) == slot.tracking;
}

}  // namespace

bool DirectCall::serves(const detail::Program& program, const Executor& executor) {
  const Plan& plan = program.plan;
  const std::size_t slots = plan.slots.size(), results = plan.returns.size();
  if (slots > kMostSlots || plan.routes.size() != slots || plan.storages.size() != slots ||
      plan.feeds.size() > kMostSlots || plan.outcomes.size() != results ||
      plan.new_storages.size() != results || !plan.separations.empty() ||
      !plan.new_gradients.empty() || !plan.tangents.empty() ||
      std::ranges::any_of(plan.feeds,
                          [](const Plan::Feed& feed) { return feed.window.has_value(); })) {
    return false;
  }
  for (Plan::Index i = 0; i < std::ssize(plan.slots); ++i) {
    if (!stands_alone(plan, i)) return false;
  }
  std::set<std::uint32_t> buffers;
  for (std::size_t i = 0; i < results; ++i) {
    if (!is_finished(plan, executor.schedule(), i)) return false;
    buffers.insert(executor.schedule().outputs[plan.new_storages[i].output]->buffer);
  }
  return buffers.size() == results;
}

bool DirectCall::operator()(Operands arguments, Results& returned) const {
  const Plan& plan = program_->plan;
  if (std::ssize(arguments) != plan.argument_count ||
      (plan.grad_mode_matters && plan.grad_enabled != GradMode::is_enabled())) {
    return false;
  }
  const TensorImpl* tensors[kMostSlots];
  KeySet keys;
  for (std::size_t i = 0; const Plan::Route& route : plan.routes) {
    const Tensor& tensor =
        route.kind == Route::Argument ? arguments[route.from] : program_->held[route.from].tensor;
    if (!fits(tensor, plan.slots[i])) return false;
    const Storage& storage = tensor.impl()->storage();
    // Outside memory may lie under two storages.
    if (storage.origin() != Storage::Origin::Own && !plan.write_backs.empty()) return false;
    for (std::size_t other = 0; other < i; ++other) {
      if (&tensors[other]->storage() == &storage) return false;
    }
    keys = keys | detail::keys_of(tensor);
    tensors[i++] = tensor.impl();
  }
  if (is_watched(keys)) return false;

  std::byte* inputs[kMostSlots];
  for (std::size_t i = 0; const Plan::Feed& feed : plan.feeds)
    inputs[i++] = tensors[feed.slot]->data();
  Executor::Made made;
  executor_->run(inputs, made);
  for (std::size_t i = 0; const Plan::Storage& storage : plan.storages) {
    if (storage.versions > 0) tensors[i]->storage().bump_version(storage.versions);
    ++i;
  }
  for (const Plan::NewStorage& storage : plan.new_storages) {
    returned.push_back(executor_->made_output(storage.output, made));
  }
  return true;
}

}  // namespace limpid::exec
