#include "kernels/loops/indexed_loop.h"

#include "core/check.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/index_loops.h"
#include "kernels/runtime/parallel.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <vector>

namespace limpid::kernels {
namespace {

using detail::data;

enum Operand : std::uint8_t { kPlain, kIndexed, kTable };

// Threads that share rows take at least this many columns each.
constexpr int64_t kShareOfRow = 128;
// A dimension this long can be shared evenly enough.
constexpr int64_t kLongEnough = 16;
// Shorter runs are not worth a call of memcpy.
constexpr int64_t kShortRun = 8;

template <class T, Access kAccess>
[[gnu::always_inline]] inline void move(T& plain, T& indexed) {
  if constexpr (kAccess == Access::Read) {
    plain = indexed;
  } else if constexpr (kAccess == Access::Write) {
    indexed = plain;
  } else if constexpr (kAccess == Access::Add) {
    indexed = static_cast<T>(indexed + plain);
  } else if constexpr (kAccess == Access::Multiply) {
    indexed *= plain;
  } else {
    const T better =
        kAccess == Access::Maximize ? std::max(indexed, plain) : std::min(indexed, plain);
    indexed = std::is_floating_point_v<T> && std::isnan(plain) ? plain : better;
  }
}

template <class T, Access kAccess>
[[gnu::always_inline]] inline void move_adjacent(T* __restrict plain, T* __restrict indexed,
                                                 int64_t count) {
  if constexpr (kAccess == Access::Read) {
    std::memcpy(plain, indexed, count * sizeof(T));
  } else if constexpr (kAccess == Access::Write) {
    std::memcpy(indexed, plain, count * sizeof(T));
  } else {
    for (int64_t i = 0; i < count; ++i) move<T, kAccess>(plain[i], indexed[i]);
  }
}

// Fewer than kShortRun, with no loop to set up.
template <class T, Access kAccess>
[[gnu::always_inline]] inline void move_few(T* plain, T* indexed, int64_t count) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < kShortRun; ++i) {
    if (i == count) break;
    move<T, kAccess>(plain[i], indexed[i]);
  }
}

// A row of `gather`, or of `scatter`, along its last dimension.
template <class T, Access kAccess>
[[gnu::always_inline]] inline void move_listed(T* __restrict plain, T* __restrict indexed,
                                               const int64_t* __restrict table, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) move<T, kAccess>(plain[i], indexed[table[i]]);
}

// Columns whose indexes rise by one.
struct Run {
  int64_t first, index, count;
};

// The runs of a table, or none if they are short. Those of a padding, for one, are long.
std::vector<Run> long_runs(const int64_t* table, int64_t columns) {
  std::vector<Run> runs;
  for (int64_t first = 0, end = 1; first < columns; first = end++) {
    while (end < columns && table[end] == table[end - 1] + 1) ++end;
    if (std::ssize(runs) * kShortRun >= std::min(columns, end + 16 * kShortRun)) return {};
    runs.push_back({first, table[first], end - first});
  }
  return runs;
}

// Reads the same columns from each of several rows, whose strides count elements.
template <class T>
void read_columns(T* __restrict plain, int64_t plain_down, const T* __restrict indexed,
                  int64_t indexed_down, int64_t rows, std::span<const int64_t> table,
                  const std::vector<Run>& runs) {
  constexpr int64_t kTogether = 4;
  for (; runs.empty() && rows >= kTogether; rows -= kTogether) {
    for (std::size_t i = 0; i < table.size(); ++i) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < kTogether; ++row)
        (plain + row * plain_down)[i] = indexed[row * indexed_down + table[i]];
    }
    plain += kTogether * plain_down;
    indexed += kTogether * indexed_down;
  }
  for (; rows > 0; --rows, plain += plain_down, indexed += indexed_down) {
    if (runs.empty())
      move_listed<T, Access::Read>(plain, const_cast<T*>(indexed), table.data(), std::ssize(table));
    for (const auto& [first, index, count] : runs) {
      if (count == 1) {
        plain[first] = indexed[index];
      } else {
        std::memcpy(plain + first, indexed + index, count * sizeof(T));
      }
    }
  }
}

