// Locates a tensor on its storage when no chain of views describes it.
//
// The storage is then "widened": its base becomes a flat range of its bytes, and every tensor is a
// window on that. Earlier chains are invalid, and also become windows when next used.
#include "core/layouts.h"
#include "functionalize/functional_storage.h"
#include "functionalize/log.h"
#include "functionalize/scope.h"
#include "ops/views/views.h"

namespace limpid::detail::functional {

ViewNode& FunctionalStorage::find_or_place(const Spec& spec) {
  if (root_ && same_elements(root_->spec, spec)) return *root_;
  if (placed_ != nullptr) {
    if (const auto found = placed_->find(spec); found != placed_->end()) return *found->second;
  }
  Ref<ViewNode> node;
  // Aliasing does not matter between inputs that are only read.
  if (is_adopted() && !adoption_->expects_write && scope_->outside().offers(storage_, spec)) {
    node = make_ref<ViewNode>(spec, epoch_);
    if (!root_) return *(root_ = std::move(node));
    adoption_->has_other_roots = true;
  } else {
    node = window(spec);
  }
  if (placed_ == nullptr) placed_ = std::make_unique<decltype(placed_)::element_type>();
  return *placed_->emplace(spec, std::move(node)).first->second;
}

Ref<ViewNode> FunctionalStorage::window(const Spec& spec) {
  const Bytes needed = Bytes::of(spec);
  const bool is_flat = root_ && root_->spec.rank() == 1 && root_->spec.strides[0] == 1;
  if (!is_flat || !Bytes::of(root_->spec).holds(needed)) widen(needed, spec.dtype);
  return chain_from_flat(spec);
}

Ref<ViewNode> FunctionalStorage::chain_from_flat(const Spec& spec) const {
  Ref<ViewNode> flat = root_;
  if (spec.dtype != flat->spec.dtype) {
    const int64_t size = element_size(flat->spec.dtype), start = flat->spec.offset;
    if (element_size(spec.dtype) > size) {  // The base's size may not be a multiple of that.
      const Bytes bytes = Bytes::of(spec);
      flat =
          take_step(*flat, ops::Slice{0, bytes.begin / size - start, bytes.end / size - start, 1});
    }
    flat = take_step(*flat, ops::ViewDType{spec.dtype});
  }
  if (same_elements(spec, flat->spec)) return flat;
  if (spec.is_contiguous() && spec.numel() == flat->spec.numel()) {
    return make_ref<ViewNode>(spec, *flat, ops::View{spec.sizes});
  }
  return make_ref<ViewNode>(spec, *flat,
                            ops::Window{spec.sizes, spec.strides, spec.offset - flat->spec.offset});
}

void FunctionalStorage::widen(Bytes needed, DType dtype) {
  const bool has_root = root_ && root_->spec.numel() > 0;
  if (has_root) {
    needed = needed.with(Bytes::of(root_->spec));
    dtype = root_->spec.dtype;
  }
  const Bytes reach =
      is_adopted() ? scope_->outside().reach(storage_, needed) : Bytes{0, storage_.size()};
  if (reach.begin % element_size(dtype) != 0 || reach.end % element_size(dtype) != 0)
    dtype = kUInt8;
  Spec flat((reach.end - reach.begin) / element_size(dtype), dtype);
  flat.offset = reach.begin / element_size(dtype);
  trace("widen a storage to {}", flat);

  std::vector<Update> updates;
  if (has_root && base_.defined() && (!is_adopted() || adoption_->base_is_written)) {
    updates.push_back({root_, base_});
  }
  const bool carries = !updates.empty() || carries_old_base_;
  updates.insert(updates.end(), pending_.begin(), pending_.end());
  root_ = make_ref<ViewNode>(flat, ++epoch_);
  for (Update& update : updates) update.node = chain_from_flat(update.node->spec);
  pending_ = std::move(updates);
  carries_old_base_ = carries;
  base_ = Tensor();
  placed_.reset();
  drop_cached_values();
  if (is_adopted()) adoption_->base_is_written = adoption_->has_other_roots = false;
}

}  // namespace limpid::detail::functional
