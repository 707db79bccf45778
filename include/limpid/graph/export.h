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

#include <map>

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

/// A size that may change from call to call; see docs/dynamic-sizes.md. It takes the values `min`,
/// `min + step` and so on, up to `max`. Sizes of one name are equal in every call.
struct DynamicSize {
  std::string name;
  int64_t min = 1, max = 0, step = 1;
  bool operator==(const DynamicSize&) const = default;
};

/// By the name of an input, and then by dimension: `{{"x", {{0, batch}, {1, length}}}}`.
using DynamicSizes = std::map<std::string, std::map<int64_t, DynamicSize>>;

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
  /// With any of these two, the function is traced at many sizes, on several threads if that takes
  /// long. The export is refused unless one program does what it does at all of them.
  DynamicSizes dynamic_sizes;
  /// Integer arguments that may change, by their position among the function's arguments.
  std::map<std::size_t, DynamicSize> dynamic_integers;
};

/// Cheap to copy. Copies share the tensors that the program closes over. Concurrent calls are as
/// safe as those of the original function.
class ExportedProgram {
 public:
  explicit ExportedProgram(detail::Program program);

  /// With dynamic sizes, the graphs are those for the examples' sizes.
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
  std::vector<DynamicSize> dynamic_sizes() const;
  /// The program for just one value of each dynamic size. It shares this one's state.
  ExportedProgram specialize(const std::map<std::string, int64_t>& sizes) const;
  /// The dynamic sizes, the signatures and the graphs, with an expression for what varies.
  std::string str() const;

  /// Runs a pass on the graph and any backward graph. Throws, and changes nothing, if the pass
  /// leaves a graph invalid or changes its number of inputs or outputs.
  void transform(const Pass& pass);

  /// Takes the flattened tensors of the function's arguments, and returns those of its result.
  /// `integers` are the dynamic integer arguments, in order; other non-tensor arguments keep their
  /// example values. Throws if an input does not match its example.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs,
                                 const Dims& integers = {}) const;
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

/// New values for integer arguments, by position.
using IntegerArguments = std::map<std::size_t, int64_t>;

/// A function and its examples, without their types.
struct Exportable {
  std::function<Leaves(const IntegerArguments&)> arguments;
  /// Also gives the structure of the result. The first call ends before any other begins.
  std::function<std::vector<Tensor>(Operands, const IntegerArguments&, std::string& structure)> run;
};

ExportedProgram export_flat(const Exportable& function, const ExportOptions& options);

template <class... Args>
std::tuple<Args...> with_integers(std::tuple<Args...> arguments, const IntegerArguments& integers) {
  std::size_t position = 0;
  [[maybe_unused]] const auto set = [&]<class T>(T& argument) {
    const auto found = integers.find(position++);
    if constexpr (Integer<T>) {
      if (found != integers.end()) argument = Scalar(found->second).checked<T>();
    }
  };
  std::apply([&](auto&... each) { (set(each), ...); }, arguments);
  return arguments;
}

template <class T, std::size_t>
using Repeat = T;

/// Exports a function of as many separate tensors as it takes, which is at least `sizeof...(I)`.
template <class Function, std::size_t... I>
auto export_spread(Function& function, const std::vector<Tensor>& examples,
                   const ExportOptions& options, std::index_sequence<I...>);

}  // namespace detail

/// Runs the function on stand-ins for the examples: once, unless it has dynamic sizes. It reads no
/// elements and changes nothing.
template <class Function, class... Args>
auto export_program(Function&& function, const std::tuple<Args...>& examples,
                    const ExportOptions& options = {}) {
  using Result = detail::ResultOf<Function, Args...>;
  const std::tuple<std::decay_t<Args>...> arguments = examples;
  std::optional<detail::ResultForm<Result>> first;
  const auto flatten = [&](const detail::IntegerArguments& integers) {
    return std::apply([](const auto&... each) { return detail::leaves_of(each...); },
                      detail::with_integers(arguments, integers));
  };
  const auto run = [&](Operands tensors, const detail::IntegerArguments& integers,
                       std::string& structure) {
    detail::ResultForm<Result> form;
    std::vector<Tensor> results =
        form.take(function, tensors, detail::with_integers(arguments, integers));
    structure = form.structure;
    if (!first) first.emplace(std::move(form));
    return results;
  };
  ExportOptions named = options;  // NOLINT(performance-unnecessary-copy-initialization)
  // A module names its own tensors.
  if constexpr (requires { name_state(function, named.parameters, named.buffers); }) {
    name_state(function, named.parameters, named.buffers);
  }
  const ExportedProgram program = detail::export_flat({flatten, run}, named);
  return ExportedFunction<Result, std::decay_t<Args>...>(program, std::move(*first));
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