template <class T, Access kAccess>
void move_all(const LoopNest& nest, std::byte* const* starts, int64_t step) {
  const int64_t columns = nest.size(0), rows = nest.size(1);
  const int64_t down[]{nest.stride(1, kPlain), nest.stride(1, kIndexed), nest.stride(1, kTable)};
  const int64_t plain_step = nest.stride(0, kPlain) / int64_t{sizeof(T)};
  const int64_t indexed_step = nest.stride(0, kIndexed) / int64_t{sizeof(T)};
  const int64_t table_step = nest.stride(0, kTable) / int64_t{sizeof(int64_t)};
  const bool adjacent = table_step == 0 && plain_step == 1 && indexed_step == 1;
  const bool reversed = table_step == 0 && plain_step == 1 && indexed_step == -1;
  const bool listed = table_step == 1 && plain_step == 1 && indexed_step == 0 && step == 1;
  LoopNest::Cursor planes(nest, 2);
  for (int64_t left = nest.count(); left > 0; left -= rows * columns, planes.advance()) {
    const int64_t* offsets = planes.offsets();
    std::byte* const plane[]{starts[0] + offsets[0], starts[1] + offsets[1],
                             starts[2] + offsets[2]};
    if constexpr (kAccess == Access::Read) {
      if (listed && down[kTable] == 0 && rows >= kLongEnough) {
        constexpr int64_t kSize = sizeof(T);
        const auto* table = reinterpret_cast<const int64_t*>(plane[kTable]);
        read_columns(reinterpret_cast<T*>(plane[kPlain]), down[kPlain] / kSize,
                     reinterpret_cast<const T*>(plane[kIndexed]), down[kIndexed] / kSize, rows,
                     std::span(table, columns), long_runs(table, columns));
        continue;
      }
    }
    // The way is chosen once for all the rows, which may be short.
    const auto for_each_row = [&](const auto& body) {
      for (int64_t row = 0; row < rows; ++row) {
        body(reinterpret_cast<T*>(plane[kPlain] + row * down[kPlain]),
             reinterpret_cast<T*>(plane[kIndexed] + row * down[kIndexed]),
             reinterpret_cast<const int64_t*>(plane[kTable] + row * down[kTable]));
      }
    };
    if (adjacent && columns >= kShortRun) {
      for_each_row([&](T* plain, T* indexed, const int64_t* table) {
        move_adjacent<T, kAccess>(plain, indexed + *table * step, columns);
      });
    } else if (kAccess == Access::Read && reversed && columns >= kShortRun) {
      const auto reverse = table<IndexLoops>().reverse[std::countr_zero(sizeof(T))];
      for_each_row([&](T* plain, T* indexed, const int64_t* table) {
        reverse(plain, indexed + *table * step, columns);
      });
    } else if (listed) {
      for_each_row([&](T* plain, T* indexed, const int64_t* table) {
        move_listed<T, kAccess>(plain, indexed, table, columns);
      });
    } else if (adjacent) {
      for_each_row([&](T* plain, T* indexed, const int64_t* table) {
        move_few<T, kAccess>(plain, indexed + *table * step, columns);
      });
    } else if (table_step == 0) {
      for_each_row([&](T* plain, T* indexed, const int64_t* table) {
        indexed += *table * step;
        for (int64_t i = 0; i < columns; ++i)
          move<T, kAccess>(plain[i * plain_step], indexed[i * indexed_step]);
      });
    } else {
      for_each_row([&](T* plain, T* indexed, const int64_t* table) {
        for (int64_t i = 0; i < columns; ++i) {
          move<T, kAccess>(plain[i * plain_step],
                           indexed[i * indexed_step + table[i * table_step] * step]);
        }
      });
    }
  }
}

using Mover = void (*)(const LoopNest&, std::byte* const*, int64_t);

template <Access kAccess>
Mover mover_of_bytes(int64_t size) {
  constexpr Mover kMovers[]{move_all<std::uint8_t, kAccess>, move_all<std::uint16_t, kAccess>,
                            move_all<std::uint32_t, kAccess>, move_all<std::uint64_t, kAccess>};
  return kMovers[std::countr_zero(static_cast<unsigned>(size))];
}

template <Access kAccess, class Integer = int64_t>
Mover mover_of_numbers(DType dtype) {
  if (dtype == kFloat32) return move_all<float, kAccess>;
  return dtype == kFloat64 ? move_all<double, kAccess> : move_all<Integer, kAccess>;
}

Mover mover_for(Access access, DType dtype) {
  if (access == Access::Multiply) return mover_of_numbers<Access::Multiply, std::uint64_t>(dtype);
  if (access == Access::Maximize) return mover_of_numbers<Access::Maximize>(dtype);
  if (access == Access::Minimize) return mover_of_numbers<Access::Minimize>(dtype);
  if (access == Access::Read) return mover_of_bytes<Access::Read>(element_size(dtype));
  if (access == Access::Write) return mover_of_bytes<Access::Write>(element_size(dtype));
  return visit_dtype(dtype, []<class T>(T) -> Mover {
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {  // Sums wrap around.
      return move_all<std::make_unsigned_t<T>, Access::Add>;
    } else {
      return move_all<T, Access::Add>;
    }
  });
}

// The dimension that threads can share: the outermost long one, else the longest. -1 if none.
int64_t shared_dimension(const IndexedLoop& loop, Access access) {
  int64_t best = -1;
  for (int64_t d = 0; d < std::ssize(loop.sizes); ++d) {
    if (access != Access::Read && loop.indexed.strides[d] == 0) continue;
    if (loop.sizes[d] >= kLongEnough) return d;
    if (best < 0 || loop.sizes[d] > loop.sizes[best]) best = d;
  }
  return best;
}

// Has its sign set if any of the indexes is outside [0, size).
std::uint64_t outside(const std::uint64_t* index, int64_t count, int64_t stride, int64_t size) {
  if (stride == 1 && count >= kLongEnough) return table<IndexLoops>().outside(index, count, size);
  std::uint64_t signs = 0;
  for (int64_t i = 0; i < count; ++i) signs |= index[i * stride] | (size - 1 - index[i * stride]);
  return signs;
}

