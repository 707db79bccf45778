// The float product's inner loops: packing, the tile of registers, and products with a few rows.

#include "kernels/matmul/gemm_blocks.h"
#include "kernels/simd/float_vectors.h"

#include <algorithm>

namespace limpid::kernels {
namespace {

using namespace vectors;

// A tile's sums, one row of b and one element of a fill the registers: 15 of 16, or 29 of 32.
constexpr int kTileVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;

template <class Body>
void with_elements(const Matrix& matrix, const Body& body) {
  if (matrix.dtype == kFloat32) return body(static_cast<const float*>(matrix.data));
  if (matrix.dtype == kFloat16) return body(static_cast<const Half*>(matrix.data));
  return body(static_cast<const BFloat16*>(matrix.data));
}

// ---- Packing -----------------------------------------------------------------------------------

// Rows are too short and far apart for the processor to foresee, so they are asked for this early.
constexpr int64_t kAhead = 8;

void pack(const Matrix& source, int64_t rows, int64_t cols, float* target, int64_t stride) {
  const int64_t down = source.row_stride, across = source.col_stride;
  with_elements(source, [=](const auto* first) {
    if (across == 1) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; i + kAhead < rows && j < cols; j += kMaxLanes) {
          __builtin_prefetch(first + (i + kAhead) * down + j);
        }
        copy(first + i * down, cols, target + i * stride);
      }
    } else if (down == 1 && rows >= 4 && cols >= kLanes) {
      // The last step in each direction overlaps the one before it.
      for (int64_t col = 0; col < cols; col += kLanes) {
        const int64_t j = std::min(col, cols - kLanes);
        for (int64_t row = 0; row < rows; row += 4) {
          const int64_t i = std::min(row, rows - 4);
          if (row % kMaxLanes == 0) {
            for (int64_t c = 0; c < kLanes; ++c) {
              __builtin_prefetch(first + (j + kLanes + c) * across + i, 0, 2);
            }
          }
          Vector turned[4];
          load_columns(first + j * across + i, across, turned);
#pragma GCC unroll 4
          for (int r = 0; r < 4; ++r) store(turned[r], target + (i + r) * stride + j);
        }
      }
    } else {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < cols; ++j) target[i * stride + j] = first[i * down + j * across];
      }
    }
  });
}

void pack_panels(const Matrix& source, int64_t rows, int64_t cols, float* target) {
  int64_t done = 0;
  if (source.col_stride == 1) {  // Along the rows, which is how memory is fastest to read.
    done = cols / kPanelWidth * kPanelWidth;
    with_elements(source, [=, down = source.row_stride](const auto* first) {
      for (int64_t i = 0; i < rows; ++i) {
        const auto *row = first + i * down, *later = first + std::min(i + kAhead, rows - 1) * down;
        for (int64_t j = 0; j < done; j += kPanelWidth) {
#pragma GCC unroll 4
          for (int64_t v = 0; v < kPanelWidth; v += kLanes) {
            if (v % kMaxLanes == 0) __builtin_prefetch(later + j + v);
            store(load(row + j + v), target + j * rows + i * kPanelWidth + v);
          }
        }
      }
    });
  }
  for (int64_t j = done; j < cols; j += kPanelWidth) {
    const int64_t width = std::min(cols - j, +kPanelWidth);
    if (width < kPanelWidth) std::memset(target + j * rows, 0, rows * kPanelWidth * sizeof(float));
    pack(source.from(0, j), rows, width, target + j * rows, kPanelWidth);
  }
}

// ---- The tile of registers ---------------------------------------------------------------------

struct Tile {
  const float *a, *b, *addend;
  float* out;
  int64_t addend_stride, out_stride;
  const float* upcoming;  // Rows of `a` to fetch meanwhile, for the tiles below this one.
  const float* later;     // And floats for the next block, `later_step` for each term.
  int64_t later_step;
  const float* companion;
};

