// Compares derivatives with finite differences, element by element, so keep the inputs small.
#pragma once

#include <limpid/autograd/engine.h>

namespace limpid::autograd {

/// The defaults suit float64. For float32, try 1e-2 for all three.
struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
};

/// Takes the inputs as a list, and returns a tensor or a list of them.
class CheckedFunction : public std::function<variable_list(const variable_list&)> {
 public:
  template <std::invocable<const variable_list&> F>
  CheckedFunction(F body)
      : function([body = std::move(body)](const variable_list& inputs) mutable {
          return variable_list{body(inputs)};
        }) {}
};

/// Checks the gradient of each floating-point output for each input that requires one. The function
/// is given copies, which it may write to. Returns true, or throws an Error that names the first
/// element to disagree.
bool gradcheck(const CheckedFunction& function, const variable_list& inputs,
               const GradcheckOptions& options = {});

/// The same for second derivatives.
bool gradgradcheck(const CheckedFunction& function, const variable_list& inputs,
                   const GradcheckOptions& options = {});

}  // namespace limpid::autograd
