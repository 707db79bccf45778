#include <limpid/dispatch/mode.h>

#include <limpid/dispatch/handlers.h>

namespace limpid {

using detail::thread_state;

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
  return mode->intercept(seen);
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
