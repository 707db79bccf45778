#include "graph/compiler/executor/direct_call.h"

#include <algorithm>
#include <set>

namespace limpid::exec {
namespace {

using detail::Plan;

// Whether the executor's output can be returned as result `i` with no further work.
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

}  // namespace

bool can_call_directly(const Plan& plan, const Executor& executor) {
  const std::size_t results = plan.returns.size();
  if (plan.outcomes.size() != results || plan.new_storages.size() != results ||
      !plan.new_gradients.empty() || !plan.tangents.empty() ||
      std::ranges::any_of(plan.storages, &Plan::Storage::addressed) ||
      std::ranges::any_of(plan.feeds,
                          [](const Plan::Feed& feed) { return feed.window.has_value(); })) {
    return false;
  }
  std::set<std::uint32_t> buffers;
  for (std::size_t i = 0; i < results; ++i) {
    if (!is_finished(plan, executor.schedule(), i)) return false;
    buffers.insert(executor.schedule().outputs[plan.new_storages[i].output]->buffer);
  }
  return buffers.size() == results;
}

void call_directly(const Plan& plan, const Executor& executor, const detail::Frame& frame,
                   Results& returned) {
  detail::SmallVector<Executor::Input, 16> inputs;
  for (const Plan::Feed& feed : plan.feeds)
    inputs.push_back(Executor::Input::of(frame.tensors[feed.slot]));
  Executor::Made made;
  executor.run(inputs.data(), made);
  detail::bump_versions(plan, frame);
  for (const Plan::NewStorage& storage : plan.new_storages) {
    returned.push_back(executor.made_output(storage.output, made));
  }
}

}  // namespace limpid::exec
