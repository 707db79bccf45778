// Finds out whether a traced function could give other values for inputs with other strides.
// Internal to the library.
//
// A result's strides may follow its operands', and `reshape` and `contiguous` return a view or a
// copy depending on the strides. The difference is observable only if either side is then written,
// or if both outlive the call. `as_strided` depends on strides directly.
#pragma once

#include <limpid/dispatch/call.h>

#include <unordered_map>

namespace limpid::detail {

class LayoutUse {
 public:
  /// For a stand-in whose strides may differ in a later call.
  void add_input(const Tensor& stand_in);
  /// For each call, once it has run.
  void note(const Call& call, Operands results);
  /// For a tensor whose strides the function depends on.
  void depend_on(const Tensor& tensor) { matters_ |= find(tensor) != nullptr; }
  /// For the distinct tensors that the function returns.
  void note_returned(Operands tensors);

  bool matters() const { return matters_; }

 private:
  /// The state of a storage whose tensors' strides follow an input's.
  struct Use {
    bool is_input = false;
    /// Whether other input strides could change which tensors share it.
    bool is_view_or_copy = false;
  };

  Use* find(const Tensor& tensor);

  /// An entry outlives its storage, until a result has the same address.
  std::unordered_map<const Storage*, Use> uses_;
  bool input_is_view_or_copy_ = false, matters_ = false;
};

}  // namespace limpid::detail
