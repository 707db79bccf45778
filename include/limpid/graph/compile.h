// Makes an imperative function faster, with the same results; see docs/compile.md.
//
//   auto step = compile([&](Tensor token) { cache[position++].copy_(embed(token)); ... });
//   step(token);  // runs the C++, which records its operators, and then a program for those
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/graph/capturable.h>
#include <limpid/graph/compile_guard.h>
#include <limpid/graph/export.h>

#include <typeinfo>

namespace limpid {

namespace detail {

template <class Function, class... Args>
concept Takes = std::invocable<Function&, std::add_lvalue_reference_t<std::decay_t<const Args>>...>;

/// Calls the function with the arguments, or with copies if it takes non-const references.
template <class Function, class... Args>
auto call_with(Function& function, Args&&... arguments) {
  if constexpr (std::invocable<Function&, Args...>) {
    return std::invoke(function, std::forward<Args>(arguments)...);
  } else {
    std::tuple<std::decay_t<Args>...> copies(std::forward<Args>(arguments)...);
    return std::apply(function, copies);
  }
}

template <class Function, class Result, class... Args>
concept Freezable =
    (Capturable<std::decay_t<const Args>> && ...) &&
    Takes<Function, Args...>&& std::same_as<Result, ResultOf<Function, const Args...>> &&
    (std::is_void_v<Result> || Capturable<Result>);

std::shared_ptr<const RunnableProgram> compile_program(const Program& program,
                                                       const CompileOptions& options);
Explanation explain(const RunnableProgram& compiled);

/// The programs of a frozen function.
class ProgramCache {
 public:
  /// Stored with a program, to rebuild the function's result from the output tensors.
  using AnyResultForm = std::shared_ptr<const ResultFormBase>;
  using Capture = FunctionRef<std::vector<Tensor>(Operands, AnyResultForm&)>;

  explicit ProgramCache(CompileOptions options);
  ~ProgramCache();

  AnyResultForm call(const std::type_info& types, const Leaves& arguments, Capture capture,
                     Results& results);
  Explanation explain() const;
  std::size_t captures() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// Has the same signature as its function. Copies share their programs. Calls are thread-safe.
template <class Function>
class CompiledFunction {
 public:
  CompiledFunction(Function function, const CompileOptions& options)
      : function_(std::make_shared<Function>(std::move(function))) {
    if (options.frozen) {
      frozen_ = std::make_shared<detail::ProgramCache>(options);
    } else {
      recorded_.emplace(options);
    }
  }

  template <class... Args>
  requires std::invocable<Function&, Args...> ||
      detail::Takes<Function, std::remove_reference_t<Args>...>
  auto operator()(Args&&... arguments) const {
    using Result = decltype(detail::call_with(*function_, std::forward<Args>(arguments)...));
    if (recorded_) {
      CompileGuard guard(*recorded_);
      if constexpr (std::is_void_v<Result>) {
        return detail::call_with(*function_, std::forward<Args>(arguments)...);
      } else {
        Result result = detail::call_with(*function_, std::forward<Args>(arguments)...);
        guard.finish();  // Clang leaks a return value if a destructor throws.
        return result;
      }
    }
    if (detail::thread_state.is_active(Key::Capture)) {  // It becomes part of the outer graph.
      return detail::call_with(*function_, std::forward<Args>(arguments)...);
    }
    if constexpr (detail::Freezable<Function, Result, std::remove_reference_t<Args>...>) {
      return call_frozen(arguments...);
    }
    throw Error("compile",
                "expected a frozen function to take and return tensors and plain values, or "
                "containers and structs of them; let it close over anything else");
  }
  /// For `compiled({x, y})`.
  template <class T = Tensor>
  requires detail::Takes<Function, std::vector<T>>
  auto operator()(std::initializer_list<T> tensors) const {
    return (*this)(std::vector<T>(tensors));
  }

  /// See CompileCache.
  Explanation explain() const { return recorded_ ? recorded_->explain() : frozen_->explain(); }
  std::size_t captures() const { return recorded_ ? recorded_->captures() : frozen_->captures(); }

 private:
  template <class... Args>
  auto call_frozen(const Args&... arguments) const -> detail::ResultOf<Function, const Args...> {
    using Copies = std::tuple<std::decay_t<const Args>...>;
    using ResultForm = detail::ResultForm<detail::ResultOf<Function, const Args...>>;
    const auto capture = [&](Operands tensors, detail::ProgramCache::AnyResultForm& kept) {
      const auto form = std::make_shared<ResultForm>();
      kept = form;
      return form->take(*function_, tensors, Copies(arguments...));
    };
    Results results;
    const auto form =
        frozen_->call(typeid(Copies), detail::leaves_of(arguments...), capture, results);
    return static_cast<const ResultForm*>(form.get())->fill(results);
  }

  std::shared_ptr<Function> function_;
  /// Just one of the two is set.
  std::optional<CompileCache> recorded_;
  std::shared_ptr<detail::ProgramCache> frozen_;
};

/// A compiled ExportedProgram. It still rejects inputs that do not match the examples. `transform`
/// recompiles it.
template <class Program>
class CompiledProgram : public Program {
 public:
  CompiledProgram(Program program, const CompileOptions& options) : Program(std::move(program)) {
    this->runnable_ = detail::compile_program(this->program(), options);
  }
  Explanation explain() const { return detail::explain(*this->runnable_); }
};

/// Takes any function, or an ExportedProgram.
template <class Function>
auto compile(Function function, const CompileOptions& options = {}) {
  if constexpr (std::derived_from<Function, ExportedProgram>) {
    return CompiledProgram<Function>(std::move(function), options);
  } else {
    return CompiledFunction<Function>(std::move(function), options);
  }
}

}  // namespace limpid
