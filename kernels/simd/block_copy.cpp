#include "kernels/loops/block_copy.h"

#include <hwy/highway.h>

#include <cstring>
#include <limits>

namespace limpid::kernels {

template <>
const BlockCopy& BlockCopy::at<Level::Baseline>();

namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr Level kLevel = Level::LIMPID_LEVEL;

// ---- Moving bits: T is the unsigned integer of the elements' size ------------------------------

Block from_corner(const Block& block, int64_t row, int64_t column) {
  return {block.data + row * block.row_stride + column * block.column_stride, block.dtype,
          block.row_stride, block.column_stride};
}

Block flipped(const Block& block) {
  return {block.data, block.dtype, block.column_stride, block.row_stride};
}

template <class T>
void move_one_by_one(Block to, Block from, int64_t rows, int64_t columns) {
  if (columns < 4 && rows > columns) {
    return move_one_by_one<T>(flipped(to), flipped(from), columns, rows);
  }
  for (; rows > 0; --rows, to.data += to.row_stride, from.data += from.row_stride) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i) {
      std::memmove(to.data + i * to.column_stride, from.data + i * from.column_stride, sizeof(T));
    }
  }
}

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE

template <class T>
void transpose(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  constexpr int64_t kStrip = 8;  // As many cache lines as one set is sure to hold.
  for (int64_t column = 0; column < columns; column += kStrip) {
    move_one_by_one<T>(from_corner(to, 0, column), from_corner(from, 0, column), rows,
                       HWY_MIN(kStrip, columns - column));
  }
}

#else

// A vector whose 16-byte parts lie `stride` bytes apart.
template <class D>
HWY_INLINE hn::Vec<D> load_parts(D d, const std::byte* from, int64_t stride) {
  constexpr int64_t kParts = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kParts == 1) {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_parts(half, from + kParts / 2 * stride, stride),
                       load_parts(half, from, stride));
  }
}

// Shuffles are cheap only within 16 bytes, so each such part transposes a square of its own.
// Riffling kSide vectors like a deck of cards, log2(kSide) times, does that.
template <int kSide, class D>
HWY_INLINE void transpose_squares(D d, const Block& to, const Block& from) {
  hn::Vec<D> deck[kSide], riffled[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    deck[i] = load_parts(d, from.data + i * from.column_stride, kSide * from.column_stride);
  }
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      riffled[2 * i] = hn::InterleaveLower(d, deck[i], deck[kSide / 2 + i]);
      riffled[2 * i + 1] = hn::InterleaveUpper(d, deck[i], deck[kSide / 2 + i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) deck[i] = riffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    hn::StoreU(deck[i], d, reinterpret_cast<hn::TFromD<D>*>(to.data + i * to.row_stride));
  }
}

// The elements of a row are adjacent in `to`, and those of a column in `from`.
template <class T>
void transpose(const Block to, const Block from, int64_t rows, int64_t columns) {
  // A wider vector would read more cache lines at once than one set holds.
  constexpr hn::CappedTag<T, 32 / sizeof(T)> d;
  constexpr int64_t kHeight = 16 / sizeof(T), kWidth = hn::MaxLanes(d);
  const int64_t whole_rows = rows - rows % kHeight, whole_columns = columns - columns % kWidth;
  for (int64_t column = 0; column < whole_columns; column += kWidth) {
    // The runs are too short for the processor to learn where they lead.
    const int64_t ahead = column + 2 * kWidth;
    for (int64_t next = ahead; next < HWY_MIN(ahead + kWidth, columns); ++next) {
      for (int64_t at = 0; at < rows * from.row_stride; at += 64)
        __builtin_prefetch(from.data + next * from.column_stride + at, 0, 2);
    }
    for (int64_t row = 0; row < whole_rows; row += kHeight) {
      transpose_squares<kHeight>(d, from_corner(to, row, column), from_corner(from, row, column));
    }
  }
  move_one_by_one<T>(from_corner(to, whole_rows, 0), from_corner(from, whole_rows, 0),
                     rows - whole_rows, whole_columns);
  move_one_by_one<T>(from_corner(to, 0, whole_columns), from_corner(from, 0, whole_columns), rows,
                     columns - whole_columns);
}

#endif

template <class T>
void repeat(std::byte* to, const std::byte* element, int64_t count) {
  T value;
  std::memcpy(&value, element, sizeof(T));
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) reinterpret_cast<T*>(to)[i] = value;
}

// glibc moves a long run with `rep movsb`, which is ten times slower on AMD's cores when the run
// lands a few bytes further into a page than it lies, as in a copy shifted by one element.
void move_run(std::byte* to, const std::byte* from, int64_t bytes) {
  const auto ahead = (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % 4096;
  if (bytes < 2048 || ahead == 0 || ahead >= 64) {
    std::memmove(to, from, bytes);
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < bytes; ++i) to[i] = from[i];
}

template <class T>
void move(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  const bool to_runs = to.column_stride == kSize && columns >= 4;
  if (to_runs && from.column_stride == kSize) {
    for (int64_t row = 0; row < rows; ++row) {
      move_run(to.data + row * to.row_stride, from.data + row * from.row_stride, columns * kSize);
    }
  } else if (to_runs && from.column_stride == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      repeat<T>(to.data + row * to.row_stride, from.data + row * from.row_stride, columns);
    }
  } else if (to.column_stride == kSize && from.row_stride == kSize) {
    transpose<T>(to, from, rows, columns);
  } else if (to.row_stride == kSize && from.column_stride == kSize) {
    transpose<T>(flipped(to), flipped(from), columns, rows);
  } else {
    move_one_by_one<T>(to, from, rows, columns);
  }
}

