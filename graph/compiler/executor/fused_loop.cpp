#include "graph/compiler/executor/fused_loop.h"

#include "core/layouts.h"
#include "kernels/runtime/parallel.h"

namespace limpid::exec {

using kernels::kTile;
using kernels::Scratch;

FusedLoop::FusedLoop(Dims sizes, std::vector<Place> places, std::vector<DType> tile_dtypes,
                     std::size_t written, TileProgram program)
    : sizes_(std::move(sizes)),
      places_(std::move(places)),
      tile_dtypes_(std::move(tile_dtypes)),
      written_(written),
      program_(std::move(program)),
      count_(product(sizes_)) {
  std::vector<kernels::Layout> layouts;
  bool all_run = true;
  for (const auto& [buffer, spec] : places_) {
    all_run &= spec.is_contiguous() && spec.numel() == count_ &&
               spec.dtype == tile_dtypes_[layouts.size()];
    addresses_.push_back({buffer, byte_offset(spec), element_size(spec.dtype)});
    layouts.push_back({spec.dtype, spec.sizes, spec.strides});
  }
  if (!all_run || (count_ > kTile && count_ * program_.work() >= 2 * kernels::kGrain)) {
    loop_ = std::make_unique<kernels::StridedLoop>(sizes_, layouts, tile_dtypes_, written_);
  }
}

void FusedLoop::run(Bases bases, const TileProgram& program) const {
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
        memory.data(), [&](void* const* tiles, int64_t count) { program.run(tiles, count); },
        program_.work());
  }
  for (int64_t done = 0; done < count_; done += kTile) {
    point(done);
    program.run(memory.data(), std::min(kTile, count_ - done));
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
    // Only this part of the product has been computed so far.
    if (places_[k].buffer == product.buffer &&
        !same_elements({{matrix, *strides, spec.offset}, spec.dtype}, product.spec)) {
      return false;
    }
    addresses_[k].row_stride = (*strides)[0];
  }
  return true;
}

void FusedLoop::run_part(Bases bases, const TileProgram& program, int64_t row, int64_t col,
                         int64_t rows, int64_t cols) const {
  Scratch<void*, 32> memory(addresses_.size());
  for (int64_t r = row; r < row + rows; ++r) {
    for (int64_t c = col; c < col + cols; c += kTile) {
      for (std::size_t k = 0; const Address& address : addresses_) {
        memory[k++] = bases[address.buffer] +
                      (address.offset + (r * address.row_stride + c) * address.element_size);
      }
      program.run(memory.data(), std::min(kTile, col + cols - c));
    }
  }
}

}  // namespace limpid::exec
