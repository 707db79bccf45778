// The errors that Tensor's inline methods throw.
#include <limpid/core/tensor.h>

#include "core/check.h"

namespace limpid {

namespace detail {
namespace {
constinit thread_local VariableObserver own_observer = nullptr;
}

constinit VariableObservers variable_observer;

VariableObservers& VariableObservers::operator=(VariableObserver observer) {
  count_ += (observer != nullptr) - (own_observer != nullptr);
  own_observer = observer;
  return *this;
}

void VariableObservers::notify(Tensor& variable, VariableEvent event) noexcept {
  if (own_observer != nullptr) own_observer(variable, event);
}
}  // namespace detail

void Tensor::refuse_undefined() {
  throw Error("Tensor", "expected a tensor, got an undefined one; test it with defined()");
}

void Tensor::refuse_dimension(int64_t d, const char* asker) const {
  throw Error(asker, text("a tensor of sizes {} has no dimension {}", sizes(), d));
}

void Tensor::require_rank(int64_t rank) const {
  if (dim() == rank) return;
  throw Error("accessor", text("expected {} dimensions, got sizes {}", rank, sizes()));
}

void detail::refuse_index(int64_t index, int64_t size) {
  throw Error("accessor", text("expected an index from 0 to {}, got {}", size - 1, index));
}

}  // namespace limpid
