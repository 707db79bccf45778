// Backward passes. They run on the calling thread, as ordinary calls of operators.
//
// An output's gradient may be omitted, or undefined, if the output has one element. Saved tensors
// are freed during the pass unless `retain_graph` is set, which defaults to `create_graph`.
// `create_graph` records the pass itself, so that its results can be differentiated.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::autograd {

/// A node of the autograd graph: a tensor's `grad_fn`.
class GradFn : public detail::LayerState {
 public:
  /// The name of the operator or function that it records.
  virtual std::string name() const = 0;
};

using Variable = Tensor;
using variable_list = std::vector<Tensor>;
using tensor_list = std::vector<Tensor>;

/// Accumulates into the `grad` of each leaf that the tensors depend on, or only into `inputs` if
/// that is not empty.
void backward(const variable_list& tensors, const variable_list& grad_tensors = {},
              std::optional<bool> retain_graph = {}, bool create_graph = false,
              const variable_list& inputs = {});

/// Returns the gradient of each input, and changes no `grad`. An input that the outputs do not
/// depend on is an error, or with `allow_unused` gets an undefined gradient.
variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs = {}, std::optional<bool> retain_graph = {},
                   bool create_graph = false, bool allow_unused = false);

}  // namespace limpid::autograd
