#include <limpid/core/tensor_impl.h>

#include "core/check.h"

namespace limpid::detail {

TensorImpl::TensorImpl(const Spec& spec) : spec_(spec) {
  measure();
  storage_ = make_ref<Storage>(contiguous_ ? checked_product(numel_, element_size(spec.dtype))
                                           : spec.storage_bytes());
}

TensorImpl::TensorImpl(const Spec& spec, Ref<Storage> storage)
    : spec_(spec), storage_(std::move(storage)) {
  measure();
}

TensorImpl::TensorImpl(Like like)
    : contiguous_(true),
      numel_(like.model.numel_),
      spec_(like.model.spec_),
      storage_(make_ref<Storage>(numel_ * element_size(like.model.spec_.dtype))) {
  const Dims& sizes = like.model.spec_.sizes;
  spec_.offset = 0;
  for (int64_t d = std::ssize(sizes), stride = 1; d-- > 0; stride *= sizes[d])
    spec_.strides[d] = stride;
}

TensorImpl::TensorImpl(const TensorImpl& source, void (*rule)(const void*, Spec&),
                       const void* attributes)
    : spec_(source.spec_), storage_(source.storage_) {
  rule(attributes, spec_);
  measure();
}

void TensorImpl::rebind(const Spec& spec, Ref<Storage> storage) {
  const TensorImpl checked(spec, std::move(storage));
  spec_ = checked.spec_;
  storage_ = checked.storage_;
  numel_ = checked.numel_;
  contiguous_ = checked.contiguous_;
}

void TensorImpl::measure() {
  require(spec_.rank() <= kMaxRank, "expected at most {} dimensions, got {}", kMaxRank,
          spec_.rank());
  int64_t count = 1;
  bool in_order = true, overflow = false;
  for (std::size_t d = spec_.sizes.size(); d-- > 0;) {
    in_order &= spec_.sizes[d] == 1 || spec_.strides[d] == count;
    overflow |= __builtin_mul_overflow(count, spec_.sizes[d], &count);
  }
  require(!overflow, "the number of elements overflows for sizes {}", spec_.sizes);
  numel_ = count;
  contiguous_ = in_order || count == 0;
}

}  // namespace limpid::detail
