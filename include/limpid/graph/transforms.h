// Functions that transform functions, as in `torch.func`; see docs/transforms.md.
//
// Each runs your function once for each call, so it follows C++ state, and they nest in any order.
// A vector, map, tuple or struct of tensors is accepted wherever a tensor is.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/named_tensors.h>
#include <limpid/graph/leaves.h>

namespace limpid {
namespace func {

/// One dimension for everything, or one for each: `{0, std::nullopt}` maps only the first of two.
class MappedDims {
 public:
  MappedDims(int64_t dim) : dims_{dim}, is_for_all_(true) {}
  MappedDims(std::initializer_list<std::optional<int64_t>> dims) : dims_(dims) {}

  /// Throws unless there is one for each of `count`.
  std::optional<int64_t> at(std::size_t i, std::size_t count, const char* what) const;

 private:
  std::vector<std::optional<int64_t>> dims_;
  bool is_for_all_ = false;
};

}  // namespace func

namespace detail {

using FlatBody = FunctionRef<std::vector<Tensor>(Operands)>;

/// `counts` says how many of the tensors each argument has.
Results vmap_flat(FlatBody body, Operands tensors, std::span<const std::size_t> counts,
                  const func::MappedDims& in_dims, const func::MappedDims& out_dims);

/// A call of a function, kept so that it can be differentiated.
class Linearization {
 public:
  enum class Use : std::uint8_t { BackwardOnce, Backward, Forward };
  Linearization(const char* name, FlatBody body, Operands primals, Use use);

  Results outputs() const;
  /// From one tensor for each output to one for each primal, or with Use::Forward the other way. An
  /// undefined one counts as zeros.
  Results apply(Operands directions) const;
  /// Of the first output, which has one element.
  Results gradient() const;
  /// Of each output by each primal.
  Results jacobian() const;

 private:
  const char* name_;
  Use use_;
  /// Whether the results need a history, for autograd or a transform around this one.
  bool is_nested_ = false;
  std::vector<Tensor> outputs_;
  /// `apply` differentiates `ends_` by `starts_`.
  std::vector<Tensor> starts_, ends_;
};

/// A call of `function` that is differentiated by its argument `kArgument`.
template <std::size_t kArgument, class Function, class... Args>
struct Linearized {
  using Result = ResultOf<Function, Args...>;
  using Primal = std::tuple_element_t<kArgument, std::tuple<Args...>>;

  Linearized(const char* name, Linearization::Use use, Function& function,
             std::tuple<Args...> arguments)
      : flat(
            name,
            [&](Operands tensors) {
              std::tuple<Args...> own = arguments;
              const Tensor* next = tensors.data();
              replace_tensors(std::get<kArgument>(own), [&] { return *next++; });
              const Leaves leaves = result.flatten(std::apply(function, own));
              return std::vector<Tensor>(leaves.tensors.begin(), leaves.tensors.end());
            },
            primal.flatten(std::get<kArgument>(arguments)).tensors, use) {}

  Result value() const { return result.unflatten(flat.outputs()); }
  auto jacobian() const {
    static_assert(std::is_same_v<Result, Tensor> || std::is_same_v<Primal, Tensor>,
                  "expected one tensor as the argument or as the result; join the others with cat");
    if constexpr (std::is_same_v<Result, Tensor>) {
      return primal.unflatten(flat.jacobian());
    } else {
      return result.unflatten(flat.jacobian());
    }
  }

  TreeSpec<Result> result;
  TreeSpec<Primal> primal;
  Linearization flat;
};

/// A function that linearizes `function` at its arguments, and returns `finish` of that.
template <std::size_t kArgument, class Function, class Finish>
auto differentiating(const char* name, Linearization::Use use, Function function, Finish finish) {
  return [=, function = std::make_shared<Function>(std::move(function))]<class... Args>(
             Args... arguments) {
    return finish(
        Linearized<kArgument, Function, Args...>(name, use, *function, {std::move(arguments)...}));
  };
}

/// While it lives, each of a module's tensors is the one that has its name in `values`.
class [[nodiscard]] Substitution {
 public:
  Substitution(const NamedTensors& own, const NamedTensors& values);
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution();

