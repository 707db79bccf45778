// The memory of a run: the placement of intermediates, and the tensors that kernels see.
#include "graph/compiler/schedule.h"

#include "core/check.h"
#include "graph/ir/infer.h"

#include <map>

namespace limpid::exec {

using detail::make_ref;
using detail::Storage;
using Kind = Schedule::Buffer::Kind;

namespace {

constexpr int64_t kLargestOwnArena = 1 << 16;

class FreeSpace {
 public:
  int64_t take(int64_t bytes) {
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      const auto [start, stop] = *gap;
      if (stop - start < bytes && stop != end) continue;
      gaps_.erase(gap);
      if (start + bytes < stop) gaps_.emplace(start + bytes, stop);
      end = std::max(end, checked_sum(start, bytes));
      return start;
    }
    return std::exchange(end, checked_sum(end, bytes));
  }

  void give_back(int64_t start, int64_t bytes) {
    auto gap = gaps_.emplace(start, start + bytes).first;
    if (gap != gaps_.begin() && std::prev(gap)->second == start) --gap;
    for (auto next = std::next(gap); next != gaps_.end() && next->first == gap->second;) {
      gap->second = next->second;
      next = gaps_.erase(next);
    }
  }

  int64_t end = 0;

 private:
  std::map<int64_t, int64_t> gaps_;
};

int64_t padded(int64_t bytes) {
  constexpr int64_t kLine = 64;
  return checked_sum(std::max<int64_t>(bytes, 1), kLine - 1) / kLine * kLine;
}

}  // namespace

void plan_arena(Schedule& schedule) {
  std::vector<std::size_t> uses_left(schedule.buffers.size());
  for (const auto& step : schedule.steps) {
    for (const std::uint32_t number : step->buffers) ++uses_left[number];
  }
  std::vector<bool> is_placed(schedule.buffers.size());
  FreeSpace space;
  for (const auto& step : schedule.steps) {
    for (const std::uint32_t number : step->buffers) {
      Schedule::Buffer& buffer = schedule.buffers[number];
      if (buffer.kind == Kind::Arena && !is_placed[number])
        buffer.offset = space.take(padded(buffer.bytes));
      is_placed[number] = true;
    }
    for (const std::uint32_t number : step->buffers) {
      const Schedule::Buffer& buffer = schedule.buffers[number];
      if (--uses_left[number] == 0 && buffer.kind == Kind::Arena)
        space.give_back(buffer.offset, padded(buffer.bytes));
    }
  }
  int64_t for_bodies = 0;  // One runs at a time.
  for (const Schedule& body : schedule.bodies) for_bodies = std::max(for_bodies, body.arena_bytes);
  schedule.arena_bytes = checked_sum(space.end, for_bodies);
}

Run::Run(const Schedule& schedule, PackedWeights* weights, bool is_body)
    : schedule_(&schedule),
      weights_(weights),
      bases_(schedule.buffers.size()),
      sources_(schedule.buffers.size()),
      storages_(schedule.buffers.size()) {
  for (const std::optional<Place>& place : schedule.tensors) {
    Tensor& tensor = tensors_.emplace_back();
    if (!place) continue;
    detail::Ref<Storage>& storage = storages_[place->buffer];
    if (!storage)
      storage = make_ref<Storage>(nullptr, schedule.buffers[place->buffer].bytes, nullptr);
    tensor = Tensor(make_ref<detail::TensorImpl>(place->spec, storage));
  }
  for (std::size_t i = 0; i < schedule.buffers.size(); ++i) {
    const Schedule::Buffer& buffer = schedule.buffers[i];
    if (buffer.kind != Kind::Constant) continue;
    Storage& storage = buffer.constant.impl()->storage();
    point(i, storage.data(), &storage);
  }
  for (const Schedule& body : schedule.bodies) bodies_.emplace_back(body, weights, true);
  if (is_body || schedule.arena_bytes > kLargestOwnArena) return;
  own_arena_ = make_ref<Storage>(schedule.arena_bytes);
  place_arena(own_arena_->data());
}

void Run::place_arena(std::byte* start) {
  if (std::exchange(arena_, start) == start) return;
  for (std::size_t i = 0; const Schedule::Buffer& buffer : schedule_->buffers) {
    if (buffer.kind == Kind::Arena) point(i, start + buffer.offset);
    ++i;
  }
  for (Run& body : bodies_) {
    body.place_arena(start + (schedule_->arena_bytes - body.schedule_->arena_bytes));
  }
}

void Run::point(std::size_t number, std::byte* first, Storage* source) {
  const Schedule::Buffer& buffer = schedule_->buffers[number];
  sources_[number] = source;
  // An input's buffer may start at an invalid address, since the input's offset may have changed.
  const int64_t before = buffer.kind == Kind::Input ? buffer.offset : 0;
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(first) - before;
  auto* base = reinterpret_cast<std::byte*>(start);  // NOLINT(performance-no-int-to-ptr)
  if (std::exchange(bases_[number], base) != base && storages_[number]) {
    storages_[number]->share_bytes_of(Storage(base, buffer.bytes, nullptr));
  }
}

void Run::execute() {
  for (const auto& step : schedule_->steps) {
    try {
      step->run(*this);
    } catch (Error& error) {
      if (step->node != nullptr) ir::add_context(error, *step->node);
      throw;
    }
  }
}

}  // namespace limpid::exec
