// How a product is cut into blocks for the caches and shared among threads.

#include "kernels/matmul/gemm.h"

#include "kernels/matmul/gemm_blocks.h"
#include "kernels/matmul/small_products.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>

namespace limpid::kernels {
namespace {

// A packed block of b takes half of a 512 KiB second-level cache.
constexpr int64_t kBlockElements = 65536, kBlockDepth = 512;
// Rows of a that are packed at a time: whole tiles, and whole cache lines if a is transposed.
constexpr int64_t kStripRows = 48;
// Threads share columns in multiples of this, which is whole panels at every level.
constexpr int64_t kColumnUnit = 64;

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

Range piece(int64_t begin, int64_t size, int64_t limit) {
  return {begin, std::min(begin + size, limit)};
}

template <class T>
Product<T> part(const Product<T>& whole, Range rows, Range cols) {
  Product<T> p = whole;
  p.rows = rows.size();
  p.cols = cols.size();
  p.a = whole.a.from(rows.begin, 0);
  p.b = whole.b.from(0, cols.begin);
  p.out += rows.begin * whole.out_stride + cols.begin;
  if (whole.companion != nullptr) p.companion += p.out - whole.out;
  if (whole.beta != 0) p.addend = whole.addend.from(rows.begin, cols.begin);
  return p;
}

// The terms in `depth`, added to the sum of those before them.
template <class T>
Product<T> terms(const Product<T>& whole, Range depth) {
  Product<T> p = whole;
  p.depth = depth.size();
  p.a = whole.a.from(0, depth.begin);
  p.b = whole.b.from(depth.begin, 0);
  if (depth.begin > 0) {
    p.beta = 1;
    p.addend = Matrix(whole.out, whole.out_stride);
  }
  return p;
}

template <class T>
void finish(const Product<T>& whole, Range rows, Range cols) {
  if (whole.epilogue) (*whole.epilogue)(rows.begin, cols.begin, rows.size(), cols.size());
}

// Integers are multiplied as unsigned, for which wrapping around is defined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <class T>
void start_from_addend(const Product<T>& p) {
  for (int64_t i = 0; i < p.rows; ++i) {
    T* out = p.out + i * p.out_stride;
    if (p.beta == 0) {
      std::fill_n(out, p.cols, T{0});
      continue;
    }
    const auto* addend = static_cast<const T*>(p.addend.from(i, 0).data);
    const Wrapping<T> beta = p.beta;
    if (p.addend.col_stride == 0) {
      std::fill_n(out, p.cols, static_cast<T>(beta * *addend));
    } else {
      for (int64_t j = 0; j < p.cols; ++j) out[j] = beta * addend[j];
    }
  }
}

// Runs `accumulate` on a grid of blocks that does not depend on the number of threads.
template <class T>
void by_fixed_blocks(const Product<T>& p, void (*accumulate)(const Product<T>&)) {
  const int64_t height = even_piece(p.rows, 256, 8), width = even_piece(p.cols, 256, 8);
  const int64_t across = ceil_div(p.cols, width), count = ceil_div(p.rows, height) * across;
  parallel_for(count, grain_for(product_work(height, width, p.depth)), [&](int64_t n, int64_t end) {
    for (; n < end; ++n) {
      const Range rows = piece(n / across * height, height, p.rows);
      const Range cols = piece(n % across * width, width, p.cols);
      const Product<T> block = part(p, rows, cols);
      start_from_addend(block);
      for (int64_t k = 0; p.alpha != 0 && k < p.depth; k += kBlockDepth) {
        accumulate(terms(block, piece(k, kBlockDepth, p.depth)));
      }
      finish(p, rows, cols);
    }
  });
}

// ---- Doubles and integers ----------------------------------------------------------------------

template <class T>
Matrix row_major(const Matrix& source, int64_t rows, int64_t cols, T* target) {
  const auto* first = static_cast<const T*>(source.data);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < cols; ++j) {
      target[i * cols + j] = first[i * source.row_stride + j * source.col_stride];
    }
  }
  return {target, cols};
}

void accumulate_doubles(const Product<double>& block) {
  const auto is_mappable = [](const Matrix& matrix) {
    return std::min(matrix.row_stride, matrix.col_stride) == 1;
  };
  Product<double> p = block;
  const Workspace<double> a(p.rows * p.depth), b(p.depth * p.cols);
  const bool is_dot = p.rows == 1 && p.cols == 1;
  if (is_dot ? p.a.col_stride != 1 : !is_mappable(p.a))
    p.a = row_major(p.a, p.rows, p.depth, a.data());
  if (is_dot ? p.b.row_stride != 1 : !is_mappable(p.b))
    p.b = row_major(p.b, p.depth, p.cols, b.data());
  table<DoubleBlocks>().accumulate(p);
}

void accumulate_integers(const Product<int64_t>& p) {
  const Workspace<int64_t> b(p.depth * p.cols);
  row_major(p.b, p.depth, p.cols, b.data());
  for (int64_t i = 0, cols = p.cols; i < p.rows; ++i) {
    int64_t* out = p.out + i * p.out_stride;
    for (int64_t k = 0; k < p.depth; ++k) {
      const auto factor = *static_cast<const std::uint64_t*>(p.a.from(i, k).data) * p.alpha;
      for (int64_t j = 0; j < cols; ++j) out[j] += factor * b.data()[k * cols + j];
    }
  }
}

