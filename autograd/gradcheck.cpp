#include <limpid/autograd/gradcheck.h>

#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/ops/literals.h>
#include <limpid/ops/functions.h>
#include "core/check.h"

#include <cmath>

namespace limpid::autograd {
namespace {

using Numbers = std::vector<double>;

Tensor with_numbers(const Numbers& numbers, const Tensor& like) {
  return tensor(numbers, like.options()).view(like.sizes());
}

// A copy of `values`, with the strides of `like` unless those overlap.
Tensor laid_out_as(const Tensor& like, const Tensor& values) {
  if (like.spec().overlaps_itself()) return alias_copy(values);
  return empty_strided(like.sizes(), like.strides(), like.options()).copy_(values);
}

bool is_checked(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

variable_list checked_among(const variable_list& tensors) {
  variable_list checked;
  for (const Tensor& tensor : tensors) {
    if (is_checked(tensor)) checked.push_back(tensor);
  }
  return checked;
}

// Differentiable copies of `values`, with the strides of `like`.
variable_list copies(const variable_list& like, variable_list values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].defined()) values[i] = laid_out_as(like[i], values[i]);
  }
  return values;
}

class Check {
 public:
  Check(const CheckedFunction& function, const variable_list& inputs,
        const GradcheckOptions& options)
      : function_(function), inputs_(inputs), leaves_(inputs), options_(options) {
    for (Tensor& leaf : leaves_) {
      if (!is_checked(leaf)) continue;
      require(leaf.dtype() == kFloat64 || options.eps >= 1e-4,
              "a step of {} is lost in {}; use float64 inputs, or a larger eps", options.eps,
              leaf.dtype());
      leaf = leaf.detach().requires_grad_();
    }
    outputs_ = function(copies(inputs, leaves_));
  }

  void run() const {
    require(!checked_among(leaves_).empty(), "expected an input that requires a gradient");
    for (std::size_t input = 0; input < leaves_.size(); ++input) {
      if (!is_checked(leaves_[input])) continue;
      const std::vector<std::vector<Numbers>> columns = differences(input);
      for (std::size_t output = 0; output < outputs_.size(); ++output) {
        if (outputs_[output].defined() && outputs_[output].is_floating_point()) {
          compare(input, output, columns);
        }
      }
    }
  }

 private:
  std::vector<Numbers> outputs_at(std::size_t input, const Numbers& numbers) const {
    variable_list values = leaves_;
    values[input] = with_numbers(numbers, leaves_[input]).requires_grad_();
    std::vector<Numbers> results;
    for (const Tensor& output : function_(copies(inputs_, values))) {
      results.push_back(output.defined() ? output.to_vector<double>() : Numbers());
    }
    return results;
  }

  // Indexed by the input's element, then the output, then that output's element.
  std::vector<std::vector<Numbers>> differences(std::size_t input) const {
    Numbers numbers = leaves_[input].to_vector<double>();
    std::vector<std::vector<Numbers>> columns;
    for (double& number : numbers) {
      const double middle = std::exchange(number, number - options_.eps);
      const std::vector<Numbers> below = outputs_at(input, numbers);
      number = middle + options_.eps;
      std::vector<Numbers>& column = columns.emplace_back(outputs_at(input, numbers));
      number = middle;
      for (std::size_t o = 0; o < outputs_.size(); ++o) {
        const std::size_t count = outputs_[o].defined() ? outputs_[o].numel() : 0;
        require(o < below.size() && o < column.size() && below[o].size() == count &&
                    column[o].size() == count,
                "the size of output {} changes with input {}", o, input);
        for (std::size_t e = 0; e < count; ++e) {
          column[o][e] = (column[o][e] - below[o][e]) / (2 * options_.eps);
        }
      }
    }
    return columns;
  }

  Numbers gradient_of(const Tensor& output, int64_t element, const Tensor& leaf) const {
    Numbers pick(output.numel());
    pick[element] = 1;
    const Tensor gradient =
        output.requires_grad()
            ? grad({output}, {leaf}, {with_numbers(pick, output)}, true, false, true)[0]
            : Tensor();
    return gradient.defined() ? gradient.to_vector<double>() : Numbers(leaf.numel());
  }

  void compare(std::size_t input, std::size_t output,
               const std::vector<std::vector<Numbers>>& columns) const {
    // As in PyTorch, an output that requires no gradient is skipped, unless none requires one.
    if (!outputs_[output].requires_grad() && !checked_among(outputs_).empty()) return;
    for (int64_t element = 0; element < outputs_[output].numel(); ++element) {
      const Numbers row = gradient_of(outputs_[output], element, leaves_[input]);
      for (std::size_t i = 0; i < row.size(); ++i) {
        const double measured = columns[i][output][element];
        require(
            std::abs(row[i] - measured) <= options_.atol + options_.rtol * std::abs(measured),
            "for element {} of output {} and element {} of input {}, the derivative gives {:.6g} "
            "but finite differences give {:.6g}",
            element, output, i, input, row[i], measured);
      }
    }
  }

  const CheckedFunction& function_;
  const variable_list& inputs_;
  variable_list leaves_, outputs_;
  GradcheckOptions options_;
};

// Non-uniform but deterministic, and does not use the thread's generator.
Tensor weights_like(const Tensor& tensor) {
  Numbers numbers(tensor.numel());
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::sin(1.0 + 2.3 * i);
  return with_numbers(numbers, tensor).requires_grad_();
}

}  // namespace

bool gradcheck(const CheckedFunction& function, const variable_list& inputs,
               const GradcheckOptions& options) {
  const AutoGradMode on(true);
  with_op_name("gradcheck", [&] { Check(function, inputs, options).run(); });
  return true;
}

// The gradients, as a function of the inputs and of the outputs' gradients, which follow them.
bool gradgradcheck(const CheckedFunction& function, const variable_list& inputs,
                   const GradcheckOptions& options) {
  const AutoGradMode on(true);
  const auto gradients = [&](const variable_list& all) {
    const auto middle = all.begin() + std::ssize(inputs);
    const variable_list own(all.begin(), middle), weights(middle, all.end());
    const variable_list outputs = checked_among(function(copies(inputs, own)));
    return grad(outputs, checked_among(own), weights, true, true, true);
  };
  with_op_name("gradgradcheck", [&] {
    variable_list all = inputs;
    for (const Tensor& output : checked_among(function(copies(inputs, inputs)))) {
      all.push_back(weights_like(output));
    }
    Check(gradients, all, options).run();
  });
  return true;
}

}  // namespace limpid::autograd
