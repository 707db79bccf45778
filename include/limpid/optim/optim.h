// Optimisers, with PyTorch's update rules.
//
// Everything that changes between steps, including the learning rate, is in tensors that are
// created up front and updated in place. So a step never reads an element, and can be captured.
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/core/tensor.h>

namespace limpid::optim {

/// Tensors by name, or in a list, which names them "0", "1" and so on.
struct Parameters {
  Parameters(NamedTensors named) : named(std::move(named)) {}
  Parameters(std::initializer_list<NamedTensors::value_type> named) : named(named) {}
  Parameters(const std::vector<Tensor>& list);
  Parameters(std::initializer_list<Tensor> list) : Parameters(std::vector(list)) {}

  NamedTensors named;
};

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a `grad`.
  void step();
  /// Resets each parameter's `grad` to undefined, or fills it with zeros.
  void zero_grad(bool set_to_none = true);

  /// The learning rate, a 0-dim float64. A scheduler writes to it: `lr().fill_(0.01)`.
  const Tensor& lr() const { return lr_; }

  /// The state tensors, not copies: "lr", and for each parameter names such as "NAME.exp_avg".
  const NamedTensors& state() const { return state_; }
  /// Copies in a saved `state()`. Throws, and changes nothing, if the names or sizes differ.
  void load_state(const NamedTensors& saved);

 protected:
  struct Entry {
    std::string name;
    Tensor parameter;
    std::vector<Tensor> state;
  };

  /// A tensor that has several names is updated once, under the first.
  Optimizer(const char* name, const Parameters& parameters, double lr);
  // Move-only, since a copy would share the state tensors.
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  /// Gives each parameter one more tensor of state.
  void add_state(const std::string& suffix, Tensor (*initial)(const Tensor& parameter));
  virtual void update(const Entry& entry, const Tensor& grad) const = 0;

 private:
  std::vector<Entry> entries_;
  Tensor lr_;
  NamedTensors state_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD final : public Optimizer {
 public:
  explicit SGD(const Parameters& parameters, const SGDOptions& options = {});

 private:
  void update(const Entry& entry, const Tensor& grad) const override;

  SGDOptions options_;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

class AdamW final : public Optimizer {
 public:
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {});

 private:
  void update(const Entry& entry, const Tensor& grad) const override;

  AdamWOptions options_;
};

}  // namespace limpid::optim