// ---- Floats ------------------------------------------------------------------------------------

// With few rows the time goes on reading b, so it is read once, where it lies if possible.
bool has_few_rows(int64_t rows, int64_t depth) {
  return rows <= (depth >= 512 ? 12 : 4) && depth >= kMaxLanes;
}

void add_few_rows(const Product<float>& p, const FloatBlocks& blocks) {
  if (p.b.row_stride == 1) return blocks.dot_columns(p);
  const Range rows{0, p.rows};
  const int64_t in_vectors = p.b.col_stride == 1 ? p.cols / blocks.lanes * blocks.lanes : 0;
  const int64_t width = even_piece(in_vectors, kBlockElements / (blocks.lanes * p.rows), kMaxLanes);
  const Workspace<float> room(std::max(blocks.lanes * p.rows * width, kMaxLanes * p.depth));
  for (int64_t j = 0; j < in_vectors; j += width) {
    blocks.combine_rows(part(p, rows, piece(j, width, in_vectors)), room.data());
  }
  for (int64_t j = in_vectors; j < p.cols; j += kMaxLanes) {
    Product<float> rest = part(p, rows, piece(j, kMaxLanes, p.cols));
    blocks.pack(rest.b.transposed(), rest.cols, p.depth, room.data(), p.depth);
    rest.b = Matrix(room.data(), 1, p.depth);
    blocks.dot_columns(rest);
  }
}

void multiply_few_rows(const Product<float>& whole, const FloatBlocks& blocks) {
  constexpr int64_t kDepth = 4096;  // Partial sums keep a long dot product accurate.
  const bool packs_a = whole.a.dtype != kFloat32 || whole.a.col_stride != 1;
  const int64_t grain = grain_for(product_work(whole.rows, kColumnUnit, whole.depth));
  parallel_for(ceil_div(whole.cols, kColumnUnit), grain, [&](int64_t begin, int64_t end) {
    const Range rows{0, whole.rows};
    const Range cols{begin * kColumnUnit, std::min(end * kColumnUnit, whole.cols)};
    const Product<float> mine = part(whole, rows, cols);
    start_from_addend(mine);
    const Workspace<float> a(packs_a ? whole.rows * kDepth : 0);
    for (int64_t k = 0; k < whole.depth; k += kDepth) {
      Product<float> p = terms(mine, piece(k, kDepth, whole.depth));
      if (packs_a) {
        blocks.pack(p.a, p.rows, p.depth, a.data(), p.depth);
        p.a = Matrix(a.data(), p.depth);
      }
      add_few_rows(p, blocks);
    }
    finish(whole, rows, cols);
  });
}

// A packed b holds the panels of the first layer of terms, then those of the next.
int64_t layer_depth(int64_t depth) { return even_piece(depth, kBlockDepth); }

Upcoming packed_block(const Product<float>& whole, Range depth, Range cols) {
  return {whole.packed_b + packed_size(depth.begin, whole.cols) + cols.begin * depth.size(),
          depth.size() * cols.size()};
}

// One thread's share. A block of b is packed, and the rows of a pass over it where they lie.
void multiply_share(const Product<float>& whole, Range rows, Range share,
                    const FloatBlocks& blocks) {
  const auto is_near = [](const Matrix& m, int64_t rows) {
    return m.dtype == kFloat32 && rows * m.row_stride <= 4096;
  };
  const bool is_packed = whole.packed_b != nullptr;
  const bool packs_b = !is_packed && (whole.b.col_stride != 1 || whole.cols % kMaxLanes != 0 ||
                                      !is_near(whole.b, whole.depth));
  const bool packs_a = !(whole.a.dtype == kFloat32 && whole.a.col_stride == 1) &&
                       !is_near(whole.a.transposed(), whole.depth);
  const int64_t depth = layer_depth(whole.depth);
  // Wider blocks mean that a is packed fewer times. A packed b has two blocks in the cache.
  const int64_t elements = packs_a ? 2 * kBlockElements : kBlockElements / (is_packed ? 2 : 1);
  const int64_t widest = std::min<int64_t>(elements / depth, 1024) / kColumnUnit * kColumnUnit;
  const int64_t width = even_piece(share.size(), widest, blocks.panel_width);
  const int64_t height = packs_a || whole.epilogue ? kStripRows : rows.size();
  const Workspace<float> b(packs_b ? depth * width : 0);
  const Workspace<float> a(packs_a ? kStripRows * spread(depth) : 0);

  for (int64_t j = share.begin; j < share.end; j += width) {
    const Range cols = piece(j, width, share.end);
    for (int64_t k = 0; k < whole.depth; k += depth) {
      const Product<float> layer = terms(whole, piece(k, depth, whole.depth));
      const bool is_last = k + depth >= whole.depth;
      Matrix panels(b.data(), blocks.panel_width);
      Upcoming next;
      if (packs_b) blocks.pack_panels(layer.b.from(0, j), layer.depth, cols.size(), b.data());
      if (is_packed) {
        panels.data = packed_block(whole, piece(k, depth, whole.depth), cols).first;
        next = is_last ? packed_block(whole, {0, depth}, piece(cols.end, width, share.end))
                       : packed_block(whole, piece(k + depth, depth, whole.depth), cols);
      }
      // After the last block, a caller that works in blocks of rows will want the next rows.
      if (is_packed && next.count == 0 && !packs_a && whole.a.row_stride == whole.depth) {
        next = {static_cast<const float*>(whole.a.from(rows.end, 0).data),
                rows.size() * whole.depth};
      }
      for (int64_t i = rows.begin; i < rows.end; i += height) {
        const Range strip = piece(i, height, rows.end);
        Product<float> p = part(layer, strip, cols);
        if (packs_a) {
          blocks.pack(p.a, p.rows, p.depth, a.data(), spread(depth));
          p.a = Matrix(a.data(), spread(depth));
        }
        if (packs_b || is_packed) p.b = panels;
        const int64_t for_each_row = next.count / rows.size();
        blocks.multiply(p, blocks.panel_width * (packs_b || is_packed ? p.depth : 1),
                        {next.first + for_each_row * (i - rows.begin), for_each_row * p.rows});
        if (is_last) finish(whole, strip, cols);
      }
    }
  }
}