bool is_in_range(const Tensor& index, int64_t size) {
  if (index.is_contiguous() && index.numel() < kGrain) {
    return outside(data<std::uint64_t>(index), index.numel(), 1, size) >> 63 == 0;
  }
  Spec distinct = index.spec();  // An expanded index is checked just once.
  for (int64_t d = 0; d < distinct.rank(); ++d) {
    if (distinct.strides[d] == 0) distinct.sizes[d] = std::min<int64_t>(distinct.sizes[d], 1);
  }
  const Layout layout[]{{kInt64, distinct.sizes, distinct.strides}};
  const LoopNest nest(distinct.sizes, layout);
  std::atomic<std::uint64_t> signs = 0;
  parallel_for(nest.count(), 2 * kGrain, [&](int64_t begin, int64_t end) {
    std::uint64_t own = 0;
    nest.for_each_run(begin, end, [&](const int64_t* offsets, int64_t count) {
      own |= outside(reinterpret_cast<const std::uint64_t*>(data(index) + offsets[0]), count,
                     nest.stride(0, 0) / int64_t{sizeof(int64_t)}, size);
    });
    signs |= own;
  });
  return signs >> 63 == 0;
}

}  // namespace

void IndexedLoop::run(Access access) const {
  if (std::ranges::find(sizes, 0) != sizes.end()) return;
  const Mover mover = mover_for(access, dtype);
  const auto run_part = [&](const Dims& part, std::byte* const* starts) {
    const Layout layouts[]{{dtype, part, plain.strides},
                           {dtype, part, indexed.strides},
                           {kInt64, part, table.strides}};
    mover(LoopNest(part, layouts, LoopNest::Order::Logical), starts, step);
  };
  const int64_t count = product(sizes);
  const int64_t dim = count < 2 * kGrain ? -1 : shared_dimension(*this, access);
  if (dim < 0) {
    std::byte* const starts[]{plain.data, indexed.data, table.data};
    return run_part(sizes, starts);
  }
  const int64_t inner = product(sizes.slice(dim + 1));
  const int64_t grain = std::max(grain_for(count / sizes[dim]), kShareOfRow / inner);
  parallel_for(sizes[dim], grain, [&](int64_t begin, int64_t end) {
    Dims part = sizes;
    part[dim] = end - begin;
    std::byte* const starts[]{plain.data + begin * plain.strides[dim] * element_size(dtype),
                              indexed.data + begin * indexed.strides[dim] * element_size(dtype),
                              table.data + begin * table.strides[dim] * element_size(kInt64)};
    run_part(part, starts);
  });
}

Tensor checked_index(const Tensor& index, int64_t size, int64_t dim, Negatives negatives) {
  if (index.dtype() == kInt64 && is_in_range(index, size)) return index;
  Tensor own = duplicate(index, kInt64);
  const int64_t lowest = negatives == Negatives::Wrapped ? -size : 0;
  for (int64_t& entry : std::span(data<int64_t>(own), own.numel())) {
    require(entry >= lowest && entry < size, "index {} is out of range for dimension {} of size {}",
            entry, dim, size);
    entry += entry < 0 ? size : 0;
  }
  return own;
}

Tensor true_offsets(const Tensor& mask, const Dims& strides) {
  const Tensor flat = packed(mask, mask.dtype());
  const auto* flags = data<const std::uint8_t>(flat);
  const int64_t count = flat.numel(), blocks = (count + kGrain - 1) / kGrain;
  const auto block_end = [&](int64_t block) { return std::min(count, (block + 1) * kGrain); };

  Dims starts = Dims::filled(blocks + 1, 0);  // Where each block's offsets go.
  parallel_for(blocks, 4, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      std::uint16_t found = 0;  // Narrow, for more to a vector.
      static_assert(kGrain <= UINT16_MAX);
      for (int64_t i = block * kGrain, stop = block_end(block); i < stop; ++i)
        found += flags[i] != 0;
      starts[block + 1] = found;
    }
  });
  for (int64_t block = 0; block < blocks; ++block) starts[block + 1] += starts[block];

  Tensor result = detail::allocate({starts.back(), kInt64});
  const Layout layout[]{{kUInt8, mask.sizes(), strides}};
  const LoopNest nest(mask.sizes(), layout, LoopNest::Order::Logical);
  parallel_for(blocks, 1, [&](int64_t begin, int64_t end) {
    const std::uint8_t* run = flags + begin * kGrain;
    int64_t* next = data<int64_t>(result) + starts[begin];
    const int64_t *stop = data<int64_t>(result) + starts[end], stride = nest.stride(0, 0);
    nest.for_each_run(begin * kGrain, block_end(end - 1), [&](const int64_t* at, int64_t length) {
      // Every offset is stored and only a true one kept, which needs no branch on the mask.
      for (int64_t i = 0, offset = at[0]; i < length && next != stop; ++i, offset += stride) {
        *next = offset;
        next += run[i] != 0;
      }
      run += length;
    });
  });
  return result;
}

}  // namespace limpid::kernels
