// Takes the mutation, and if asked the aliasing, out of the operators that reach the keys beneath.
//
//   Tensor x = ones({2, 3}), y;
//   {
//     FunctionalizeGuard guard(Remove::MutationsAndViews);
//     x.select(0, 1).add_(1);  // beneath: select_copy, add
//     y = x * 2;               // beneath: select_scatter, mul
//   }                          // x and y are ordinary tensors
//
// The program itself sees the values, strides, aliasing, gradients and refusals of eager mode.
#pragma once

#include <limpid/dispatch/keys.h>

#include <memory>
#include <utility>

namespace limpid {

enum class Remove : std::uint8_t {
  Mutations,          ///< Views are applied again beneath.
  MutationsAndViews,  ///< Each view becomes its `_copy` form.
};

namespace detail::functional {
class Scope;
}

/// Says whether the views that are replayed on this thread meanwhile stay views or become copies.
struct ReapplyViewsGuard : detail::Setting<bool> {
  explicit ReapplyViewsGuard(bool reapply) : Setting(detail::thread_state.reapply_views, reapply) {}
};

/// Functionalizes this thread's calls until it ends, by when all their writes have reached
/// memory. Inside another guard it joins that one, and changes only what is removed.
class [[nodiscard]] FunctionalizeGuard {
 public:
  explicit FunctionalizeGuard(Remove remove = Remove::Mutations);
  FunctionalizeGuard(const FunctionalizeGuard&) = delete;
  FunctionalizeGuard& operator=(const FunctionalizeGuard&) = delete;
  /// As `finish`, but logs the failure instead if an exception is already in flight.
  ~FunctionalizeGuard() noexcept(false);

  /// Ends the guard early. Throws if a mode beneath does, or if memory runs out.
  void finish();

 private:
  std::unique_ptr<detail::functional::Scope> scope_;  // Null if this guard joined another.
  bool reapplied_before_;
  bool finished_ = false;
  int exceptions_;
};

/// Brings all memory up to date and lets this thread's calls run eagerly until it ends. It is
/// refused while a graph is captured.
class [[nodiscard]] NoFunctionalizeGuard {
 public:
  NoFunctionalizeGuard();
  NoFunctionalizeGuard(const NoFunctionalizeGuard&) = delete;
  NoFunctionalizeGuard& operator=(const NoFunctionalizeGuard&) = delete;
  ~NoFunctionalizeGuard();

 private:
  detail::functional::Scope* suspended_ = nullptr;
};

/// `function`, with each of its calls under a FunctionalizeGuard.
template <class Function>
auto functionalize(Function function, Remove remove = Remove::Mutations) {
  struct Guarded {
    mutable Function function;
    Remove remove;
  };
  return [guarded = Guarded{std::move(function), remove}]<class... Args>(
             Args&&... args) -> std::invoke_result_t<Function&, Args...> {
    const FunctionalizeGuard guard(guarded.remove);
    return guarded.function(std::forward<Args>(args)...);
  };
}

}  // namespace limpid