template <int Rows, int Vectors>
void multiply_tile(const Product<float>& p, const Tile& tile) {
  const int64_t a_down = p.a.row_stride, a_across = p.a.col_stride, b_down = p.b.row_stride;
  Vector sums[Rows][Vectors];
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      sums[i][v] = hn::Zero(kFloats);
      __builtin_prefetch(tile.out + i * tile.out_stride + v * kLanes + v % 2 * (kLanes - 1), 1);
    }
  }
  if (const float* row = tile.companion) {
    for (int i = 0; i < Rows; ++i, row += tile.out_stride) {
#pragma GCC unroll 4
      for (int j = 0; j < Vectors * kLanes; j += kMaxLanes) __builtin_prefetch(row + j, 0, 2);
    }
  }
  const float *a = tile.a, *b = tile.b;
  const auto step = [&]() __attribute__((always_inline)) {
    Vector row[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      const Vector factor = splat(a[i * a_down]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
    }
    a += a_across;
    b += b_down;
  };
  const float *upcoming = tile.upcoming, *later = tile.later;
  const int64_t later_step = tile.later_step;
  for (int64_t k = p.depth / 2; k > 0; --k, upcoming += 2, later += 2 * later_step) {
    __builtin_prefetch(upcoming);
    __builtin_prefetch(later, 0, 2);
    step();
    __builtin_prefetch(upcoming + a_down);
    if constexpr (kPanelWidth > kMaxLanes) {
      __builtin_prefetch(later + kMaxLanes, 0, 2);
      __builtin_prefetch(later + 2 * kMaxLanes, 0, 2);
    }
    step();
  }
  if (p.depth % 2 != 0) step();

  const Vector alpha = splat(p.alpha), beta = splat(p.beta);
  const bool adds = p.beta != 0, adds_rows = p.addend.col_stride != 0;
  const float* addend = tile.addend;
  float* out = tile.out;
  const int64_t addend_stride = tile.addend_stride, out_stride = tile.out_stride;
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      Vector result = alpha * sums[i][v];
      if (adds) {
        const float* row = addend + i * addend_stride;
        result = hn::MulAdd(beta, adds_rows ? load(row + v * kLanes) : splat(*row), result);
      }
      store(result, out + i * out_stride + v * kLanes);
    }
  }
}

template <int Rows = kTileRows, int Vectors = kTileVectors>
HWY_INLINE void multiply_any_tile(int64_t rows, int64_t cols, const Product<float>& p,
                                  const Tile& tile) {
  if constexpr (Rows > 1 && Vectors == kTileVectors) {
    if (rows < Rows) return multiply_any_tile<Rows - 1, Vectors>(rows, cols, p, tile);
  }
  if constexpr (Vectors > 1) {
    if (cols <= (Vectors - 1) * kLanes) {
      return multiply_any_tile<Rows, Vectors - 1>(rows, cols, p, tile);
    }
  }
  multiply_tile<Rows, Vectors>(p, tile);
}

// A tile that ends inside a vector does the same arithmetic as any other, in a buffer.
void multiply_ragged_tile(int64_t rows, int64_t cols, const Product<float>& p, const Tile& tile) {
  float buffer[kTileRows * kPanelWidth] = {};
  Tile inner = tile;
  inner.out = buffer;
  inner.out_stride = kPanelWidth;
  if (p.beta != 0 && p.addend.col_stride != 0) {
    pack(Matrix(tile.addend, tile.addend_stride), rows, cols, buffer, kPanelWidth);
    inner.addend = buffer;
    inner.addend_stride = kPanelWidth;
  }
  multiply_any_tile(rows, cols, p, inner);
  pack(Matrix(buffer, kPanelWidth), rows, cols, tile.out, tile.out_stride);
}

