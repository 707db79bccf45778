// Backward passes. They run on the calling thread, as ordinary calls of operators.
//
// An output's gradient may be left out, or undefined, if the output has one element. What the
// history saved is freed as the pass goes unless `retain_graph` is set, which it is by default with
// `create_graph`. That records the pass itself, so that its results can be differentiated.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::autograd {

/// A step of a tensor's history.
class GradFn : public detail::LayerState {
 public:
  /// That of the operator or function which it records.
  virtual std::string name() const = 0;
};

using Variable = Tensor;
using variable_list = std::vector<Tensor>;
using tensor_list = std::vector<Tensor>;

/// Adds to the `grad` of each leaf that the tensors depend on, or of `inputs` alone if there are
/// any.
void backward(const variable_list& tensors, const variable_list& grad_tensors = {},
              std::optional<bool> retain_graph = {}, bool create_graph = false,
              const variable_list& inputs = {});

/// The gradient of each input; no `grad` changes. An input that the outputs do not depend on is
/// refused, or with `allow_unused` gets an undefined one.
variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs = {}, std::optional<bool> retain_graph = {},
                   bool create_graph = false, bool allow_unused = false);

}  // namespace limpid::autograd
