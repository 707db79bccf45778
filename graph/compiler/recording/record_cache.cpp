#include "graph/compiler/recording/record_cache.h"

#include "core/check.h"
#include "core/log.h"
#include "graph/compiler/recording/host_program.h"
#include "graph/ir/compare.h"

#include <algorithm>

namespace limpid::recording {
namespace {

/// After `kPatience` mostly interpreted calls in a row, only one call in `kProbe` is recorded.
constexpr std::uint64_t kPatience = 16, kProbe = 8;
constexpr std::size_t kMostSeen = 4096, kMostRecordsCounted = 64;
/// The first revisions of a program make only the numbers that changed dynamic; later ones, all.
constexpr int kExactRevisions = 3, kMostRevisions = 6;
/// How many programs of one structure a backend keeps, since each lookup compares with them all.
constexpr int kMostRelatives = 32;

constexpr auto last_use = [](const auto& entry) { return entry.second.used; };

void log(std::string_view what, const Record& record) {
  if (!logs::enabled(logs::Topic::Recompiles)) return;
  logs::print(logs::Topic::Recompiles, text("{} calls from {} to {}: {}", record.entries.size(),
                                            record.entries.front().op.op().schema.name,
                                            record.entries.back().op.op().schema.name, what));
}

}  // namespace

RecordCache::RecordCache(const CompileOptions& options)
    : policy_{.compile =
                  [options](const Record& record, Changes changes) {
                    return compile_for_host(record, std::move(changes), options);
                  },
              .max_programs = options.max_programs,
              .must_compile = static_cast<bool>(options.backend),
              .takes_numbers =
                  options.backend ? nullptr : +[](const Record&, Index) { return true; }} {}

std::optional<Tally> RecordCache::begin_call() {
  const std::uint64_t call = ++calls_;
  if (misses_in_a_row_ > kPatience && call % kProbe != 0) return std::nullopt;
  return Tally{call};
}

void RecordCache::end_call(const Tally& tally) {
  if (tally.programs_made > 0) ++captures_;
  if (tally.interpreted > tally.compiled) {
    ++misses_in_a_row_;
  } else if (misses_in_a_row_ > 0) {
    misses_in_a_row_ = 0;
  }
}

// Removes the program from the cache if one with more dynamic numbers can replace it.
std::optional<RecordCache::Order> RecordCache::revise(const Record& record,
                                                      Programs::iterator kept) {
  const int revisions = kept->second.revisions + 1;
  if (policy_.takes_numbers == nullptr || revisions > kMostRevisions) return std::nullopt;
  std::optional<Changes> changes = kept->second.program->changes_for(record);
  if (!changes) return std::nullopt;
  // A place whose offset changes is copied: no gain if most change, as in a loop over rows.
  const std::size_t moving = std::ranges::count(changes->offsets, true);
  if (moving > 16 && moving > record.entries.size() / 2) return std::nullopt;
  for (std::size_t i = 0; i < record.entries.size(); ++i) {
    const BoundOp& op = record.entries[i].op;
    if (!policy_.takes_numbers(record, i)) {
      if (changes->attributes[i]) return std::nullopt;
    } else if (revisions > kExactRevisions && !op.op().encode(op.attributes()).empty()) {
      changes->attributes[i] = true;
    }
  }
  programs_.erase(kept);
  return Order{std::move(*changes), revisions};
}

// Makes room for the record's program, or notes the record for next time.
bool RecordCache::admit(const Record& record, bool has_relatives, const Tally& tally) {
  std::size_t key = record.hash;
  for (std::size_t i = 0; has_relatives && i < record.places.size(); ++i) {
    key = key * 1000003 + record.places[i].offset;
  }
  for (std::size_t i = 0; has_relatives && i < record.entries.size(); ++i) {
    key = key * 1000003 + ir::hash_attributes(record.entries[i].op);
  }
  if (seen_.size() >= kMostSeen) seen_.clear();
  const std::uint64_t before = std::exchange(seen_[key], clock_);
  const bool is_first = tally.call == 1 && tally.programs_made < kMostRecordsCounted;
  if (before == 0 && !is_first && !policy_.must_compile) return false;
  const auto [first, end] = programs_.equal_range(record.hash);
  if (policy_.must_compile && std::distance(first, end) >= kMostRelatives) {
    programs_.erase(std::ranges::min_element(first, end, {}, last_use));
  }
  if (programs_.size() / most_records_ < policy_.max_programs) return true;
  // If even the oldest program has been used since this record was last seen, they alternate, and
  // evicting it would recompile on every call.
  const auto oldest = std::ranges::min_element(programs_, {}, last_use);
  if (oldest->second.used > before && !policy_.must_compile) return false;
  programs_.erase(oldest);
  return true;
}

std::shared_ptr<const RecordedProgram> RecordCache::program_for(const Record& record,
                                                                Tally& tally) {
  const auto counted = [&](std::shared_ptr<const RecordedProgram> program) {
    if (program != nullptr && !program->can_run()) program = nullptr;
    (program != nullptr ? tally.compiled : tally.interpreted) += record.entries.size();
    return program;
  };
  std::unique_lock lock(mutex_);
  ++clock_;
  most_records_ = std::max(most_records_, std::min(++tally.records, kMostRecordsCounted));
  const auto [first, end] = programs_.equal_range(record.hash);
  for (auto each = first; each != end; ++each) {
    Kept& kept = each->second;
    if (!kept.program->has_structure_of(record) || !kept.program->holds_for(record)) continue;
    kept.used = clock_;
    kept.call = tally.call;
    return counted(kept.program);
  }

  const bool has_relatives = first != end;
  std::optional<Order> order;
  for (auto each = first; each != end; ++each) {
    if (each->second.program->has_structure_of(record) && (order = revise(record, each))) break;
  }
  if (!order && !admit(record, has_relatives, tally)) {
    log("new, so run eagerly", record);
    return counted(nullptr);
  }
  log(order ? "compiled again, with the numbers that changed as inputs" : "compiled", record);
  if (!order) {
    order =
        Order{{std::vector<bool>(record.entries.size()), std::vector<bool>(record.places.size())}};
  }

  lock.unlock();
  std::shared_ptr<const RecordedProgram> program;
  try {
    program = policy_.compile(record, std::move(order->changes));
  } catch (const Error& error) {
    if (policy_.must_compile) throw;
    log(text("run eagerly, for want of a program: {}", error.what()), record);
    return counted(nullptr);
  }
  lock.lock();
  programs_.emplace(record.hash, Kept{program, clock_, tally.call, order->revisions});
  ++tally.programs_made;
  return counted(std::move(program));
}

Explanation RecordCache::explain() const {
  if (calls_ == 0)
    throw Error("explain", "expected a function that has been called; call it first");
  const std::lock_guard lock(mutex_);
  std::vector<const Kept*> latest;
  for (const auto& [hash, kept] : programs_) {
    if (kept.call == calls_) latest.push_back(&kept);
  }
  std::ranges::sort(latest, {}, &Kept::used);
  Explanation all;
  for (const Kept* kept : latest) {
    std::ranges::copy(kept->program->explanation().copies, std::back_inserter(all.copies));
  }
  return all;
}

}  // namespace limpid::recording
