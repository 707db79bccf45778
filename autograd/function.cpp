#include <limpid/autograd/function.h>

#include "autograd/history.h"
#include "autograd/node.h"
#include "core/check.h"
#include "dispatch/handlers.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

namespace limpid {

using namespace autograd;

namespace {

bool contains(const variable_list& tensors, const Tensor& wanted) {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return tensor.is_same(wanted); });
}

variable_list stand_ins(variable_list tensors) {
  for (Tensor& tensor : tensors) tensor = detail::stand_in(tensor);
  return tensors;
}

// An output that aliases another tensor becomes a view whose `grad_fn` does not follow its base's,
// since that would bypass the function's own backward.
Tensor own_handle(const Tensor& output, const variable_list& inputs) {
  if (contains(inputs, output) || needs_gradient(output)) {
    const NoGradGuard no_grad;
    return output.alias();
  }
  if (detail::TensorImpl& impl = *output.impl(); impl.base && impl.base->use_count() == 1) {
    impl.base = nullptr;
    impl.viewed_without_grad = false;
  }
  return output;
}

}  // namespace

class autograd::FunctionNode final : public Node {
 public:
  FunctionNode(const std::type_info& type, Edges inputs, detail::FunctionArguments& arguments,
               detail::BackwardFunction backward)
      : Node(std::move(inputs)),
        context(*this),
        type_(type),
        backward_(backward),
        argument_count_(arguments.count),
        positions_(std::move(arguments.positions)) {}

  std::string name() const override {
    const std::unique_ptr<char, void (*)(void*)> readable(
        abi::__cxa_demangle(type_.name(), nullptr, nullptr, nullptr), std::free);
    const std::string_view full = readable ? readable.get() : type_.name();
    const std::size_t scope = full.substr(0, full.find('<')).rfind("::");
    return std::string(scope == full.npos ? full : full.substr(scope + 2));
  }

  /// Sets the `grad_fn` of the results of `forward`, and saves the tensors that it asked to.
  void record(const variable_list& inputs, variable_list& results) {
    const variable_list returned = stand_ins(results);
    const variable_list dirty = stand_ins(std::exchange(context.dirty_, {}));
    const variable_list constant = stand_ins(std::exchange(context.constant_, {}));
    for (const Tensor& tensor : dirty) {
      require(tensor.defined() && contains(inputs, tensor) && contains(returned, tensor),
              "expected each tensor that is marked dirty to be both an input and an output");
      if (tensor.is_floating_point()) require_rewritable(tensor);
    }
    const auto is_differentiable = [&](const Tensor& output) {
      return output.defined() && output.is_floating_point() && !contains(constant, output);
    };
    for (const Tensor& tensor : stand_ins(std::exchange(context.to_save_, {}))) {
      Saved& saved = saved_.emplace_back(Saved{SavedTensor(tensor)});
      const auto output = std::ranges::find(returned, tensor.impl(), &Tensor::impl);
      if (output == returned.end() || (contains(inputs, tensor) && !contains(dirty, tensor))) {
        saved.history = history(tensor);
      } else if (is_differentiable(tensor)) {
        saved.output = output - returned.begin();
      }
    }
    for (std::size_t i = 0; i < returned.size(); ++i) {
      const Tensor& output = returned[i];
      Edge edge = output.defined() ? add_output(output) : add_output(Spec(Dims(), kFloat32));
      const bool first =
          std::ranges::find(returned, output.impl(), &Tensor::impl) == returned.begin() + i;
      if (contains(dirty, output) && first) {
        rewrite_history(output, is_differentiable(output) ? std::move(edge) : Edge());
      } else if (is_differentiable(output)) {
        results[i] = own_handle(output, inputs);
        set_history(results[i], std::move(edge));
      } else if (needs_gradient(output)) {
        results[i] = output.detach();
      }
    }
  }

  /// For an unrecorded call: detaches any input that is returned as it is.
  void cut_off(variable_list& results) const {
    for (Tensor& result : results) {
      if (needs_gradient(detail::stand_in(result)) && !contains(context.dirty_, result)) {
        result = result.detach();
      }
    }
  }

  void apply(Operands gradients, std::span<const bool>, Gradients& results) override {
    variable_list given(gradients.begin(), gradients.end());
    for (std::size_t i = 0; context.materialize_ && i < given.size(); ++i) {
      given[i] = gradient_or_zeros(gradients, i);
    }
    variable_list returned = backward_(&context, std::move(given));
    require(returned.size() >= argument_count_,
            "expected backward to return a gradient for each of {} arguments, got {}",
            argument_count_, returned.size());
    for (std::size_t i = 0; i < positions_.size(); ++i) {
      std::swap(results[i], returned[positions_[i]]);
      require(!needs_linear_gradients || !results[i].defined() || results[i].requires_grad(),
              "forward mode needs a backward that can itself be differentiated; write it with "
              "operators, and return an undefined tensor for no gradient");
    }
    const auto stray = std::ranges::find_if(returned, &Tensor::defined);
    require(stray == returned.end(),
            "backward returned a gradient for argument {}, which is no tensor",
            stray - returned.begin());
  }

  void release_saved() override {
    for (Saved& saved : saved_) saved.tensor.release();
  }

  variable_list unpack() {
    variable_list tensors;
    tensors.reserve(saved_.size());
    for (const auto& [tensor, history, output] : saved_) {
      tensors.push_back(output ? tensor.unpack(this, *output)
                               : tensor.unpack(history.node.get(), history.output));
    }
    return tensors;
  }

  AutogradContext context;

 private:
  struct Saved {
    SavedTensor tensor;
    Edge history;
    std::optional<std::uint32_t> output;  // Not an edge, which would be a reference cycle.
  };

  const std::type_info& type_;
  detail::BackwardFunction backward_;
  std::size_t argument_count_;
  std::vector<std::size_t> positions_;
  std::vector<Saved> saved_;
};

variable_list AutogradContext::get_saved_variables() const { return node_.unpack(); }

bool AutogradContext::needs_input_grad(std::size_t position) const {
  require(position < node_.inputs().size(),
          "needs_input_grad: expected the position of one of {} tensor arguments, got {}",
          node_.inputs().size(), position);
  return static_cast<bool>(node_.inputs()[position]);
}

variable_list detail::apply_function(const std::type_info& type, FunctionArguments arguments,
                                     FunctionRef<variable_list(AutogradContext*)> forward,
                                     BackwardFunction backward) {
  const variable_list inputs = stand_ins(std::move(arguments.tensors));
  const bool on = GradMode::is_enabled() && !thread_state.excluded.has(Key::Autograd);
  Edges edges;
  for (const Tensor& input : inputs) edges.push_back(on ? history(input) : Edge());
  const bool recorded = std::ranges::any_of(edges, &Edge::operator bool);
  const auto node = make_ref<FunctionNode>(type, std::move(edges), arguments, backward);
  variable_list results = [&] {
    const NoGradGuard no_grad;
    return forward(&node->context);
  }();
  if (!recorded) {
    node->cut_off(results);
    return results;
  }
  try {
    node->record(inputs, results);
  } catch (Error& error) {
    error.set_op_name(node->name());
    throw;
  }
  return results;
}

}  // namespace limpid
