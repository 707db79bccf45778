#include <limpid/graph/executor/fusion.h>

#include <limpid/core/layouts.h>
#include <limpid/kernels/parallel.h>

#include <cstring>

namespace limpid::exec {

using kernels::kTile;
using kernels::Parameter;
using kernels::Scratch;

namespace {

/// More streams than this defeat the prefetcher, and their tiles crowd the cache.
constexpr std::size_t kMostLoads = 12;

/// Fewer elements than this are likely to be in the cache already.
constexpr int64_t kStreamed = 16 * kTile;

struct alignas(64) Register {
  std::byte bytes[kTile * sizeof(double)];
};

void copy_tile(void* result, const void* const* inputs, int64_t count, const Parameter* size) {
  if (result != inputs[0]) std::memcpy(result, inputs[0], count * size->integer);
}

// Of the result, then of each input.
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

// Within a tile the operators run in order, but tiles do not. So wherever a write meets another
// access, the two must go through the same elements in step. And a value that is passed on in a
// tile must be just what memory would have held, unrounded float16 sums being no such thing.
bool Group::admits(const Elementwise& op) const {
  if (empty()) return true;
  if (op.result.spec.sizes != sizes_ || loads_ >= kMostLoads) return false;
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
  Member member{op.plan};
  for (std::size_t k = 0; k < op.inputs.size(); ++k) {
    member.inputs.push_back(slot_for(op.inputs[k], tile_dtype(op, 1 + k), false));
  }
  member.result = slot_for(op.result, tile_dtype(op, 0), true);
  members_.push_back(std::move(member));
}

FusedLoop Group::finish(detail::FunctionRef<bool(std::uint32_t)> is_needed) const {
  constexpr std::uint32_t kNoTile = UINT32_MAX;
  FusedLoop fused;
  fused.sizes_ = sizes_;
  fused.count_ = numel();
  std::vector<std::uint32_t> tiles(slots_.size(), kNoTile);
  bool all_run = true;
  for (const bool written : {true, false}) {
    fused.written_ = fused.places_.size();
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      const auto& [buffer, spec] = slots_[i].place;
      if (slots_[i].written != written || (written && !is_needed(buffer))) continue;
      tiles[i] = fused.places_.size();
      fused.places_.push_back(slots_[i].place);
      fused.tile_dtypes_.push_back(slots_[i].dtype);
      fused.addresses_.push_back({buffer, byte_offset(spec), element_size(spec.dtype)});
      all_run &=
          spec.is_contiguous() && spec.numel() == fused.count_ && spec.dtype == slots_[i].dtype;
    }
  }

  std::vector<std::uint32_t> free;
  for (std::size_t at = 0; at < members_.size(); ++at) {
    const Member& member = members_[at];
    if (tiles[member.result] == kNoTile) {
      if (free.empty()) free.push_back(fused.places_.size() + fused.registers_++);
      tiles[member.result] = free.back();
      free.pop_back();
    }
    FusedLoop::Instruction instruction{copy_tile, {}, tiles[member.result], {}};
    instruction.parameters[0].integer = element_size(slots_[member.result].dtype);
    if (member.plan)
      instruction = {member.plan->loop->run, member.plan->parameters, instruction.result, {}};
    for (std::size_t k = 0; k < member.inputs.size(); ++k) {
      const std::uint32_t tile = instruction.inputs[k] = tiles[member.inputs[k]];
      if (tile >= fused.places_.size() && slots_[member.inputs[k]].last == at &&
          std::ranges::count(free, tile) == 0) {
        free.push_back(tile);
      }
    }
    fused.instructions_.push_back(instruction);
    fused.work_ += member.plan ? member.plan->loop->work : 1;
  }

  fused.streams_ = all_run && fused.count_ >= kStreamed && members_.size() > 2;
  if (!all_run || (fused.count_ > kTile && fused.count_ * fused.work_ >= 2 * kernels::kGrain)) {
    std::vector<kernels::Layout> layouts;
    for (const auto& [buffer, spec] : fused.places_)
      layouts.push_back({spec.dtype, spec.sizes, spec.strides});
    fused.loop_ =
        std::make_unique<kernels::StridedLoop>(sizes_, layouts, fused.tile_dtypes_, fused.written_);
  }
  return fused;
}

void FusedLoop::run_tile(void* const* memory, int64_t count) const {
  Scratch<Register, 4> registers(registers_);
  Scratch<void*, 32> tiles(places_.size() + registers_);
  std::copy_n(memory, places_.size(), tiles.data());
  for (std::size_t i = 0; i < registers_; ++i) tiles[places_.size() + i] = &registers[i];
  // Only a stream's first reader waits for memory, so each instruction asks for some of the next
  // tile.
  std::size_t asked = streams_ ? written_ : places_.size();
  for (const Instruction& each : instructions_) {
    if (asked < places_.size()) {
      const int64_t bytes = count * addresses_[asked].element_size;
      const auto* next = static_cast<const std::byte*>(memory[asked++]) + bytes;
      for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(next + at, 0, 2);
    }
    const void* const inputs[]{tiles[each.inputs[0]], tiles[each.inputs[1]], tiles[each.inputs[2]]};
    each.loop(tiles[each.result], inputs, count, each.parameters.data());
  }
}

void FusedLoop::run(Bases bases) const {
  if (written_ == 0) return;
  Scratch<void*, 32> memory(addresses_.size());
  const auto point = [&](int64_t element) {
    for (std::size_t k = 0; const Address& address : addresses_) {
      memory[k++] = bases[address.buffer] + (address.offset + element * address.element_size);
    }
  };
  if (loop_ != nullptr) {
    point(0);
    return loop_->run(
        memory.data(), [this](void* const* tiles, int64_t count) { run_tile(tiles, count); },
        work_);
  }
  for (int64_t done = 0; done < count_; done += kTile) {
    point(done);
    run_tile(memory.data(), std::min(kTile, count_ - done));
  }
}

bool FusedLoop::prepare_parts(const Place& product) {
  const Dims& matrix = product.spec.sizes;
  if (count_ != product.spec.numel() || written_ == 0) return false;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    const Spec& spec = places_[k].spec;
    const std::optional<Dims> strides =
        reshaped_strides({sizes_, broadcast_strides(spec, sizes_)}, matrix);
    if (!strides || (*strides)[1] != 1 || spec.dtype != tile_dtypes_[k]) return false;
    // Only the part itself is ready.
    if (places_[k].buffer == product.buffer &&
        !same_elements({{matrix, *strides, spec.offset}, spec.dtype}, product.spec)) {
      return false;
    }
    addresses_[k].row_stride = (*strides)[0];
  }
  return true;
}

void FusedLoop::run_part(Bases bases, int64_t row, int64_t col, int64_t rows, int64_t cols) const {
  Scratch<void*, 32> memory(addresses_.size());
  for (int64_t r = row; r < row + rows; ++r) {
    for (int64_t c = col; c < col + cols; c += kTile) {
      for (std::size_t k = 0; const Address& address : addresses_) {
        memory[k++] = bases[address.buffer] +
                      (address.offset + (r * address.row_stride + c) * address.element_size);
      }
      run_tile(memory.data(), std::min(kTile, col + cols - c));
    }
  }
}

}  // namespace limpid::exec
