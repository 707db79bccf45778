#include <limpid/autograd/derivative.h>

namespace limpid::autograd {

Derivative& reset_derivative(Operator* op, std::string_view schema) {
  if (op == nullptr) detail::refuse_unregistered(schema);
  const auto derivative = std::make_shared<Derivative>();
  op->derivative = derivative;
  return *derivative;
}

}  // namespace limpid::autograd
