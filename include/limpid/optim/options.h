// The options of the optimisers, with libtorch's names and defaults.
#pragma once

#include <limpid/core/arg.h>
#include <limpid/core/tensor.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace limpid::serialize {
class InputArchive;
class OutputArchive;
}  // namespace limpid::serialize

namespace limpid::optim {

/// Each method throws unless it is overridden.
class OptimizerOptions {
 public:
  virtual ~OptimizerOptions() = default;

  virtual std::unique_ptr<OptimizerOptions> clone() const;
  virtual void serialize(limpid::serialize::InputArchive& archive);
  virtual void serialize(limpid::serialize::OutputArchive& archive) const;
  virtual double get_lr() const;
  virtual void set_lr(double lr);
};

/// The base for the options of an optimiser of your own.
template <class Derived>
class OptimizerCloneableOptions : public OptimizerOptions {
  std::unique_ptr<OptimizerOptions> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
};

struct OptionField;

/// What the built-in options share. In an optimiser, their rate is both a number and a tensor, and
/// a write to either reaches the other. The tensor is read only if it was written directly.
class BuiltinOptions : public OptimizerOptions {
 public:
  explicit BuiltinOptions(double lr) : number_(lr), written_(lr) {}
  /// A copy has the rate but not the tensor.
  BuiltinOptions(const BuiltinOptions& other) : BuiltinOptions(other.get_lr()) {}
  BuiltinOptions& operator=(const BuiltinOptions& other);

  double get_lr() const override { return rate(); }
  void set_lr(double lr) override;
  void serialize(limpid::serialize::InputArchive& archive) override;
  void serialize(limpid::serialize::OutputArchive& archive) const override;

 protected:
  double& rate() const;
  bool equals(const BuiltinOptions& other) const;

 private:
  friend class Optimizer;
  friend class OptimizerParamGroup;

  /// The options other than the rate.
  virtual std::vector<OptionField> fields() = 0;
  std::vector<OptionField> all_fields() const;
  /// Options of the same type, with the default values.
  virtual std::unique_ptr<OptimizerOptions> untouched() const = 0;
  /// Takes each option that has its default value from `defaults`.
  void inherit(const BuiltinOptions& defaults);
  void validate() const;
  void write_rate(double lr) const;
  const Tensor& rate_tensor(const TensorOptions& wanted) const;

  mutable double number_;
  // The number when the tensor last agreed with it, and the tensor's version then.
  mutable double written_;
  mutable int64_t version_ = 0;
  mutable Tensor tensor_;
};

/// Only for the six below.
template <class Derived>
class OptionsOf : public BuiltinOptions {
 public:
  using BuiltinOptions::BuiltinOptions;

  Derived& lr(double value) {
    set_lr(value);
    return static_cast<Derived&>(*this);
  }
  const double& lr() const { return rate(); }
  double& lr() { return rate(); }

  std::unique_ptr<OptimizerOptions> clone() const override;
  bool operator==(const OptionsOf& other) const { return equals(other); }

 private:
  std::unique_ptr<OptimizerOptions> untouched() const override;
};

struct SGDOptions : OptionsOf<SGDOptions> {
  SGDOptions(double lr = 1e-3) : OptionsOf(lr) {}
  LIMPID_ARG(double, momentum) = 0;
  LIMPID_ARG(double, dampening) = 0;
  LIMPID_ARG(double, weight_decay) = 0;
  LIMPID_ARG(bool, nesterov) = false;
  std::vector<OptionField> fields() override;
};

struct AdamOptions : OptionsOf<AdamOptions> {
  using betas_t = std::tuple<double, double>;
  AdamOptions(double lr = 1e-3) : OptionsOf(lr) {}
  LIMPID_ARG(betas_t, betas){0.9, 0.999};
  LIMPID_ARG(double, eps) = 1e-8;
  LIMPID_ARG(double, weight_decay) = 0;
  LIMPID_ARG(bool, amsgrad) = false;
  std::vector<OptionField> fields() override;
};

struct AdamWOptions : OptionsOf<AdamWOptions> {
  using betas_t = std::tuple<double, double>;
  AdamWOptions(double lr = 1e-3) : OptionsOf(lr) {}
  LIMPID_ARG(betas_t, betas){0.9, 0.999};
  LIMPID_ARG(double, eps) = 1e-8;
  LIMPID_ARG(double, weight_decay) = 1e-2;
  LIMPID_ARG(bool, amsgrad) = false;
  std::vector<OptionField> fields() override;
};

struct RMSpropOptions : OptionsOf<RMSpropOptions> {
  RMSpropOptions(double lr = 1e-2) : OptionsOf(lr) {}
  LIMPID_ARG(double, alpha) = 0.99;
  LIMPID_ARG(double, eps) = 1e-8;
  LIMPID_ARG(double, weight_decay) = 0;
  LIMPID_ARG(double, momentum) = 0;
  LIMPID_ARG(bool, centered) = false;
  std::vector<OptionField> fields() override;
};

struct AdagradOptions : OptionsOf<AdagradOptions> {
  AdagradOptions(double lr = 1e-2) : OptionsOf(lr) {}
  LIMPID_ARG(double, lr_decay) = 0;
  LIMPID_ARG(double, weight_decay) = 0;
  LIMPID_ARG(double, initial_accumulator_value) = 0;
  LIMPID_ARG(double, eps) = 1e-10;
  std::vector<OptionField> fields() override;
};

struct LBFGSOptions : OptionsOf<LBFGSOptions> {
  LBFGSOptions(double lr = 1) : OptionsOf(lr) {}
  LIMPID_ARG(int64_t, max_iter) = 20;
  /// By default, a quarter more than `max_iter`.
  LIMPID_ARG(std::optional<int64_t>, max_eval);
  LIMPID_ARG(double, tolerance_grad) = 1e-7;
  LIMPID_ARG(double, tolerance_change) = 1e-9;
  LIMPID_ARG(int64_t, history_size) = 100;
  /// None, or "strong_wolfe".
  LIMPID_ARG(std::optional<std::string>, line_search_fn);
  std::vector<OptionField> fields() override;
};

}  // namespace limpid::optim
