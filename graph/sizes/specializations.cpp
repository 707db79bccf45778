// Decides which sizes get a program of their own, and for how long.
#include "core/check.h"
#include "graph/sizes/family.h"
#include "graph/sizes/interpretation.h"

namespace limpid::detail {
namespace {

using sizes::Interpretation;
using sizes::Point;

/// About so many interpreted calls lose the time that it takes to compile.
constexpr int kCallsToRepay = 8;
constexpr std::size_t kLatest = 4, kMostRemembered = 1 << 16;
constexpr int64_t kCachedBytes = int64_t{256} << 20;

// Roughly what a program holds on to: its graphs, and once compiled their steps and a small arena.
int64_t footprint(const Program& program) {
  const std::size_t parts =
      program.graph.size() + program.backward.size() + program.plan.slots.size();
  return static_cast<int64_t>(parts + 32) * 2048;
}

}  // namespace

Specializations::Specializations(const Program& general)
    : interpreting_(Interpretation::is_possible(general) ? Interpreting::Purely
                                                         : Interpreting::Never) {}

Specializations::~Specializations() = default;

void Specializations::interpret(Interpreting how) {
  if (interpreting_ != Interpreting::Never) interpreting_ = how;
}

Specializations::Entry& Specializations::entry_for(const Point& point) {
  if (entries_.size() > kMostRemembered) {
    std::erase_if(entries_, [](const auto& each) { return !each.second.program; });
  }
  return entries_[point];
}

std::shared_ptr<const RunnableProgram> Specializations::call_or_get(const RunnableProgram& general,
                                                                    const Point& point,
                                                                    Operands arguments,
                                                                    Results& results) {
  std::unique_lock lock(mutex_);
  Entry& entry = entry_for(point);
  if (entry.program) return entry.program;
  if (interpreting_ == Interpreting::Never || ++entry.calls >= kCallsToRepay) {
    lock.unlock();
    return get(general, point);
  }
  std::unique_ptr<Interpretation> interpretation;
  if (!idle_.empty()) interpretation = std::move(idle_.back()), idle_.pop_back();
  lock.unlock();
  if (!interpretation) {
    interpretation =
        std::make_unique<Interpretation>(general.program(), interpreting_ == Interpreting::InPlace);
  }
  const bool is_done = interpretation->call(point, arguments, results);
  lock.lock();
  idle_.push_back(std::move(interpretation));
  lock.unlock();
  return is_done ? nullptr : get(general, point);
}

std::shared_ptr<const RunnableProgram> Specializations::get(const RunnableProgram& general,
                                                            const Point& point) {
  {
    const std::lock_guard lock(mutex_);
    if (Kept known = entry_for(point).program) return known;
  }
  Kept made =
           with_op_name("ExportedProgram",
                        [&] { return general.with_program(specialize(general.program(), point)); }),
       dropped;
  const std::lock_guard lock(mutex_);
  Entry& entry = entry_for(point);
  if (entry.program) return entry.program;  // Another thread was quicker.
  const bool recurs = entry.has_had_one || entry.calls > 1;
  entry = {.program = made, .has_had_one = true};
  std::deque<Point>& queue = recurs ? recurring_ : new_;
  queue.push_back(point);
  if (queue.size() > kLatest + (recurs ? kCachedBytes / footprint(general.program()) : 0)) {
    dropped = std::exchange(entries_[queue.front()].program, nullptr);
    queue.pop_front();
  }
  return made;
}

}  // namespace limpid::detail
