#include <limpid/dispatch/mode.h>

#include "core/check.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"

#include <algorithm>

namespace limpid {

using detail::thread_state;

namespace {

// The keys above index a mode's results without checking. Finding the expected count needs the
// shape rule, so that is done only if the mode returned none.
void require_results(const Call& call, const Results& results) {
  if (call.writes()) return;
  // A guard or a program is about to copy these to memory.
  const auto is_meta = [](const Tensor& tensor) { return tensor.defined() && tensor.is_meta(); };
  require(!call.on_values || std::ranges::none_of(results, is_meta) ||
              thread_state.included.has(Key::Meta) || std::ranges::any_of(call.operands, is_meta),
          "expected results with elements from a Mode, got a Meta tensor");
  Specs specs;
  if (results.empty() && !call.op->has(kView)) detail::infer(call, specs);
  const bool given = call.op->has(kView) ? results.size() == 1 : specs.empty();
  require(given && std::ranges::all_of(results, &Tensor::defined),
          "expected this call's results from a Mode; its intercept can return redispatch(call)");
}

}  // namespace

Mode::Mode() : next_(std::exchange(thread_state.mode, this)) {}

Mode::~Mode() {
  Mode** link = &thread_state.mode;
  while (*link != nullptr && *link != this) link = &(*link)->next_;
  if (*link == this) *link = next_;
}

Results detail::run_in_mode(const Call& call) {
  Mode* mode = thread_state.mode;
  const Setting<KeySet> older_modes_run(thread_state.excluded, thread_state.excluded - Key::Mode);
  if (mode == nullptr) {  // The key was included by hand.
    const ExcludeGuard no_modes(Key::Mode);
    return redispatch(call);
  }
  const Setting<Mode*> beneath(thread_state.mode, mode->next());
  Call seen = call;
  seen.reuse &= !mode->holds_tensors();
  Results results = mode->intercept(seen);
  require_results(call, results);
  return results;
}

Results OpLog::intercept(const Call& call) {
  names_.push_back(call.name());
  calls_.push_back(call.str());
  return redispatch(call);
}

void OpLog::clear() {
  names_.clear();
  calls_.clear();
}

}  // namespace limpid
