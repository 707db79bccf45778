// Keeps traced tensors from escaping into C++ variables. Internal to the library.
//
// A graph cannot repeat `h = h + x`, and the new `h` would be a stand-in with no elements. So each
// variable that is assigned during a trace gets its old tensor back, and the capture is refused.
#pragma once

#include <limpid/core/tensor.h>

#include <unordered_map>

namespace limpid::detail {

class Tracer;

/// Must outlive its Tracer, and any traced tensors that the tracing code itself holds.
class EscapeCheck {
 public:
  EscapeCheck();
  EscapeCheck(const EscapeCheck&) = delete;
  EscapeCheck& operator=(const EscapeCheck&) = delete;
  /// Restores the variables.
  ~EscapeCheck();

  /// Notes assignments from now on, until this is called with null.
  void watch(const Tracer* tracer) { tracer_ = tracer; }
  /// Registers one of the tracer's storages. No tensor on it may outlive the tracer.
  void add_inside(Ref<Storage> storage);

  /// Once the tracer is gone: throws if the function changed a variable, or kept a tensor.
  void require_none(std::string_view op);

 private:
  struct Saved {
    Ref<TensorImpl> tensor;
    /// A variable that was only moved from is not restored.
    bool is_assigned = false;
  };

  static void observe(Tensor& variable, VariableEvent event) noexcept;
  /// Describes one of the tensors that were assigned; empty if there are none.
  std::string restore_variables();

  EscapeCheck* const outer_;
  const Tracer* tracer_ = nullptr;
  /// The live variables that have changed, with their original tensors.
  std::unordered_map<Tensor*, Saved> variables_;
  std::unordered_map<const Storage*, Ref<Storage>> inside_;
};

}  // namespace limpid::detail
