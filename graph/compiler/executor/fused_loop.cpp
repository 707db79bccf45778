#include "graph/compiler/executor/fused_loop.h"

#include "core/layouts.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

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
    if (program.run_unbuffered(*loop_, memory.data())) return;
    return loop_->run(
        memory.data(), [&](void* const* tiles, int64_t count) { program.run(tiles, count); },
        program_.work(), goes_backwards);
  }
  for (int64_t done = 0; done < count_; done += kTile) {
    point(done);
    program.run(memory.data(), std::min(kTile, count_ - done));
  }
}

bool FusedLoop::prepare_parts(const Place& product, bool is_images) {
  const Dims& sizes = product.spec.sizes;
  if (count_ != product.spec.numel() || written_ == 0 || (is_images && sizes != sizes_))
    return false;
  const int64_t cols = is_images ? sizes[1] : sizes.back();
  const auto as_matrix = [&](const Spec& spec, const Dims& seen) {
    Geometry all{seen, broadcast_strides(spec, seen)};
    if (is_images) {
      for (Dims* dims : {&all.sizes, &all.strides})
        std::rotate(dims->begin() + 1, dims->begin() + 2, dims->end());
    }
    return reshaped_strides(all, {count_ / cols, cols});
  };
  const auto is_dense = [&](const std::optional<Dims>& strides) {
    return strides && (*strides)[1] == 1 && ((*strides)[0] == cols || count_ == cols);
  };
  if (!is_dense(as_matrix(product.spec, sizes))) return false;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    const Spec& spec = places_[k].spec;
    const std::optional<Dims> strides = as_matrix(spec, sizes_);
    addresses_[k].is_scalar = spec.numel() == 1 && k >= written_;
    if (!addresses_[k].is_scalar &&
        (!strides || (*strides)[1] != 1 || spec.dtype != tile_dtypes_[k]))
      return false;
    // Only this part of the product has been computed so far.
    if (places_[k].buffer == product.buffer &&
        !(is_dense(strides) && spec.offset == product.spec.offset &&
          spec.dtype == product.spec.dtype)) {
      return false;
    }
    if (places_[k].buffer != product.buffer && spec.dtype == kFloat32 && is_dense(strides))
      companion_ = k;
    addresses_[k].row_stride = addresses_[k].is_scalar ? 0 : (*strides)[0];
  }
  return true;
}

// Short rows that adjoin are run several at a time. An operand that is the same for every row, such
// as a batch norm's scale, is then repeated in a tile. A single number always is.
void FusedLoop::run_part(Bases bases, const TileProgram& program, int64_t row, int64_t col,
                         int64_t rows, int64_t cols) const {
  const auto start = [&](const Address& address, int64_t r, int64_t c) {
    return bases[address.buffer] +
           (address.offset + (r * address.row_stride + c) * address.element_size);
  };
  const bool adjoin = rows >= 8 && std::ranges::all_of(addresses_, [&](const Address& address) {
                        return address.row_stride == cols || address.row_stride == 0;
                      });
  const int64_t together = adjoin ? std::clamp<int64_t>(kTile / cols, 1, rows / 4) : 1;
  const auto is_repeated = [&](const Address& address) {
    return address.is_scalar || (together > 1 && address.row_stride == 0);
  };
  Scratch<void*, 32> memory(addresses_.size());
  const kernels::Workspace<double> tiles(kTile * std::ranges::count_if(addresses_, is_repeated));
  for (std::size_t k = 0, used = 0; k < addresses_.size(); ++k) {
    const Address& address = addresses_[k];
    if (!is_repeated(address)) continue;
    memory[k] = tiles.data() + used++ * kTile;
    const int64_t sizes[]{together, std::min(cols, kTile)}, dense[]{sizes[1], 1},
        again[]{0, address.is_scalar ? 0 : 1};
    kernels::strided_copy(memory[k], {tile_dtypes_[k], sizes, dense},
                          start(address, 0, col * again[1]), {places_[k].spec.dtype, sizes, again});
  }
  for (int64_t r = row; r < row + rows; r += together) {
    const int64_t count = std::min(together, row + rows - r) * cols;
    for (int64_t done = 0; done < count; done += kTile) {
      for (std::size_t k = 0; k < addresses_.size(); ++k) {
        if (!is_repeated(addresses_[k])) memory[k] = start(addresses_[k], r, col + done);
      }
      program.run(memory.data(), std::min(kTile, count - done));
    }
  }
}

}  // namespace limpid::exec
