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
constexpr int64_t kVectorBytes = kLevel == Level::Avx512 ? 64 : kLevel == Level::Avx2 ? 32 : 16;

// ---- Moving bits: T is the unsigned integer of the elements' size ------------------------------

template <class T>
void move_one_by_one(Block to, Block from, int64_t rows, int64_t columns) {
  if (columns < 4 && rows > columns) {
    return move_one_by_one<T>(to.flipped(), from.flipped(), columns, rows);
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
void transpose_tiles(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  constexpr int64_t kStrip = 8;  // As many cache lines as one set is sure to hold.
  for (int64_t column = 0; column < columns; column += kStrip) {
    move_one_by_one<T>(to.from(0, column), from.from(0, column), rows,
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
HWY_INLINE void transpose_squares(D d, std::byte* to, int64_t to_stride, const std::byte* from,
                                  int64_t from_stride) {
  hn::Vec<D> deck[kSide], riffled[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    deck[i] = load_parts(d, from + i * from_stride, kSide * from_stride);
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
    hn::StoreU(deck[i], d, reinterpret_cast<hn::TFromD<D>*>(to + i * to_stride));
  }
}

// The last tile of a row or a column steps back to overlap the one before it.
template <class T, int kBytes = kVectorBytes>
void transpose_tiles(const Block to, const Block from, int64_t rows, int64_t columns) {
  constexpr hn::CappedTag<T, kBytes / sizeof(T)> d;
  constexpr int64_t kHeight = 16 / sizeof(T), kWidth = hn::MaxLanes(d);
  if (rows < kHeight || columns < kHeight) return move_one_by_one<T>(to, from, rows, columns);
  if constexpr (kBytes > 16) {
    // Columns that lie whole pages apart share a set of the cache, which holds eight lines.
    if (columns < kWidth || (kBytes > 32 && from.column_stride % 4096 == 0))
      return transpose_tiles<T, kBytes / 2>(to, from, rows, columns);
  }
  // Columns that lie far apart are too short for the processor to learn where they lead.
  const int64_t fetched = from.column_stride > 256 ? HWY_MIN(rows * from.row_stride, 256) : 0;
  for (int64_t next = 0; next < columns; next += kWidth) {
    for (int64_t at = 0; at < fetched; at += 64) {
      for (int64_t ahead = next + 2 * kWidth; ahead < HWY_MIN(next + 3 * kWidth, columns); ++ahead)
        __builtin_prefetch(from.data + ahead * from.column_stride + at, 0, 2);
    }
    for (int64_t below = 0; below < rows; below += kHeight) {
      const int64_t row = HWY_MIN(below, rows - kHeight), column = HWY_MIN(next, columns - kWidth);
      transpose_squares<kHeight>(
          d, to.data + row * to.row_stride + column * sizeof(T), to.row_stride,
          from.data + row * sizeof(T) + column * from.column_stride, from.column_stride);
    }
  }
}

#endif

// Between `count` adjacent groups of kGroup elements, such as pixels, and kGroup runs.
template <class T, int kGroup, bool kToRuns>
void regroup(std::byte* grouped, std::byte* runs, int64_t run_stride, int64_t count) {
  T *groups = reinterpret_cast<T*>(grouped), *first = reinterpret_cast<T*>(runs);
  const int64_t pitch = run_stride / int64_t{sizeof(T)};
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
    for (int k = 0; k < kGroup; ++k) {
      if constexpr (kToRuns) {
        first[k * pitch + i] = groups[i * kGroup + k];
      } else {
        groups[i * kGroup + k] = first[k * pitch + i];
      }
    }
  }
}

template <class T>
void take_every_other(std::byte* to, const std::byte* from, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<T*>(to)[i] = reinterpret_cast<const T*>(from)[2 * i];
}

// The elements of a row are adjacent in `to`, and those of a column in `from`.
template <class T>
void transpose(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  const auto is_grouped = [](int64_t group, int64_t stride) {
    return (group == 2 || group == 3) && stride == group * int64_t{sizeof(T)};
  };
  if (is_grouped(rows, from.column_stride)) {
    (rows == 2 ? regroup<T, 2, true> : regroup<T, 3, true>)(from.data, to.data, to.row_stride,
                                                            columns);
  } else if (is_grouped(columns, to.row_stride)) {
    (columns == 2 ? regroup<T, 2, false> : regroup<T, 3, false>)(to.data, from.data,
                                                                 from.column_stride, rows);
  } else {
    transpose_tiles<T>(to, from, rows, columns);
  }
}

using Words = std::uint64_t __attribute__((vector_size(kVectorBytes)));

// Writes rows of `bytes` in the largest chunks that fit, of which the last overlaps the one before.
// A row of `from` is as many bytes, or if `kRepeats` one T.
template <class T, bool kRepeats, int64_t kChunk = kVectorBytes>
void write_runs(Block to, Block from, int64_t rows, int64_t bytes) {
  if constexpr (kChunk > int64_t{sizeof(T)}) {
    if (bytes < kChunk) return write_runs<T, kRepeats, kChunk / 2>(to, from, rows, bytes);
  }
  for (; rows > 0; --rows, to.data += to.row_stride, from.data += from.row_stride) {
    Words chunk{};
    if constexpr (kRepeats) {
      T value;
      std::memcpy(&value, from.data, sizeof(T));
      chunk += value * (UINT64_MAX / std::numeric_limits<T>::max());
    }
    const auto write = [&](int64_t at) {
      if constexpr (!kRepeats) std::memcpy(&chunk, from.data + at, kChunk);
      std::memcpy(to.data + at, &chunk, kChunk);
    };
    if constexpr (kChunk == kVectorBytes) {
      for (int64_t at = 0; at < bytes - kChunk; at += kChunk) write(at);
    } else {
      write(0);
    }
    write(bytes - kChunk);
  }
}

// glibc moves a long run with `rep movsb`, which is ten times slower on AMD's cores when the run
// lands a few bytes further into a page than it lies, as in a copy shifted by one element.
void move_runs(const Block& to, const Block& from, int64_t rows, int64_t bytes) {
  if (bytes < 2048) return write_runs<std::uint8_t, false>(to, from, rows, bytes);
  for (int64_t row = 0; row < rows; ++row) {
    const Block target = to.from(row, 0), source = from.from(row, 0);
    const auto ahead =
        (reinterpret_cast<uintptr_t>(target.data) - reinterpret_cast<uintptr_t>(source.data)) %
        4096;
    if (ahead == 0 || ahead >= 64) {
      std::memmove(target.data, source.data, bytes);
    } else {
      write_runs<std::uint8_t, false>(target, source, 1, bytes);
    }
  }
}

template <class T>
void move(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  if (columns == 1 && rows > 1) return move<T>(to.flipped(), from.flipped(), 1, rows);
  const bool to_runs = to.column_stride == kSize && columns > 0;
  if (to_runs && from.column_stride == kSize) {
    move_runs(to, from, rows, columns * kSize);
  } else if (to_runs && from.column_stride == 0) {
    write_runs<T, true>(to, from, rows, columns * kSize);
  } else if (to.column_stride == kSize && from.row_stride == kSize && rows > 1) {
    transpose<T>(to, from, rows, columns);
  } else if (to_runs && from.column_stride == 2 * kSize) {
    for (int64_t row = 0; row < rows; ++row)
      take_every_other<T>(to.from(row, 0).data, from.from(row, 0).data, columns);
  } else if (to.row_stride == kSize && from.column_stride == kSize) {
    transpose<T>(to.flipped(), from.flipped(), columns, rows);
  } else if (to.row_stride == kSize && from.row_stride == kSize && rows > 1) {
    move_runs(to.flipped(), from.flipped(), columns, rows * kSize);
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
  for (; i + lanes <= count; i += lanes) {
    __builtin_prefetch(from + i + 1024);
    step(d, to + i, from + i);
  }
  for (; i < count; ++i) step(hn::CappedTag<float, 1>(), to + i, from + i);
}

// The other pairs that are worth compiling for every level. Returns false for the rest.
[[maybe_unused]] bool convert_common(void* to, DType to_dtype, const void* from, DType from_dtype,
                                     int64_t count) {
  const auto pair = [&]<class From, class To>(From, To) {
    const bool matches = from_dtype == dtype_of<From> && to_dtype == dtype_of<To>;
    if (matches) convert_each<To, From>(to, from, count);
    return matches;
  };
  const auto to_sum_type = [&](auto value) {
    return pair(value, float{}) || pair(value, int64_t{});
  };
  return to_sum_type(bool{}) || to_sum_type(std::uint8_t{}) || to_sum_type(std::int32_t{}) ||
         pair(float{}, double{}) || pair(double{}, float{}) || pair(float{}, int64_t{}) ||
         pair(int64_t{}, float{});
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
  } else if (detail::is_half(from_dtype) || detail::is_half(to_dtype)) {
    constexpr int64_t kPiece = 1024;
    alignas(64) float floats[kPiece];
    for (int64_t done = 0; done < count; done += kPiece) {
      const int64_t taken = HWY_MIN(kPiece, count - done);
      convert<kAt>(floats, kFloat32,
                   static_cast<const std::byte*>(from) + done * element_size(from_dtype),
                   from_dtype, taken);
      convert<kAt>(static_cast<std::byte*>(to) + done * element_size(to_dtype), to_dtype, floats,
                   kFloat32, taken);
    }
  } else if (!convert_common(to, to_dtype, from, from_dtype, count)) {
    BlockCopy::at<Level::Baseline>().convert(to, to_dtype, from, from_dtype, count);
  }
}

// Conversion needs adjacent elements, so a side that lacks them passes through a buffer.
void convert_block(const Block& to, const Block& from, int64_t rows, int64_t columns) {
  constexpr int64_t kPiece = 1024, kShortRow = 16;
  alignas(64) std::byte gathered[kPiece * 8], results[kPiece * 8];
  const int64_t to_size = element_size(to.dtype), from_size = element_size(from.dtype);
  const bool runs = to.column_stride == to_size && from.column_stride == from_size;
  if (runs && (rows == 1 ||
               (to.row_stride == columns * to_size && from.row_stride == columns * from_size))) {
    return convert<kLevel>(to.data, to.dtype, from.data, from.dtype, rows * columns);
  }
  // A row's one number is converted before it is repeated.
  if (from.column_stride == 0 && columns > rows && rows <= kPiece) {
    const Block column{results, to.dtype, to_size, 0};
    convert_block(column.flipped(), from.flipped(), 1, rows);
    return move(to, column, rows, columns);
  }
  const bool transposed = from.row_stride == from_size || to.row_stride == to_size;
  const int64_t width = HWY_MIN(columns, transposed && rows > 1 ? 64 : kPiece);
  const int64_t height = runs && columns >= kShortRow ? 1 : kPiece / width;

  for (int64_t column = 0; column < columns; column += width) {
    for (int64_t row = 0; row < rows; row += height) {
      const int64_t m = HWY_MIN(height, rows - row), n = HWY_MIN(width, columns - column);
      const auto is_dense = [&](const Block& block, int64_t size) {
        return block.column_stride == size && (m == 1 || block.row_stride == n * size);
      };
      const Block source = from.from(row, column), target = to.from(row, column);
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
