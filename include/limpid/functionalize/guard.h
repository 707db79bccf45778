// Removes mutations, and optionally views, from the operators that reach the lower keys.
//
//   Tensor x = ones({2, 3}), y;
//   {
//     FunctionalizeGuard guard(Remove::MutationsAndViews);
//     x.select(0, 1).add_(1);  // beneath: select_copy, add
//     y = x * 2;               // beneath: select_scatter, mul
//   }                          // x and y are ordinary tensors
//
// The program itself sees the values, strides, aliasing, gradients and errors of eager mode.
#pragma once

#include <limpid/dispatch/keys.h>

#include <memory>
#include <utility>

namespace limpid {

enum class Remove : std::uint8_t {
  Mutations,          ///< Views stay views.
  MutationsAndViews,  ///< Each view becomes its `_copy` form.
};

namespace detail::functional {
class Scope;
}

/// Sets whether the views that this thread replays stay views or become copies.
struct ReapplyViewsGuard : detail::Setting<bool> {
  explicit ReapplyViewsGuard(bool reapply) : Setting(detail::thread_state.reapply_views, reapply) {}
};

/// Functionalizes this thread's calls. When it ends, all their writes have reached memory. A nested
/// guard joins the outer one, and only changes what is removed.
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

/// Flushes pending writes to memory, and runs this thread's calls eagerly until it ends. Throws
/// while a graph is being captured.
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
    using Result = std::invoke_result_t<Function&, Args...>;
    FunctionalizeGuard guard(guarded.remove);
    if constexpr (std::is_void_v<Result> || std::is_reference_v<Result>) {
      return guarded.function(std::forward<Args>(args)...);
    } else {
      std::remove_const_t<Result> result = guarded.function(std::forward<Args>(args)...);
      guard.finish();  // Clang leaks a return value if a destructor throws.
      return result;
    }
  };
}

}  // namespace limpid