// Each element is summed in the same order whichever tile it falls in, so shares may be cut freely.
void multiply_in_blocks(const Product<float>& p, const FloatBlocks& blocks) {
  const int64_t work = product_work(p.rows, p.cols, p.depth);
  if (work < 2 * kGrain) return multiply_share(p, {0, p.rows}, {0, p.cols}, blocks);

  // Threads that share columns each pack the same b, so columns are cut first.
  const int64_t threads = std::min<int64_t>(get_num_threads(), work / kGrain);
  const int64_t panels = ceil_div(p.cols, blocks.panel_width), strips = ceil_div(p.rows, kTileRows);
  int64_t across = threads;
  while (across > 1 &&
         (threads % across != 0 || (across * 8 > panels && (across > panels || p.cols < p.rows)))) {
    --across;
  }
  const int64_t down = std::min(threads / across, strips);
  const auto cut = [](int64_t index, int64_t parts, int64_t units, int64_t unit, int64_t limit) {
    return Range{units * index / parts * unit, std::min(units * (index + 1) / parts * unit, limit)};
  };
  parallel_for(down * across, 1, [&](int64_t n, int64_t end) {
    for (; n < end; ++n) {
      multiply_share(p, cut(n / across, down, strips, kTileRows, p.rows),
                     cut(n % across, across, panels, blocks.panel_width, p.cols), blocks);
    }
  });
}

// A matrix times one column is, transposed, one row times a matrix.
Product<float> as_row(const Product<float>& p) {
  return {1,     p.rows, p.depth, p.b.transposed(), p.a.transposed(),
          p.out, p.rows, p.alpha, p.beta,           p.addend.transposed()};
}

}  // namespace

bool reads_packed(int64_t rows, int64_t cols, int64_t depth) {
  return cols >= kMaxLanes && depth > 0 && !has_few_rows(rows, depth);
}

int64_t packed_size(int64_t depth, int64_t cols) {
  return depth * ceil_div(cols, kColumnUnit) * kColumnUnit;
}

void pack_operand(const Matrix& b, int64_t depth, int64_t cols, float* target) {
  parallel_for(
      ceil_div(cols, kColumnUnit), grain_for(depth * kColumnUnit), [&](int64_t n, int64_t end) {
        const Range mine{n * kColumnUnit, std::min(end * kColumnUnit, cols)};
        for (int64_t k = 0; k < depth; k += layer_depth(depth)) {
          const int64_t rows = piece(k, layer_depth(depth), depth).size();
          table<FloatBlocks>().pack_panels(b.from(k, mine.begin), rows, mine.size(),
                                           target + packed_size(k, cols) + mine.begin * rows);
        }
      });
}

void gemm(const Product<float>& p) {
  if (p.rows == 0 || p.cols == 0 || gemm_if_narrow(p)) return;
  const FloatBlocks& blocks = table<FloatBlocks>();
  if (p.depth == 0 || p.alpha == 0) {
    start_from_addend(p);
    finish(p, {0, p.rows}, {0, p.cols});
  } else if (p.cols == 1 && p.rows > 1 && p.out_stride == 1 && p.addend.row_stride <= 1) {
    gemm(as_row(p));
    finish(p, {0, p.rows}, {0, 1});
  } else if (p.packed_b == nullptr && has_few_rows(p.rows, p.depth)) {
    multiply_few_rows(p, blocks);
  } else {
    multiply_in_blocks(p, blocks);
  }
}

void gemm(const Product<double>& p) {
  if (!gemm_if_narrow(p)) by_fixed_blocks(p, accumulate_doubles);
}
void gemm(const Product<int64_t>& p) { by_fixed_blocks(p, accumulate_integers); }

}  // namespace limpid::kernels
