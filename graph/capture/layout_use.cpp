#include "graph/capture/layout_use.h"

#include "ops/views/views.h"

#include <algorithm>

namespace limpid::detail {

LayoutUse::Use* LayoutUse::find(const Tensor& tensor) {
  const auto found = tensor.defined() ? uses_.find(&tensor.impl()->storage()) : uses_.end();
  return found != uses_.end() ? &found->second : nullptr;
}

void LayoutUse::add_input(const Tensor& stand_in) {
  uses_[&stand_in.impl()->storage()].is_input = true;
}

void LayoutUse::note(const Call& call, Operands results) {
  if (matters_) return;
  const bool follows =
      std::ranges::any_of(call.operands, [&](const Tensor& each) { return find(each) != nullptr; });
  for (const Tensor* written : call.written()) {
    const Use* use = find(*written);
    matters_ |= use != nullptr && use->is_view_or_copy;
    if (follows && call.form == Form::Out) uses_.try_emplace(&written->impl()->storage());
  }
  for (const Tensor& result : call.is_view() ? Operands() : results) {
    // Products, convolutions and attention choose their results' layout regardless of the operands.
    if (follows && !(call.op->has(kExpensive) && result.impl()->is_contiguous())) {
      uses_[&result.impl()->storage()] = {};
    } else {
      uses_.erase(&result.impl()->storage());
    }
  }
  const bool is_reshape = call.as<ops::View>() != nullptr;
  const bool is_packing = call.as<ops::Alias>() != nullptr && call.form == Form::Fresh &&
                          !call.operands[0].impl()->is_contiguous();
  if (!follows || !(is_reshape || is_packing) || results[0].numel() <= 1) return;
  Use& source = *find(call.operands[0]);
  source.is_view_or_copy = find(results[0])->is_view_or_copy = true;
  input_is_view_or_copy_ |= source.is_input;
}

void LayoutUse::note_returned(Operands tensors) {
  const auto count = std::ranges::count_if(tensors, [&](const Tensor& each) {
    const Use* use = find(each);
    return use != nullptr && use->is_view_or_copy;
  });
  matters_ |= count + (input_is_view_or_copy_ ? 1 : 0) > 1;
}

}  // namespace limpid::detail