// A strip of `a` stays in the first-level cache while all of `b` streams past it from the second.
void multiply(const Product<float>& p, int64_t panel_stride, Upcoming next) {
  const auto* a = static_cast<const float*>(p.a.data);
  Tile tile{.addend_stride = p.addend.row_stride, .out_stride = p.out_stride, .later = a};
  if (next.count > 0) {
    const int64_t steps = ceil_div(p.rows, kTileRows) * ceil_div(p.cols, kPanelWidth) * p.depth;
    tile.later = next.first;
    tile.later_step = std::min(ceil_div(next.count, steps),
                               kPanelWidth > kMaxLanes ? 3 * kMaxLanes / 2 : kMaxLanes / 2);
  }
  for (int64_t i = 0, rows = 0; i < p.rows; i += rows) {
    // Fewer than four rows cannot keep the multipliers busy, so the last two strips share.
    const int64_t left = p.rows - i;
    rows = left <= kTileRows ? left : left < kTileRows + 4 ? 4 : kTileRows;
    tile.a = a + i * p.a.row_stride;
    tile.b = static_cast<const float*>(p.b.data);
    int64_t upcoming = i + rows;
    for (int64_t j = 0; j < p.cols; j += kPanelWidth, tile.b += panel_stride, upcoming += 2) {
      const bool fetches = p.a.col_stride == 1 && upcoming < std::min(p.rows, i + 2 * kTileRows);
      tile.upcoming = fetches ? a + upcoming * p.a.row_stride : tile.a;
      tile.out = p.out + i * p.out_stride + j;
      if (p.companion != nullptr) tile.companion = p.companion + i * p.out_stride + j;
      if (p.beta != 0) tile.addend = static_cast<const float*>(p.addend.from(i, j).data);
      const int64_t cols = std::min(p.cols - j, +kPanelWidth);
      if (cols % kLanes == 0) {
        multiply_any_tile(rows, cols, p, tile);
      } else {
        multiply_ragged_tile(rows, cols, p, tile);
      }
      tile.later += p.depth * tile.later_step;
    }
  }
}

// ---- Products with a few rows ------------------------------------------------------------------

// Both ways sum an element's terms as a vector dot product does. Partial sum l takes terms l,
// l + kLanes and so on; the partial sums are folded in halves; the leftover terms come last.

// Memory is fastest as a few long streams, so this many lines of b are read together.
constexpr int kStreams = 8;

template <class Tag>
HWY_INLINE float add_halves(Tag, hn::Vec<Tag> lanes) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(lanes);
  } else {
    const hn::Half<Tag> half;
    return add_halves(half, LowerHalf(half, lanes) + UpperHalf(half, lanes));
  }
}

// The same for partial sums that lie `stride` apart, a vector of columns at a time.
template <int64_t Count>
HWY_INLINE Vector add_halves(const float* partials, int64_t stride) {
  if constexpr (Count == 1) {
    return load(partials);
  } else {
    return add_halves<Count / 2>(partials, 2 * stride) +
           add_halves<Count / 2>(partials + stride, 2 * stride);
  }
}

// Adds Count more terms, from term `first` on, to each of the partial sums.
template <int Count, class T>
HWY_INLINE void add_terms(const Product<float>& p, const T* b, int64_t first, float* partials) {
  const int64_t stride = kLanes * p.b.row_stride, cols = p.cols;
  for (int64_t term = first; term < first + kLanes; ++term) {
    const T* line = b + term * p.b.row_stride;
    for (int64_t i = 0; i < p.rows; ++i, partials += cols) {
      const float* a = static_cast<const float*>(p.a.data) + i * p.a.row_stride + term;
      Vector factors[Count];
#pragma GCC unroll 8
      for (int k = 0; k < Count; ++k) factors[k] = splat(a[k * kLanes]);
      for (int64_t j = 0; j < cols; j += kLanes) {
        Vector sum = first == 0 ? hn::Zero(kFloats) : load(partials + j);
#pragma GCC unroll 8
        for (int k = 0; k < Count; ++k)
          sum = hn::MulAdd(factors[k], load(line + k * stride + j), sum);
        store(sum, partials + j);
      }
    }
  }
}

