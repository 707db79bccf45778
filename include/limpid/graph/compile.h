// Makes an imperative function faster, with the same results; see docs/compile.md.
//
//   auto step = compile([&](Tensor token) { cache.index_copy_(0, position, embed(token)); ... });
//   step(token);  // captures, optimises and runs; later calls check their inputs and run
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/graph/explanation.h>
#include <limpid/graph/export.h>

#include <typeinfo>

namespace limpid {

/// Turns a pure graph, which outlives the result, into a function from its inputs to its outputs.
/// That may not write to the inputs, and may keep what it returns. An unused input may be
/// undefined, and an empty output slot takes an undefined tensor.
using Backend =
    std::function<std::function<std::vector<Tensor>(const std::vector<Tensor>&)>(const Graph&)>;

struct CompileOptions {
  /// Merges common subexpressions, folds constants and drops copies that change nothing.
  bool simplify = true;
  bool reinplace = true;
  bool fuse = true;
  Partitioner partitioner = min_cut;
  /// How many programs are kept. The one that was used longest ago goes first.
  std::size_t max_programs = 8;
  /// Captures the function once for each kind of input, and runs its C++ no more. Only for one that
  /// depends on nothing but its arguments and the elements of tensors.
  bool frozen = false;
  /// Runs the graphs in place of the built-in executor, which is what reinplaces and fuses.
  Backend backend;
  /// What the graphs that `backend` gets are free of.
  Remove remove = Remove::Mutations;
};

namespace detail {

template <class Function, class... Args>
concept Takes = std::invocable<Function&, std::add_lvalue_reference_t<std::decay_t<const Args>>...>;

std::shared_ptr<const RunnableProgram> compile_program(const Program& program,
                                                       const CompileOptions& options);
Explanation explain(const RunnableProgram& compiled);

class ProgramCache {
 public:
  /// What goes with a program to make the function's result of its tensors.
  using AnyMould = std::shared_ptr<const MouldBase>;
  using Capture = FunctionRef<std::vector<Tensor>(Operands, AnyMould&)>;

  explicit ProgramCache(CompileOptions options);
  ~ProgramCache();

  AnyMould call(const std::type_info& types, const Leaves& arguments, Capture capture,
                Results& results);
  Explanation explain() const;
  std::size_t captures() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// Is called just as its function is. Copies share their programs, and threads may call at once.
template <class Function>
class CompiledFunction {
 public:
  CompiledFunction(Function function, const CompileOptions& options)
      : function_(std::make_shared<Function>(std::move(function))),
        cache_(std::make_shared<detail::ProgramCache>(options)) {}

  template <class... Args>
  requires detail::Takes<Function, Args...>
  auto operator()(const Args&... arguments) const -> detail::ResultOf<Function, const Args...> {
    using Copies = std::tuple<std::decay_t<const Args>...>;
    using Mould = detail::Mould<detail::ResultOf<Function, const Args...>>;
    if (detail::thread_state.is_active(Key::Capture)) {  // It becomes part of the outer graph.
      Copies copies(arguments...);
      return std::apply(*function_, copies);
    }
    const auto capture = [&](Operands tensors, detail::ProgramCache::AnyMould& kept) {
      const auto mould = std::make_shared<Mould>();
      kept = mould;
      return mould->take(*function_, tensors, Copies(arguments...));
    };
    Results results;
    const auto mould =
        cache_->call(typeid(Copies), detail::leaves_of(arguments...), capture, results);
    return static_cast<const Mould*>(mould.get())->fill(results);
  }
  /// For `compiled({x, y})`.
  template <class T = Tensor>
  requires detail::Takes<Function, std::vector<T>>
  auto operator()(std::initializer_list<T> tensors) const {
    return (*this)(std::vector<T>(tensors));
  }

  /// For the program of the latest call.
  Explanation explain() const { return cache_->explain(); }
  /// How many programs have been made.
  std::size_t captures() const { return cache_->captures(); }

 private:
  std::shared_ptr<Function> function_;
  std::shared_ptr<detail::ProgramCache> cache_;
};

/// An exported program that runs as a compiled one. Like that, it refuses other inputs.
/// `transform` compiles it again.
template <class Program>
class CompiledProgram : public Program {
 public:
  CompiledProgram(Program program, const CompileOptions& options) : Program(std::move(program)) {
    this->runnable_ = detail::compile_program(this->program(), options);
  }
  Explanation explain() const { return detail::explain(*this->runnable_); }
};

/// Takes a function over tensors, containers of tensors and plain values, or an ExportedProgram.
template <class Function>
auto compile(Function function, const CompileOptions& options = {}) {
  if constexpr (std::derived_from<Function, ExportedProgram>) {
    return CompiledProgram<Function>(std::move(function), options);
  } else {
    return CompiledFunction<Function>(std::move(function), options);
  }
}

}  // namespace limpid
