// What a Tensor handle points to: a geometry and a dtype on a storage, and room for the state of
// the layers above.
#pragma once

#include <limpid/core/geometry.h>
#include <limpid/core/storage.h>

namespace limpid::detail {

class TensorImpl final : public Counted {
 public:
  /// On a fresh storage with uninitialised bytes.
  explicit TensorImpl(const Spec& spec);
  TensorImpl(const Spec& spec, Ref<Storage> storage);
  /// Contiguous and uninitialised, with the sizes and dtype of `model`, which must not be empty.
  struct Like {
    const TensorImpl& model;
  };
  explicit TensorImpl(Like like);
  /// A view of `source`, with the geometry that `rule` computes.
  TensorImpl(const TensorImpl& source, void (*rule)(const void*, Spec&), const void* attributes);

  const Spec& spec() const { return spec_; }
  int64_t numel() const { return numel_; }
  bool is_contiguous() const { return contiguous_; }
  Storage& storage() const { return *storage_; }
  const Ref<Storage>& shared_storage() const { return storage_; }
  /// The first element, with no check that the storage has bytes.
  std::byte* data() const { return storage_->data() + spec_.offset * element_size(spec_.dtype); }
  /// The tensor's dispatch keys, as bits.
  std::uint16_t keys() const { return own_keys | storage_->keys.load(std::memory_order_acquire); }

  /// Whether a functionalization scope made this tensor, and so holds its elements.
  bool is_wrapped() const { return functional || storage_->functional; }

  /// Replaces the geometry and the storage, for every handle on this tensor.
  void rebind(const Spec& spec, Ref<Storage> storage);

  std::uint16_t own_keys = 0;
  /// Whether this is a view that was made while gradients were off.
  bool viewed_without_grad = false;
  /// For a view, the root of its chain of views. `detach` starts a new chain.
  Ref<TensorImpl> base;
  Ref<LayerState> autograd;

 private:
  [[gnu::always_inline]] inline void measure();

  bool contiguous_;
  int64_t numel_;
  Spec spec_;
  Ref<Storage> storage_;

 public:
  Ref<LayerState> functional;  // Last, so that it is destroyed before its storage.
};

}  // namespace limpid::detail
