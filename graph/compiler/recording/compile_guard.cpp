#include <limpid/graph/compile_guard.h>

#include "core/check.h"
#include "functionalize/end_guard.h"
#include "graph/compiler/recording/recorder.h"

namespace limpid {
namespace {

using recording::RecordCache;
using recording::Recorder;

// Never destroyed, so that a guard may begin while the process exits.
const CompileCache& common_cache() {
  static const CompileCache& cache = *new CompileCache;
  return cache;
}

}  // namespace

CompileCache::CompileCache(const CompileOptions& options)
    : programs_(std::make_shared<RecordCache>(options)) {
  if (options.max_programs == 0) throw Error("compile", "expected max_programs to be at least 1");
  if (options.frozen) {
    throw Error("CompileGuard",
                "cannot freeze code that it does not call; use compile(fn, options)");
  }
}

Explanation CompileCache::explain() const { return programs_->explain(); }
std::size_t CompileCache::captures() const { return programs_->captures(); }

CompileGuard::CompileGuard() : CompileGuard(common_cache()) {}

CompileGuard::CompileGuard(const CompileCache& cache) : exceptions_(std::uncaught_exceptions()) {
  const detail::ThreadState& thread = detail::thread_state;
  if (thread.is_active(Key::Functionalize) || thread.included.has(Key::Capture) ||
      thread.excluded.has(Key::Record) ||
      (Recorder::current() != nullptr && !cache.programs_->must_compile())) {
    return;
  }
  if (const std::optional<recording::Tally> tally = cache.programs_->begin_call()) {
    programs_ = cache.programs_;
    recorder_ = &Recorder::begin(*programs_, *tally);
  }
}

CompileGuard::~CompileGuard() noexcept(false) {
  detail::end_guard(exceptions_, [this] { finish(); });
}

void CompileGuard::finish() {
  if (recorder_ != nullptr) std::exchange(recorder_, nullptr)->end();
}

}  // namespace limpid
