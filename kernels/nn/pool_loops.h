// The inner loops of pooling. Each lane of a vector takes a plane, so one loop serves any window.
#pragma once

#include "kernels/runtime/level.h"

namespace limpid::kernels {

using std::int64_t;

/// The inputs [begin, end) that one output takes along one side, and its factor of the divisor.
struct Span {
  int64_t begin, end, divisor;
};

/// Of equal maxima the first is the place. Of NaNs it is the last, or the first if so named.
enum class Pool : std::uint8_t { Mean, Max, Place, PlaceOfFirstNan };

/// A row of outputs. The planes' elements for one pixel are adjacent, and pixels lie `pitch` apart.
struct PoolRow {
  void* output;  ///< A place is a signed integer as large as the input's elements.
  const void* input;
  int64_t output_pitch, input_pitch, planes;
  int64_t origin;  ///< The place of the pixel that `input` points to.
  /// The place at which each row of the windows starts. There is one even if `row_count` is 0.
  const int64_t* rows;
  int64_t row_count, divisor;
  const Span* columns;
  int64_t column_count, column_step;
};

/// For float, double and int64_t, whose division truncates.
template <class T>
struct PoolLoops {
  void (*by_kind[4])(const PoolRow& row);

  template <Level>
  static const PoolLoops& at();
};

}  // namespace limpid::kernels
