#include "graph/compiler/recording/record.h"

#include "core/layouts.h"
#include "kernels/loops/copy.h"

#include <cstring>

namespace limpid::recording {
namespace {

using detail::make_ref;
using detail::Storage;
using detail::TensorImpl;

struct Layout {
  Index memory;
  std::uint16_t dtype, rank;
};

// Stores the elements of `result` in the storage, at `spec`.
void deliver(const Tensor& result, const Spec& spec, const detail::Ref<Storage>& storage) {
  const Storage& made = result.impl()->storage();
  if (made.size() == storage->size() && same_elements(result.spec(), spec)) {
    return storage->share_bytes_of(made);
  }
  storage->allocate();
  std::memset(storage->data(), 0, storage->size());
  kernels::copy(Tensor(make_ref<TensorImpl>(spec, storage)), result);
}

}  // namespace

Call Record::Entry::call(Operands tensors) const {
  return {.op = &op.op(),
          .attributes = op.attributes(),
          .operands = tensors.first(end_of_operands() - first_place),
          .form = form,
          .on_values = on_values,
          .out = form == Form::Out ? &tensors.back() : nullptr};
}

void Record::add_place(Index memory, const Spec& spec) {
  const std::size_t rank = spec.sizes.size();
  places.push_back({memory, static_cast<Index>(structure.size()), spec.offset});
  memories[memory].last_entry = entries.size();
  structure.push_back(std::bit_cast<int64_t>(
      Layout{memory, static_cast<std::uint16_t>(spec.dtype), static_cast<std::uint16_t>(rank)}));
  for (std::size_t d = 0; d < rank; ++d) {
    structure.push_back(spec.sizes[d]);
    structure.push_back(spec.sizes[d] == 1 ? 0 : spec.strides[d]);
  }
}

void Record::add_absent_place() {
  places.push_back({kNone, kNone, 0});
  structure.push_back(-1);
}

void Record::add_entry(const Call& call, Index first_place, Index first_result) {
  // Only the copy of a view is recorded, even where it was asked for as a view of a value.
  const Form form = call.form == Form::View ? Form::Fresh : call.form;
  entries.push_back({call.bound(), form, call.on_values, first_place, first_result,
                     static_cast<Index>(places.size())});
  structure.push_back(reinterpret_cast<std::intptr_t>(&call.op->name(form)));
}

Spec Record::spec(Index place) const {
  const int64_t* words = &structure[places[place].layout];
  const auto layout = std::bit_cast<Layout>(*words++);
  Spec spec;
  spec.dtype = static_cast<DType>(layout.dtype);
  spec.offset = places[place].offset;
  spec.sizes.resize(layout.rank);
  spec.strides.resize(layout.rank);
  for (int64_t d = layout.rank, dense = 1; d-- > 0; dense = spec.sizes[d] * spec.strides[d]) {
    spec.sizes[d] = words[2 * d];
    spec.strides[d] = spec.sizes[d] == 1 ? dense : words[2 * d + 1];
  }
  return spec;
}

void Record::close() {
  for (Memory& memory : memories) {
    memory.kept = !memory.made || memory.storage->use_count() > 1;
    structure.push_back(!memory.written ? 0
                        : memory.kept   ? memory.storage->size()
                                        : -memory.storage->size());
  }
  hash = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(structure.data()), structure.size() * sizeof(int64_t)});
}

void Record::interpret() {
  for (const Entry& entry : entries) interpret(entry);
}

void Record::interpret(const Entry& entry) {
  Results tensors;
  for (Index i = entry.first_place; i < entry.first_result; ++i) {
    Tensor& tensor = tensors.emplace_back();
    if (places[i].memory == kNone) continue;
    tensor = Tensor(make_ref<TensorImpl>(spec(i), memories[places[i].memory].storage));
  }
  const Results results = dispatch(entry.call(tensors));
  for (Index i = entry.first_result; i < entry.end; ++i) {
    deliver(results[i - entry.first_result], spec(i), memories[places[i].memory].storage);
  }
  for (Index i = entry.first_place; i < entry.end; ++i) {
    if (places[i].memory == kNone) continue;
    Memory& memory = memories[places[i].memory];
    if (!memory.kept && &entries[memory.last_entry] == &entry) memory.storage = nullptr;
  }
}

void Record::clear() {
  memories.clear();
  places.clear();
  entries.clear();
  structure.clear();
}

}  // namespace limpid::recording
