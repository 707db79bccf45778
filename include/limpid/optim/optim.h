// libtorch's optimisers and schedulers; see docs/optimisers.md.
//
// Everything that changes between steps, including the learning rate, is in tensors that are
// updated in place. So a step reads no element, and can be captured. LBFGS is the exception.
#pragma once

#include <limpid/optim/optimizer.h>
#include <limpid/optim/schedulers.h>

namespace limpid::optim {

/// An optimiser that updates each parameter from its own gradient and state alone.
class ElementwiseOptimizer : public Optimizer {
 public:
  /// Updates each parameter that has a `grad`. Returns the closure's loss, if there is a closure.
  Tensor step(LossClosure closure = nullptr) override;

 protected:
  using Optimizer::Optimizer;

  /// All operands are of one device, and `lr` has no dimensions.
  struct Update {
    const Tensor &parameter, &grad, &lr;
    const ParameterState& state;
    const OptimizerOptions& options;
  };
  virtual void update(const Update& update) const = 0;
};

class SGD : public ElementwiseOptimizer {
 public:
  /// For designated initialisers: `SGD(parameters, {.lr = 0.1})`.
  struct Settings {
    double lr = 1e-3, momentum = 0, weight_decay = 0;
    bool nesterov = false;
  };

  explicit SGD(const Parameters& parameters, const SGDOptions& defaults = {});
  template <class = void>  // So that `{0.1}` selects the other constructor.
  SGD(const Parameters& parameters, const Settings& s)
      : SGD(parameters, SGDOptions(s.lr)
                            .momentum(s.momentum)
                            .weight_decay(s.weight_decay)
                            .nesterov(s.nesterov)) {}

 private:
  std::vector<Slot> slots(const OptimizerOptions& options) const override;
  void update(const Update& update) const override;
};

class Adam : public ElementwiseOptimizer {
 public:
  explicit Adam(const Parameters& parameters, const AdamOptions& defaults = {});

 private:
  std::vector<Slot> slots(const OptimizerOptions& options) const override;
  void update(const Update& update) const override;
};

/// Adam, whose weight decay shrinks the parameter instead of adding to the gradient.
class AdamW : public ElementwiseOptimizer {
 public:
  /// For designated initialisers: `AdamW(parameters, {.lr = 3e-4})`.
  struct Settings {
    double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 1e-2;
  };

  explicit AdamW(const Parameters& parameters, const AdamWOptions& defaults = {});
  template <class = void>
  AdamW(const Parameters& parameters, const Settings& s)
      : AdamW(
            parameters,
            AdamWOptions(s.lr).betas({s.beta1, s.beta2}).eps(s.eps).weight_decay(s.weight_decay)) {}

 private:
  std::vector<Slot> slots(const OptimizerOptions& options) const override;
  void update(const Update& update) const override;
};

class RMSprop : public ElementwiseOptimizer {
 public:
  explicit RMSprop(const Parameters& parameters, const RMSpropOptions& defaults = {});

 private:
  std::vector<Slot> slots(const OptimizerOptions& options) const override;
  void update(const Update& update) const override;
};

class Adagrad : public ElementwiseOptimizer {
 public:
  explicit Adagrad(const Parameters& parameters, const AdagradOptions& defaults = {});

 private:
  std::vector<Slot> slots(const OptimizerOptions& options) const override;
  void update(const Update& update) const override;
};

/// Takes one group of parameters. Its step branches on the loss, and so cannot be captured.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(const Parameters& parameters, const LBFGSOptions& defaults = {});

  /// The closure computes the loss and the gradients anew. Returns its first loss.
  Tensor step(LossClosure closure) override;

  const NamedTensors& state() const override;
  void load_state(const NamedTensors& saved) override;
  void load(serialize::InputArchive& archive) override;

 private:
  /// A move of the flattened parameters, and how it changed their gradient.
  struct Secant {
    Tensor move, change;
    double product;
  };
  struct History {
    /// The oldest first.
    std::vector<Secant> secants;
    /// Undefined before the first step.
    Tensor last_move, last_grad;
  };

  Tensor direction_for(const Tensor& grad);
  /// Removes the history's tensors from `saved`.
  History take_history(NamedTensors& saved) const;

  History history_;
  mutable NamedTensors named_history_;
};

}  // namespace limpid::optim
