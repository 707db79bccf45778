#include "graph/compiler/fusion.h"

#include "core/layouts.h"

namespace limpid::exec {

namespace {

/// More streams than this defeat the prefetcher, and their tiles crowd the cache.
constexpr std::size_t kMostLoads = 12;
/// Each new member is compared with all earlier ones, and larger groups gain nothing more.
constexpr std::size_t kMostMembers = 64;

// `k` is 0 for the result, and counts the inputs from 1.
DType tile_dtype(const Elementwise& op, std::size_t k) {
  return op.plan ? op.plan->loop->dtypes[k] : op.result.spec.dtype;
}

}  // namespace

template <class Test>
bool Group::any_overlapping(const Place& place, const Test& test) const {
  const auto found = slots_in_.find((*memory_of_)[place.buffer]);
  return found != slots_in_.end() && std::ranges::any_of(found->second, [&](std::size_t i) {
           return test(slots_[i]) && overlap(slots_[i].place.spec, place.spec);
         });
}

bool Group::is_same(const Place& a, const Place& b) const {
  return (*memory_of_)[a.buffer] == (*memory_of_)[b.buffer] && same_elements(a.spec, b.spec);
}

// Within a tile the operators run in order, but tiles do not. So if a write overlaps another
// access, both must visit the same elements in the same order. And a value passed in a tile must
// equal what memory would have held, which an unrounded float16 sum does not.
bool Group::admits(const Elementwise& op) const {
  if (empty()) return true;
  if (op.result.spec.sizes != sizes_ || loads_ >= kMostLoads || members_.size() >= kMostMembers) {
    return false;
  }
  for (std::size_t k = 0; k < op.inputs.size(); ++k) {
    const Place& input = op.inputs[k];
    if (any_overlapping(input, [&](const Slot& slot) {
          return slot.written && !(is_same(slot.place, input) && slot.dtype == input.spec.dtype &&
                                   slot.dtype == tile_dtype(op, 1 + k));
        })) {
      return false;
    }
  }
  return !any_overlapping(op.result, [&](const Slot& slot) {
    return !is_same(slot.place, op.result) || (slot.written && slot.dtype != tile_dtype(op, 0));
  });
}

bool Group::is_independent(const Elementwise& op) const {
  const auto is_written = [](const Slot& slot) { return slot.written; };
  return !any_overlapping(op.result, [](const Slot&) { return true; }) &&
         std::ranges::none_of(
             op.inputs, [&](const Place& input) { return any_overlapping(input, is_written); });
}

// A place that is loaded and then written has two slots, and reads go to the newer.
std::size_t Group::slot_for(const Place& place, DType dtype, bool writes) {
  std::vector<std::size_t>& near = slots_in_[(*memory_of_)[place.buffer]];
  const auto found = std::find_if(near.rbegin(), near.rend(), [&](std::size_t i) {
    const Slot& slot = slots_[i];
    return is_same(slot.place, place) && slot.dtype == dtype && (slot.written || !writes);
  });
  if (found == near.rend()) {
    loads_ += writes ? 0 : 1;
    slots_.push_back({place, dtype, writes});
  }
  const std::size_t slot = found != near.rend() ? *found : near.emplace_back(slots_.size() - 1);
  slots_[slot].last = members_.size();
  return slot;
}

void Group::add(const Elementwise& op) {
  sizes_ = op.result.spec.sizes;
  Member member{op.plan, op.changing};
  for (std::size_t k = 0; k < op.inputs.size(); ++k) {
    member.inputs.push_back(slot_for(op.inputs[k], tile_dtype(op, 1 + k), false));
  }
  member.result = slot_for(op.result, tile_dtype(op, 0), true);
  members_.push_back(std::move(member));
}

FusedLoop Group::finish(detail::FunctionRef<bool(std::uint32_t)> is_needed) const {
  constexpr std::uint32_t kNoTile = kernels::Link::kNoTile;
  std::vector<std::uint32_t> tile_of(slots_.size(), kNoTile);
  std::vector<Place> places;
  std::vector<DType> dtypes;
  TileProgram::Tiles tiles{};
  for (const bool written : {true, false}) {
    tiles.written = places.size();
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].written != written || (written && !is_needed(slots_[i].place.buffer))) continue;
      tile_of[i] = places.size();
      places.push_back(slots_[i].place);
      dtypes.push_back(slots_[i].dtype);
    }
  }
  tiles.in_memory = places.size();

  std::vector<TileProgram::Instruction> instructions;
  std::vector<std::uint32_t> free;
  for (const Member& member : members_) {
    if (tile_of[member.result] == kNoTile) {
      if (free.empty()) free.push_back(tiles.in_memory + tiles.temporary++);
      tile_of[member.result] = free.back();
      free.pop_back();
    }
    TileProgram::Instruction instruction{
        member.plan, slots_[member.result].dtype, tile_of[member.result], {}, member.changing};
    for (std::size_t k = 0; const std::size_t input : member.inputs) {
      const std::uint32_t tile = instruction.inputs[k++] = tile_of[input];
      if (tile >= tiles.in_memory && slots_[input].last == instructions.size() &&
          std::ranges::count(free, tile) == 0) {
        free.push_back(tile);
      }
    }
    instructions.push_back(instruction);
  }
  return {sizes_, std::move(places), std::move(dtypes), tiles.written,
          TileProgram(instructions, tiles)};
}

}  // namespace limpid::exec
