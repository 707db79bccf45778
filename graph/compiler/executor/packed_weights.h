// Copies of weights in the layouts that kernels read fastest. Internal to the library.
//
// A copy belongs to the weight's storage, so programs share it. It is outdated by any write, and
// freed with the storage or with the last program that has used it. Memory that a pointer can write
// gets none, since such a write goes unnoticed.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/geometry.h>
#include <limpid/core/storage.h>

#include <memory>
#include <unordered_set>

namespace limpid::exec {

struct Packing {
  /// The weight's first element, and its layout.
  const std::byte* first;
  const Spec& spec;
  /// Tells apart the ways in which one weight can be packed.
  int form;
  int64_t floats;
  /// Whether to wait until the weight has been seen twice unchanged.
  bool is_optional;
  detail::FunctionRef<void(float* target)> pack;
};

/// The copies that one program uses. Threads may share it.
class PackedWeights {
 public:
  struct Copy;

  /// The packed floats, which only an optional packing may go without. `storage` is that of the
  /// weight, or null if the program writes it or has made it.
  detail::Ref<detail::Storage> find(detail::Storage* storage, const Packing& packing);

 private:
  std::shared_ptr<Copy> copy_for(detail::Storage& storage, const Packing& packing);

  std::unordered_set<std::shared_ptr<Copy>> used_;
  std::size_t next_sweep_ = 0;
};

}  // namespace limpid::exec
