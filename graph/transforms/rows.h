// Tensors that have other elements in each row of a `vmap`. Internal to the library.
//
// Such a *mapped* tensor has the geometry of one row, so user code and autograd see an ordinary
// tensor. Its storage has no bytes, but one plain tensor with the elements of all rows. The rows of
// nested vmaps are folded into that tensor's first dimension, the oldest vmap outermost.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::batching {

/// One call of `vmap`. A later one has a higher id.
struct Level {
  int64_t id, size;
  auto operator<=>(const Level&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

/// A set of levels, which never changes. Null is the empty set.
struct LevelSet final : detail::LayerState {
  detail::SmallVector<Level, 2> sorted;
  int64_t rows = 1;
};
using Levels = detail::Ref<LevelSet>;

bool has(const Levels& levels, Level level);
bool same(const Levels& a, const Levels& b);
Levels with(const Levels& levels, Level level);
Levels without(const Levels& levels, Level level);
Levels joined(const Levels& a, const Levels& b);

inline bool is_mapped(const Tensor& tensor) {
  return tensor.defined() && tensor.impl()->storage().rows;
}
Levels levels_of(const detail::Storage& storage);
inline Levels levels_of(const Tensor& tensor) {
  return tensor.defined() ? levels_of(tensor.impl()->storage()) : Levels();
}

/// `sizes` after one more.
Dims prefixed(int64_t first, const Dims& sizes);

/// A mapped tensor on a new storage. `rows` is [rows, ...], and nothing but its owner writes
/// it.
Tensor from_rows(const Tensor& rows, Levels levels, const Spec& spec);

/// The elements as [rows, ...], repeated for the levels that the tensor lacks. Only for reading.
Tensor rows_of(const Tensor& tensor, const Levels& levels);

/// Writes `rows`, which nothing else refers to, to the tensor. Its storage becomes mapped over
/// these levels, if it is not yet.
void write_rows(const Tensor& tensor, const Tensor& rows, const Levels& levels);

/// Moves the rows of one level between the folded dimension and a second one: [rows, size, ...].
Tensor unfold_level(const Tensor& rows, const Levels& levels, Level level);
Tensor fold_level(const Tensor& rows, const Levels& levels, Level level);

}  // namespace limpid::batching