// Returns the number of terms that the partial sums have taken.
template <int Count, class T>
HWY_INLINE int64_t add_all_terms(const Product<float>& p, const T* b, int64_t k, float* partials) {
  for (; k + Count * kLanes <= p.depth; k += Count * kLanes) add_terms<Count>(p, b, k, partials);
  if constexpr (Count > 1) k = add_all_terms<Count / 2>(p, b, k, partials);
  return k;
}

void combine_rows(const Product<float>& p, float* partials) {
  with_elements(p.b, [&](const auto* b) {
    const int64_t whole = add_all_terms<kStreams>(p, b, 0, partials);
    for (int64_t i = 0; i < p.rows; ++i) {
      const float* a = static_cast<const float*>(p.a.data) + i * p.a.row_stride;
      float* out = p.out + i * p.out_stride;
      for (int64_t j = 0; j < p.cols; j += kLanes) {
        Vector total = whole == 0 ? hn::Zero(kFloats)
                                  : add_halves<kLanes>(partials + i * p.cols + j, p.rows * p.cols);
        for (int64_t k = whole; k < p.depth; ++k) {
          total += splat(a[k]) * load(b + k * p.b.row_stride + j);
        }
        store(load(out + j) + splat(p.alpha) * total, out + j);
      }
    }
  });
}

// Adds the dot products of Rows rows of a, from `row`, with Cols columns of b, `gap` apart.
template <int Rows, int Cols, class T>
HWY_INLINE void add_dots(const Product<float>& p, const T* b, int64_t row, int64_t col,
                         int64_t gap) {
  const int64_t depth = p.depth, a_stride = p.a.row_stride, b_stride = gap * p.b.col_stride;
  const float* a = static_cast<const float*>(p.a.data) + row * a_stride;
  b += col * p.b.col_stride;
  Vector sums[Rows][Cols];
#pragma GCC unroll 12
  for (int n = 0; n < Rows * Cols; ++n) sums[n / Cols][n % Cols] = hn::Zero(kFloats);
  int64_t whole = 0;
  for (; whole + kLanes <= depth; whole += kLanes) {
#pragma GCC unroll 8
    for (int j = 0; j < Cols; ++j) {
      const Vector column = load(b + j * b_stride + whole);
#pragma GCC unroll 3
      for (int i = 0; i < Rows; ++i) {
        sums[i][j] = hn::MulAdd(load(a + i * a_stride + whole), column, sums[i][j]);
      }
    }
  }
  float totals[Rows * Cols];
#pragma GCC unroll 12
  for (int n = 0; n < Rows * Cols; ++n) totals[n] = add_halves(kFloats, sums[n / Cols][n % Cols]);
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < Cols; ++j) {
      float total = totals[i * Cols + j];
      for (int64_t k = whole; k < depth; ++k) total += a[i * a_stride + k] * b[j * b_stride + k];
      p.out[(row + i) * p.out_stride + col + j * gap] += p.alpha * total;
    }
  }
}

void dot_columns(const Product<float>& p) {
  with_elements(p.b, [&](const auto* b) {
    const int64_t gap = p.cols / kStreams;
    for (int64_t j = 0; j < gap; ++j) {
      for (int64_t col = j; col < kStreams * gap; col += kStreams / 2 * gap) {
        for (int64_t i = 0; i + 2 <= p.rows; i += 2) add_dots<2, kStreams / 2>(p, b, i, col, gap);
      }
      if (p.rows % 2 != 0) add_dots<1, kStreams>(p, b, p.rows - 1, j, gap);
    }
    for (int64_t j = gap * kStreams; j < p.cols; ++j) {
      for (int64_t i = 0; i < p.rows; ++i) add_dots<1, 1>(p, b, i, j, 0);
    }
  });
}

}  // namespace

template <Level>
const FloatBlocks& FloatBlocks::at() {
  static constexpr FloatBlocks kTable{kLanes,
                                      kPanelWidth,
                                      kernels::pack,
                                      kernels::pack_panels,
                                      kernels::multiply,
                                      kernels::combine_rows,
                                      kernels::dot_columns};
  return kTable;
}
template const FloatBlocks& FloatBlocks::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
