// The programs of a frozen function, each for the inputs that it was captured on.
#include <limpid/graph/compile.h>
#include "core/check.h"
#include "core/log.h"
#include "core/mutex.h"
#include "graph/program/program.h"

#include <algorithm>

namespace limpid::detail {
namespace {

struct Entry {
  const std::type_info* types;
  ProgramCache::AnyResultForm form;
  std::shared_ptr<const RunnableProgram> runnable;
};

bool has_form(const Entry& entry, const std::type_info& types, const Leaves& arguments) {
  return *entry.types == types && entry.runnable->program().plan.structure == arguments.structure();
}

bool holds_for(const Entry& entry, const std::type_info& types, const Leaves& arguments,
               Frame& frame, std::string* why) {
  const Program& program = entry.runnable->program();
  if (has_form(entry, types, arguments)) {
    return detail::bind(program, arguments.tensors, frame, why);
  }
  if (why != nullptr) {
    *why = text("expected arguments of the form ( {}) and of the same types, got ( {})",
                program.plan.structure, arguments.structure());
  }
  return false;
}

}  // namespace

struct ProgramCache::State {
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  std::shared_ptr<const Entries> current() const {
    const std::lock_guard lock(mutex);
    return entries;
  }

  void put_first(const std::shared_ptr<const Entry>& entry, bool is_new) {
    Entries next{entry};
    const std::lock_guard lock(mutex);
    for (const auto& other : *entries) {
      if (other != entry && next.size() < options.max_programs) next.push_back(other);
    }
    entries = std::make_shared<const Entries>(std::move(next));
    captures += is_new ? 1 : 0;
  }

  Program capture(const Leaves& arguments, Capture function, AnyResultForm& form) const {
    Program program =
        detail::capture([&](Operands tensors) { return function(tensors, form); }, arguments,
                        {.remove = options.backend ? options.remove : Remove::Mutations,
                         .partitioner = options.partitioner});
    program.plan.grad_mode_matters = true;
    return program;
  }

  CompileOptions options;
  mutable detail::Mutex mutex;
  /// Most recently used first. A call keeps the list that it began with.
  std::shared_ptr<const Entries> entries = std::make_shared<const Entries>();
  std::size_t captures = 0;
};

ProgramCache::ProgramCache(CompileOptions options) : state_(new State{std::move(options)}) {
  if (state_->options.max_programs == 0)
    throw Error("compile", "expected max_programs to be at least 1");
}

ProgramCache::~ProgramCache() = default;

ProgramCache::AnyResultForm ProgramCache::call(const std::type_info& types, const Leaves& arguments,
                                               Capture capture, Results& results) {
  const auto entries = state_->current();
  Frame frame;
  for (const auto& entry : *entries) {
    if (!holds_for(*entry, types, arguments, frame, nullptr)) continue;
    if (entry != entries->front()) state_->put_first(entry, false);
    entry->runnable->call(frame, results);
    return entry->form;
  }

  std::string why;
  if (!entries->empty() && logs::enabled(logs::Topic::Recompiles)) {
    holds_for(*entries->front(), types, arguments, frame, &why);
    logs::print(logs::Topic::Recompiles, "capturing again: " + why);
  }
  const auto entry = std::make_shared<Entry>(Entry{&types});
  entry->runnable =
      compile_program(state_->capture(arguments, capture, entry->form), state_->options);
  if (!holds_for(*entry, types, arguments, frame, &why)) {
    throw Error("compile", text("an input changed while the function was captured: {}", why));
  }
  state_->put_first(entry, true);
  entry->runnable->call(frame, results);
  return entry->form;
}

Explanation ProgramCache::explain() const {
  const auto entries = state_->current();
  if (entries->empty())
    throw Error("explain", "expected a function that has been called; call it first");
  return entries->front()->runnable->explain();
}

std::size_t ProgramCache::captures() const {
  const std::lock_guard lock(state_->mutex);
  return state_->captures;
}

}  // namespace limpid::detail