 private:
  /// Each of the module's tensors, and one that has what it had.
  std::vector<std::pair<Tensor, Tensor>> swapped_;
};

}  // namespace detail

namespace func {

/// Runs `function` for each row of its arguments at once, and stacks the results. `in_dims` has an
/// entry for each argument, and `out_dims` for each tensor of the result.
template <class Function>
auto vmap(Function function, const MappedDims& in_dims = 0, const MappedDims& out_dims = 0) {
  return [=, function = std::make_shared<Function>(std::move(function))]<class... Args>(
             const Args&... arguments) {
    using namespace detail;
    const std::size_t counts[]{leaves_of(arguments).tensors.size()...};
    ResultForm<ResultOf<Function, const Args&...>> form;
    Results results = vmap_flat(
        [&](Operands tensors) {
          return form.take(*function, tensors,
                           std::tuple<std::decay_t<const Args&>...>(arguments...));
        },
        leaves_of(arguments...).tensors, counts, in_dims, out_dims);
    return form.fill(results);
  };
}

/// The gradient by argument `kArgument`, and the function's result. That is a tensor with one
/// element, or a tuple or struct that starts with one.
template <std::size_t kArgument = 0, class Function>
auto grad_and_value(Function function) {
  return detail::differentiating<kArgument>(
      "grad", detail::Linearization::Use::BackwardOnce, std::move(function), [](const auto& at) {
        return std::pair(at.primal.unflatten(at.flat.gradient()), at.value());
      });
}

/// Only the gradient.
template <std::size_t kArgument = 0, class Function>
auto grad(Function function) {
  return [both = grad_and_value<kArgument>(std::move(function))](const auto&... arguments) {
    return both(arguments...).first;
  };
}

/// The Jacobian, whose sizes are the result's and then the argument's: by reverse mode, which suits
/// few results, and by forward mode, which suits few inputs.
template <std::size_t kArgument = 0, class Function>
auto jacrev(Function function) {
  return detail::differentiating<kArgument>("jacrev", detail::Linearization::Use::Backward,
                                            std::move(function),
                                            [](const auto& at) { return at.jacobian(); });
}
template <std::size_t kArgument = 0, class Function>
auto jacfwd(Function function) {
  return detail::differentiating<kArgument>("jacfwd", detail::Linearization::Use::Forward,
                                            std::move(function),
                                            [](const auto& at) { return at.jacobian(); });
}

template <std::size_t kArgument = 0, class Function>
auto hessian(Function function) {
  return jacrev<kArgument>(jacrev<kArgument>(std::move(function)));
}

/// `function(primal)`, and a function from a gradient of that to the gradient of `primal`.
template <class Function, class Primal>
auto vjp(Function&& function, const Primal& primal) {
  using At = detail::Linearized<0, Function, Primal>;
  const At at("vjp", detail::Linearization::Use::Backward, function, {primal});
  return std::pair(at.value(), [at](const typename At::Result& cotangent) {
    return at.primal.unflatten(at.flat.apply(detail::leaves_of(cotangent).tensors));
  });
}

/// `function(primal)`, and its derivative along `tangent`.
template <class Function, class Primal>
auto jvp(Function&& function, const Primal& primal, const std::type_identity_t<Primal>& tangent) {
  const detail::Linearized<0, Function, Primal> at("jvp", detail::Linearization::Use::Forward,
                                                   function, {primal});
  return std::pair(at.value(),
                   at.result.unflatten(at.flat.apply(detail::leaves_of(tangent).tensors)));
}

/// Calls a module with these tensors in place of the parameters and buffers that have their names.
/// No other thread may use the module meanwhile.
template <class Module, class... Args>
auto functional_call(Module&& module, const NamedTensors& state, Args&&... arguments) {
  if constexpr (requires { *module; }) {
    return functional_call(*module, state, std::forward<Args>(arguments)...);
  } else {
    NamedTensors own;
    for (const auto& named : {module.named_parameters(), module.named_buffers()}) {
      for (const auto& item : named) own.emplace(item.key(), item.value());
    }
    const detail::Substitution substitution(own, state);
    return module.forward(std::forward<Args>(arguments)...);
  }
}

/// The `state_dict`s of modules of one kind, each tensor stacked along a new first dimension.
NamedTensors stack_state(const std::vector<NamedTensors>& states);

}  // namespace func
}  // namespace limpid
