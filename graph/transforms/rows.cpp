#include "graph/transforms/rows.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"
#include "graph/compiler/recording/view_steps.h"

#include <algorithm>

namespace limpid::batching {
namespace {

using detail::make_ref;
using detail::Storage;

struct Rows final : detail::LayerState {
  void set(Tensor rows, bool own) {
    value = std::move(rows);
    version = value._version();
    is_own = own;
  }

  Levels levels;
  /// Where one row's elements lie in the storage, which they span unless it has just grown.
  Spec layout;
  Tensor value;
  /// The value may be a view of an argument of `vmap`, which must still have this version.
  int64_t version = 0;
  /// Whether the value may be written, and lies in memory as a row of storages would.
  bool is_own = false;
};

Rows& state_of(const Storage& storage) { return static_cast<Rows&>(*storage.rows); }

Levels make_levels(const detail::SmallVector<Level, 2>& sorted) {
  if (sorted.empty()) return {};
  Levels made = make_ref<LevelSet>();
  made->sorted = sorted;
  for (const Level& level : sorted) made->rows = checked_product(made->rows, level.size);
  return made;
}

// The geometry of a tensor in all of `rows` storages of this size, laid end to end.
Spec across(const Spec& spec, int64_t rows, int64_t bytes) {
  return {{prefixed(rows, spec.sizes), prefixed(bytes / element_size(spec.dtype), spec.strides),
           spec.offset},
          spec.dtype};
}

Tensor repeated(const Tensor& rows, const Levels& from, const Levels& to) {
  if (same(from, to)) return rows;
  const Dims sizes = rows.sizes().slice(1);
  Dims present, wanted;
  for (const Level& level : to->sorted) {
    present.push_back(has(from, level) ? level.size : 1);
    wanted.push_back(level.size);
  }
  present.append(sizes);
  wanted.append(sizes);
  return rows.reshape(present).expand(wanted).reshape(prefixed(to->rows, sizes));
}

void make_own(Rows& state, int64_t bytes) {
  if (state.is_own && state.layout.storage_bytes() == bytes) return;
  const int64_t rows = state.levels->rows, size = element_size(state.layout.dtype);
  require(bytes % size == 0, "vmap cannot grow a storage of {} to {} bytes", state.layout.dtype,
          bytes);
  const Spec spec = across(state.layout, rows, bytes);
  if (state.layout.storage_bytes() == bytes) {
    return state.set(
        spec.is_contiguous()
            ? alias_copy(state.value)
            : empty_strided(spec.sizes, spec.strides, state.value.options()).copy_(state.value),
        true);
  }
  const Tensor grown = state.value.new_zeros({rows, bytes / size});
  grown.as_strided(spec.sizes, spec.strides).copy_(state.value);
  state.layout = Spec(bytes / size, state.layout.dtype);
  state.set(grown, true);
}

// A view of the value, if that is the storage's own, and else perhaps a copy.
Tensor part_of(Rows& state, const Tensor& tensor) {
  require(state.value._version() == state.version,
          "an argument of vmap has been overwritten since; write to a clone, or after the backward "
          "pass");
  const Spec& spec = tensor.spec();
  const int64_t rows = state.levels->rows, bytes = tensor.impl()->storage().size();
  if (spec.numel() == 0 || rows == 0) {
    return state.value.new_empty(prefixed(rows, spec.sizes), spec.dtype);
  }
  if (state.layout.storage_bytes() != bytes) make_own(state, bytes);
  if (spec.dtype == state.layout.dtype && same_elements(spec, state.layout)) return state.value;

  const Spec part = across(spec, rows, bytes);
  const bool has_gaps = state.layout.numel() != state.layout.extent();
  if (const auto steps = has_gaps
                             ? std::nullopt
                             : recording::view_steps(across(state.layout, rows, bytes), part)) {
    Tensor view = state.value;
    for (const BoundOp& step : *steps) {
      view = redispatch(
          {&step.op(), step.attributes(), {&view, 1}, Form::View, /*on_values=*/true})[0];
    }
    return view;
  }
  require(bytes % element_size(spec.dtype) == 0, "vmap cannot view a storage of {} bytes as {}",
          bytes, spec.dtype);
  make_own(state, bytes);
  return state.value.as_strided({rows * bytes / state.value.element_size()}, {1}, 0)
      .view(spec.dtype)
      .as_strided(part.sizes, part.strides, part.offset);
}

// A tensor that covers the storage of a plain one.
Tensor whole_storage(const Tensor& tensor) {
  const int64_t bytes = tensor.impl()->storage().size();
  for (const Tensor& each : {tensor, Tensor(tensor.impl()->base)}) {
    if (each.defined() && each.is_alias_of(tensor) && recording::covers(each.spec(), bytes))
      return each;
  }
  return tensor.as_strided({bytes / tensor.element_size()}, {1}, 0);
}

Rows& attach(Storage& storage) {
  if (!storage.rows) storage.rows = make_ref<Rows>();
  storage.keys |= KeySet(Key::Batch).bits();
  return state_of(storage);
}

// The sizes of `levels`, and the position of one among them.
std::pair<Dims, int64_t> sizes_around(const Levels& levels, Level level) {
  Dims sizes;
  for (const Level& each : levels->sorted) sizes.push_back(each.size);
  return {sizes, std::ranges::find(levels->sorted, level) - levels->sorted.begin()};
}

}  // namespace

bool has(const Levels& levels, Level level) {
  return levels && std::ranges::count(levels->sorted, level) > 0;
}

bool same(const Levels& a, const Levels& b) { return a == b || (a && b && a->sorted == b->sorted); }

Levels with(const Levels& levels, Level level) {
  if (has(levels, level)) return levels;
  detail::SmallVector<Level, 2> sorted;
  if (levels) sorted = levels->sorted;
  sorted.push_back(level);
  std::sort(sorted.begin(), sorted.end());
  return make_levels(sorted);
}

Levels without(const Levels& levels, Level level) {
  if (!has(levels, level)) return levels;
  detail::SmallVector<Level, 2> rest;
  for (const Level& each : levels->sorted) {
    if (each != level) rest.push_back(each);
  }
  return make_levels(rest);
}

Levels joined(const Levels& a, const Levels& b) {
  if (!a || !b) return a ? a : b;
  Levels all = a;
  for (const Level& level : b->sorted) all = with(all, level);
  return all;
}

Levels levels_of(const Storage& storage) {
  return storage.rows ? state_of(storage).levels : Levels();
}

Dims prefixed(int64_t first, const Dims& sizes) {
  Dims all{first};
  all.append(sizes);
  return all;
}

Tensor from_rows(const Tensor& rows, Levels levels, const Spec& spec) {
  const KeySet keys = detail::keys_of(rows).has(Key::Meta) ? Key::Meta : KeySet();
  auto storage = make_ref<Storage>(rows.impl()->storage().device(), spec.storage_bytes(),
                                   keys.bits(), detail::Ref<detail::LayerState>());
  storage->wrapped_in_scope = detail::thread_state.scope;
  Rows& state = attach(*storage);
  const Dims sizes = prefixed(levels->rows, spec.sizes);
  state.levels = std::move(levels);
  state.layout = spec;
  state.set(rows.sizes() == sizes ? rows : rows.reshape(sizes), false);
  return Tensor(make_ref<detail::TensorImpl>(spec, std::move(storage)));
}

Tensor rows_of(const Tensor& tensor, const Levels& levels) {
  if (!is_mapped(tensor)) return tensor.expand(prefixed(levels->rows, tensor.sizes()));
  Rows& state = state_of(tensor.impl()->storage());
  return repeated(part_of(state, tensor), state.levels, levels);
}

void write_rows(const Tensor& tensor, const Tensor& rows, const Levels& levels) {
  if (tensor.numel() == 0) return;
  Storage& storage = tensor.impl()->storage();
  require(storage.exposure() == detail::Access::None,
          "cannot write other elements for each row of a vmap to memory that a pointer reaches; "
          "write to a clone");
  const Levels all = joined(levels_of(storage), levels);
  const Tensor value = repeated(rows.reshape(prefixed(levels->rows, tensor.sizes())), levels, all)
                           .to(tensor.dtype());
  if (recording::covers(tensor.spec(), storage.size())) {
    Rows& state = attach(storage);
    state.levels = all;
    state.layout = tensor.spec();
    return state.set(value, false);
  }
  if (!storage.rows) {
    const Tensor whole = whole_storage(tensor), copy = whole.clone();
    Rows& state = attach(storage);
    state.layout = whole.spec();
    state.set(copy.unsqueeze(0), false);
  }
  Rows& state = state_of(storage);
  if (!same(state.levels, all)) {
    state.set(repeated(state.value, state.levels, all), false);
    state.levels = all;
  }
  make_own(state, storage.size());
  part_of(state, tensor).copy_(value);
  // For the arguments of an inner vmap, which may be views of the value.
  state.value.impl()->storage().bump_version();
  state.version = state.value._version();
}

Tensor unfold_level(const Tensor& rows, const Levels& levels, Level level) {
  const auto [sizes, position] = sizes_around(levels, level);
  if (sizes.size() == 1) return rows.unsqueeze(0);
  Dims all = sizes;
  all.append(rows.sizes().slice(1));
  const int64_t last = std::ssize(sizes) - 1;
  return rows.reshape(all).movedim(position, last).flatten(0, last - 1);
}

Tensor fold_level(const Tensor& rows, const Levels& levels, Level level) {
  const auto [sizes, position] = sizes_around(levels, level);
  if (sizes.size() == 1) return rows[0];
  Dims all = sizes.slice(0, position);
  all.append(sizes.slice(position + 1));
  all.append(rows.sizes().slice(1));
  const int64_t last = std::ssize(sizes) - 1;
  return rows.reshape(all).movedim(last, position).flatten(0, last);
}

}  // namespace limpid::batching
