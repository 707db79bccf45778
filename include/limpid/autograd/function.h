// A function with a custom backward pass, written as in libtorch:
//
//   struct Cube : Function<Cube> {
//     static Tensor forward(AutogradContext* ctx, const Tensor& x) {
//       ctx->save_for_backward({x});
//       return x * x * x;
//     }
//     static variable_list backward(AutogradContext* ctx, variable_list grads) {
//       return {grads[0] * 3 * ctx->get_saved_variables()[0].square()};
//     }
//   };
//   Tensor y = Cube::apply(x);
#pragma once

#include <limpid/autograd/engine.h>
#include <limpid/core/function_ref.h>
#include <limpid/dispatch/operator.h>

#include <map>
#include <typeinfo>

namespace limpid::autograd {

/// A number, a list of integers, a dtype, a string or a tensor, kept from forward to backward.
class SavedValue : public Argument {
 public:
  using Argument::Argument;
  SavedValue(const std::vector<int64_t>& integers) : Argument(Dims(integers)) {}

  bool toBool() const { return to<bool>(); }
  int64_t toInt() const { return to<int64_t>(); }
  double toDouble() const { return to<double>(); }
  Scalar toScalar() const { return to<Scalar>(); }
  DType toScalarType() const { return to<DType>(); }
  std::vector<int64_t> toIntVector() const { return to<Dims>().vec(); }
  std::vector<int64_t> toIntList() const { return toIntVector(); }
  std::string toStringRef() const { return to<std::string>(); }
  Tensor toTensor() const { return to<Tensor>(); }
};

class FunctionNode;

class AutogradContext {
 public:
  /// Keeps tensors for `backward`, which fails if one has been overwritten by then.
  void save_for_backward(variable_list tensors) { to_save_ = std::move(tensors); }
  variable_list get_saved_variables() const;
  /// Marks the inputs that `forward` modified in place. It must also return them.
  void mark_dirty(variable_list inputs) { dirty_ = std::move(inputs); }
  /// Marks outputs that get no `grad_fn`.
  void mark_non_differentiable(variable_list outputs) { constant_ = std::move(outputs); }
  /// If off, `backward` is given an undefined tensor, not zeros, for an output with no gradient.
  void set_materialize_grads(bool on) { materialize_ = on; }
  /// Whether the tensor at this position among the tensor arguments requires a gradient.
  bool needs_input_grad(std::size_t position) const;

  /// For non-tensor data. A tensor kept here gets no version check.
  std::map<std::string, SavedValue> saved_data;

 private:
  friend class FunctionNode;
  explicit AutogradContext(FunctionNode& node) : node_(node) {}

  FunctionNode& node_;
  variable_list to_save_, dirty_, constant_;
  bool materialize_ = true;
};

}  // namespace limpid::autograd

namespace limpid::detail {

/// The arguments of a `Function`, with tensor lists flattened.
struct FunctionArguments {
  template <class T>
  void add(const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      positions.push_back(count++);
      tensors.push_back(argument);
    } else if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
      add(argument.value_or(Tensor()));
    } else if constexpr (std::is_convertible_v<const T&, Operands>) {
      for (const Tensor& tensor : argument) add(tensor);
    } else {
      ++count;
    }
  }

  std::size_t count = 0;
  std::vector<Tensor> tensors;
  std::vector<std::size_t> positions;  ///< Of each tensor among all arguments.
};

using BackwardFunction = std::vector<Tensor> (*)(autograd::AutogradContext*, std::vector<Tensor>);

/// Runs `forward` with gradients off, and gives its outputs a `grad_fn` that calls `backward`.
std::vector<Tensor> apply_function(
    const std::type_info& type, FunctionArguments arguments,
    FunctionRef<std::vector<Tensor>(autograd::AutogradContext*)> forward,
    BackwardFunction backward);

}  // namespace limpid::detail

namespace limpid::autograd {

/// `T::forward` returns a Tensor or a variable_list. `T::backward` gets a gradient for each output,
/// and returns one for each argument: an undefined tensor for a non-tensor argument.
template <class T>
struct Function {
  template <class... Args>
  static auto apply(Args&&... args) {
    using Result = std::decay_t<decltype(T::forward(nullptr, std::forward<Args>(args)...))>;
    detail::FunctionArguments arguments;
    (arguments.add(args), ...);
    variable_list outputs = detail::apply_function(
        typeid(T), std::move(arguments),
        [&](AutogradContext* ctx) {
          return variable_list{T::forward(ctx, std::forward<Args>(args)...)};
        },
        [](AutogradContext* ctx, variable_list grads) -> variable_list {
          return T::backward(ctx, std::move(grads));
        });
    if constexpr (std::is_same_v<Result, Tensor>) {
      return Tensor(std::move(outputs[0]));
    } else {
      return outputs;
    }
  }
};

}  // namespace limpid::autograd
