// A group of pointwise operators, ready to run as one pass over memory. Internal to the library.
#pragma once

#include "graph/compiler/executor/step.h"
#include "graph/compiler/executor/tile_program.h"
#include "kernels/loops/strided_loop.h"

namespace limpid::exec {

class FusedLoop {
 public:
  /// The program sees each place as a tile of its dtype in `tile_dtypes`, and writes the first
  /// `written`.
  FusedLoop(Dims sizes, std::vector<Place> places, std::vector<DType> tile_dtypes,
            std::size_t written, TileProgram program);

  const TileProgram& program() const { return program_; }
  /// Takes `program()`, or a copy of it with other scalar attributes.
  void run(Bases bases, const TileProgram& program) const;

  /// Whether `run_part` can be used, for a group that follows a product with this result. Its
  /// columns are the last dimension, or the channels of images.
  bool prepare_parts(const Place& product, bool is_images);
  /// Runs on part of the matrix that `prepare_parts` was given.
  void run_part(Bases bases, const TileProgram& program, int64_t row, int64_t col, int64_t rows,
                int64_t cols) const;

  /// A float32 place that lies like the product's result but elsewhere, if there is one.
  const Place* companion() const { return companion_ ? &places_[*companion_] : nullptr; }

  /// Whether it visits large tensors from their ends.
  bool goes_backwards = false;

  const std::vector<Place>& places() const { return places_; }
  std::size_t written() const { return written_; }

 private:
  struct Address {
    std::uint32_t buffer;
    int64_t offset, element_size, row_stride;
    bool is_scalar;
  };

  Dims sizes_;
  std::vector<Place> places_;
  std::vector<DType> tile_dtypes_;
  std::size_t written_;
  TileProgram program_;
  int64_t count_;
  std::vector<Address> addresses_;
  std::optional<std::size_t> companion_;
  /// Null if every place is one short run.
  std::unique_ptr<kernels::StridedLoop> loop_;
};

}  // namespace limpid::exec