void move(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  visit_dtype(to.dtype,
              [&]<class T>(T) { move<hwy::UnsignedFromSize<sizeof(T)>>(to, from, rows, columns); });
}

// ---- Converting values -------------------------------------------------------------------------

template <class To, class From>
HWY_INLINE To converted(From value) {
  if constexpr (detail::is_half(dtype_of<From>)) {
    return converted<To>(static_cast<float>(value));
  } else if constexpr (detail::is_half(dtype_of<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && dtype_of<To> == kUInt8) {
    return static_cast<To>(converted<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<From> && is_integer(dtype_of<To>) &&
                       sizeof(To) < 4) {
    return static_cast<To>(converted<std::int32_t>(value));
  } else if constexpr (std::is_floating_point_v<From> && is_integer(dtype_of<To>)) {
    constexpr auto kLowest = static_cast<From>(std::numeric_limits<To>::min());
    return static_cast<To>(value > kLowest && value < -kLowest ? value : kLowest);
  } else {
    return static_cast<To>(value);
  }
}

// A bool's byte may hold anything, after a view of another dtype has written it.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class To, class From>
HWY_FLATTEN void convert_each(void* to, const void* from, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const auto value = converted<To>(static_cast<From>(static_cast<const Stored<From>*>(from)[i]));
    if constexpr (detail::is_half(dtype_of<To>)) {
      static_cast<To*>(to)[i].bits = value.bits;  // GCC vectorises no assignment of a struct.
    } else {
      static_cast<Stored<To>*>(to)[i] = value;
    }
  }
}

// Between float and hwy::float16_t, on a processor that has instructions for it.
template <class To, class From>
void convert_halves(void* to_bytes, const void* from_bytes, int64_t count) {
  const auto step = [](auto d, To* to, const From* from) {
    const hn::Rebind<To, decltype(d)> d_to;
    const auto values = hn::LoadU(hn::Rebind<From, decltype(d)>(), from);
    if constexpr (sizeof(To) == 2) {
      hn::StoreU(hn::DemoteTo(d_to, values), d_to, to);
    } else {
      hn::StoreU(hn::PromoteTo(d_to, values), d_to, to);
    }
  };
  auto* to = static_cast<To*>(to_bytes);
  const auto* from = static_cast<const From*>(from_bytes);
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) step(d, to + i, from + i);
  for (; i < count; ++i) step(hn::CappedTag<float, 1>(), to + i, from + i);
}

template <Level kAt>
void convert(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count) {
  if (to_dtype == from_dtype) {
    std::memmove(to, from, count * element_size(to_dtype));
  } else if constexpr (kAt == Level::Baseline) {
    visit_dtype(to_dtype, [&]<class To>(To) {
      visit_dtype(from_dtype, [&]<class From>(From) {
        if constexpr (!std::is_same_v<To, From>) convert_each<To, From>(to, from, count);
      });
    });
  } else if (to_dtype == kFloat32 && detail::is_half(from_dtype)) {
    (from_dtype == kFloat16 ? convert_halves<float, hwy::float16_t>
                            : convert_each<float, BFloat16>)(to, from, count);
  } else if (from_dtype == kFloat32 && detail::is_half(to_dtype)) {
    (to_dtype == kFloat16 ? convert_halves<hwy::float16_t, float>
                          : convert_each<BFloat16, float>)(to, from, count);
  } else {
    BlockCopy::at<Level::Baseline>().convert(to, to_dtype, from, from_dtype, count);
  }
}

// Conversion needs adjacent elements, so a side that lacks them passes through a buffer.
void convert_block(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  constexpr int64_t kPiece = 1024, kShortRow = 16;
  alignas(64) std::byte gathered[kPiece * 8], results[kPiece * 8];
  const int64_t to_size = element_size(to.dtype), from_size = element_size(from.dtype);
  const bool runs = to.column_stride == to_size && from.column_stride == from_size;
  const bool transposed = from.row_stride == from_size || to.row_stride == to_size;
  const int64_t width = HWY_MIN(columns, transposed && rows > 1 ? 64 : kPiece);
  const int64_t height = runs && columns >= kShortRow ? 1 : kPiece / width;

  for (int64_t column = 0; column < columns; column += width) {
    for (int64_t row = 0; row < rows; row += height) {
      const int64_t m = HWY_MIN(height, rows - row), n = HWY_MIN(width, columns - column);
      const auto is_dense = [&](const Block& block, int64_t size) {
        return block.column_stride == size && (m == 1 || block.row_stride == n * size);
      };
      const Block source = from_corner(from, row, column), target = from_corner(to, row, column);
      const bool gathers = !is_dense(from, from_size), scatters = !is_dense(to, to_size);
      if (gathers) move({gathered, from.dtype, n * from_size, from_size}, source, m, n);
      convert<kLevel>(scatters ? results : target.data, to.dtype, gathers ? gathered : source.data,
                      from.dtype, m * n);
      if (scatters) move(target, {results, to.dtype, n * to_size, to_size}, m, n);
    }
  }
}

void copy(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  if (to.dtype == from.dtype) return move(to, from, rows, columns);
  if (columns > 0) convert_block(to, from, rows, columns);
}

}  // namespace

// A specialisation, so that the call to the baseline's table cannot instantiate one at this level.
template <>
const BlockCopy& BlockCopy::at<kLevel>() {
  static constexpr BlockCopy kTable{kernels::copy, kernels::convert<kLevel>};
  return kTable;
}

}  // namespace limpid::kernels
