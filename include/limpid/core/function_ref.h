// A callable passed by reference: no allocation, and no template in the function that takes it.
#pragma once

#include <type_traits>
#include <utility>

namespace limpid::detail {

template <class Signature>
class FunctionRef;

/// The callable must outlive the reference, as an argument outlives a call.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F, class = std::enable_if_t<std::is_invocable_r_v<Result, const F&, Args...>>>
  FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* target, Args... args) -> Result {
          return (*static_cast<const F*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace limpid::detail
