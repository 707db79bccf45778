// Captures an imperative function as a pure graph; see docs/graphs.md.
//
//   auto program = export_program([&](Tensor x) { return linear(x, w).relu_(); }, {example});
//   std::cout << program.signature() << program.graph();
//   Tensor y = program(x);  // does just what the function does
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/functionalize/guard.h>
#include <limpid/graph/leaves.h>
#include <limpid/graph/partition.h>
#include <limpid/graph/passes.h>
#include <limpid/graph/signature.h>

namespace limpid {

namespace detail {
struct Program;
class RunnableProgram;

template <class Given, class Wanted>
inline constexpr bool narrows =
    std::conjunction_v<std::is_floating_point<Given>, std::is_integral<Wanted>>;
// clang-format off
template <class... Given, class... Wanted>
  requires(sizeof...(Given) == sizeof...(Wanted))
inline constexpr bool narrows<std::tuple<Given...>, std::tuple<Wanted...>> =
    (narrows<Given, Wanted> || ...);
// clang-format on
}  // namespace detail

/// Labels the nodes that this thread captures while it lives. Labels nest: "block.3/attention".
class [[nodiscard]] LabelGuard {
 public:
  explicit LabelGuard(std::string_view name);
  LabelGuard(const LabelGuard&) = delete;
  LabelGuard& operator=(const LabelGuard&) = delete;
  ~LabelGuard();

 private:
  std::shared_ptr<const std::string> outer_;
  bool active_;
};

struct ExportOptions {
  Remove remove = Remove::Mutations;
  /// Names for tensors that the function closes over. The program keeps them, used or not.
  NamedTensors parameters, buffers;
  /// Names for the arguments' tensors, in order. The rest are "input0", "input1" and so on.
  std::vector<std::string> input_names;
  /// Leaves the write-backs to inputs in the graph, as its final `copy_` nodes.
  bool keep_input_mutations = false;
  /// For a function with results that require gradients.
  Partitioner partitioner = min_cut;
};

/// Cheap to copy. Copies share the tensors that the program closes over. Concurrent calls are as
/// safe as those of the original function.
class ExportedProgram {
 public:
  explicit ExportedProgram(detail::Program program);

  const Graph& graph() const;
  const Signature& signature() const;
  /// Whether results require gradients. If so, a call is one node of autograd, which runs the
  /// backward graph.
  bool has_backward() const;
  const Graph& backward_graph() const;
  const Signature& backward_signature() const;
  /// The grad mode that it was captured in, and must be called in if any gradient is involved.
  bool grad_enabled() const;
  /// The parameters, buffers and constants, by name.
  NamedTensors state() const;

  /// Runs a pass on the graph and any backward graph. Throws, and changes nothing, if the pass
  /// leaves a graph invalid or changes its number of inputs or outputs.
  void transform(const Pass& pass);

  /// Takes the flattened tensors of the function's arguments, and returns those of its result.
  /// Non-tensor arguments keep their example values. Throws if an input does not match its example.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;
  template <std::same_as<Tensor>... Tensors>
  std::vector<Tensor> operator()(const Tensors&... inputs) const {
    return (*this)(std::vector<Tensor>{inputs...});
  }

  const detail::Program& program() const;

 protected:
  /// Takes the two parts of the arguments' Leaves.
  void call(std::string_view structure, Operands tensors, Results& results) const;
  std::shared_ptr<const detail::RunnableProgram> runnable_;
};

/// An ExportedProgram with the same C++ signature as its function.
template <class Result, class... Args>
class ExportedFunction : public ExportedProgram {
 public:
  ExportedFunction(const ExportedProgram& program, detail::ResultForm<Result> form)
      : ExportedProgram(program), form_(std::move(form)) {}

  Result operator()(const Args&... arguments) const {
    return call_on(detail::leaves_of(arguments...));
  }

  /// Keeps 2.5 from being truncated to match an `int` example of 2, for a `double` parameter.
  template <class... Given,
            class = std::enable_if_t<detail::narrows<std::tuple<Given...>, std::tuple<Args...>>>>
  Result operator()(const Given&... arguments) const {
    return call_on(detail::leaves_of(arguments...));
  }

 private:
  Result call_on(const detail::Leaves& arguments) const {
    Results results;
    call(arguments.structure(), arguments.tensors, results);
    return form_.fill(results);
  }

  detail::ResultForm<Result> form_;
};

namespace detail {

ExportedProgram export_flat(const FlatFunction& function, const Leaves& arguments,
                            const ExportOptions& options);

template <class T, std::size_t>
using Repeat = T;

/// Exports a function of as many separate tensors as it takes, which is at least `sizeof...(I)`.
template <class Function, std::size_t... I>
auto export_spread(Function& function, const std::vector<Tensor>& examples,
                   const ExportOptions& options, std::index_sequence<I...>);

}  // namespace detail

/// Runs the function once, on stand-ins for the examples. It reads no elements and changes nothing.
template <class Function, class... Args>
auto export_program(Function&& function, const std::tuple<Args...>& examples,
                    const ExportOptions& options = {}) {
  using Result = detail::ResultOf<Function, Args...>;
  const std::tuple<std::decay_t<Args>...> arguments = examples;
  detail::ResultForm<Result> form;
  const ExportedProgram program = detail::export_flat(
      [&](Operands tensors) { return form.take(function, tensors, arguments); },
      std::apply([](const auto&... each) { return detail::leaves_of(each...); }, arguments),
      options);
  return ExportedFunction<Result, std::decay_t<Args>...>(program, std::move(form));
}

/// For a function of one vector of tensors, or of as many separate tensors as there are examples.
template <class Function>
auto export_program(Function&& function, const std::vector<Tensor>& examples,
                    const ExportOptions& options = {}) {
  if constexpr (requires { function({Tensor(), Tensor(), Tensor()}); }) {
    return export_program(function, std::tuple(examples), options);
  } else {
    return detail::export_spread(function, examples, options, std::index_sequence<>());
  }
}

template <class Function, std::same_as<Tensor> Example>
auto export_program(Function&& function, const Example& example,
                    const ExportOptions& options = {}) {
  return export_program(function, std::tuple(example), options);
}

template <class Function, std::size_t... I>
auto detail::export_spread(Function& function, const std::vector<Tensor>& examples,
                           const ExportOptions& options, std::index_sequence<I...>) {
  constexpr std::size_t kCount = sizeof...(I);
  static_assert(kCount <= 32,
                "expected a function of tensors; give other examples as a std::tuple");
  if constexpr (std::is_invocable_v<Function&, Repeat<Tensor&, I>...>) {
    if (examples.size() != kCount) {
      throw Error("export_program", "expected " + std::to_string(kCount) + " examples, got " +
                                        std::to_string(examples.size()));
    }
    return export_program(function, std::tuple<Repeat<Tensor, I>...>(examples[I]...), options);
  } else if constexpr (kCount <= 32) {
    return export_spread(function, examples, options, std::make_index_sequence<kCount + 1>());
  }
}

}  // namespace limpid
