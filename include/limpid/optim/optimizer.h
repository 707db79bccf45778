// What all optimisers share: groups of parameters, each group with its options, and state.
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/optim/options.h>

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace limpid::optim {

class OptimizerParamGroup {
 public:
  OptimizerParamGroup(std::vector<Tensor> params);
  OptimizerParamGroup(std::vector<Tensor> params, std::unique_ptr<OptimizerOptions> options);
  OptimizerParamGroup(const OptimizerParamGroup& other);
  OptimizerParamGroup(OptimizerParamGroup&&) noexcept;
  OptimizerParamGroup& operator=(OptimizerParamGroup&&) noexcept;
  ~OptimizerParamGroup();

  std::vector<Tensor>& params() { return params_; }
  const std::vector<Tensor>& params() const { return params_; }
  bool has_options() const { return options_ != nullptr; }
  /// Throws if there are none.
  OptimizerOptions& options() const;
  void set_options(std::unique_ptr<OptimizerOptions> options);

 private:
  std::vector<Tensor> params_;
  std::unique_ptr<OptimizerOptions> options_;
};

/// Tensors by name, a list of them, or a list of groups. Lists name them "0", "1" and so on.
struct Parameters {
  Parameters(const NamedTensors& named);
  Parameters(std::initializer_list<NamedTensors::value_type> named);
  Parameters(const std::vector<Tensor>& list);
  Parameters(std::initializer_list<Tensor> list);
  Parameters(const std::vector<OptimizerParamGroup>& groups);
  Parameters(std::initializer_list<OptimizerParamGroup> groups);
  ~Parameters();

  std::vector<OptimizerParamGroup> groups;
  /// Empty for a list.
  std::vector<std::string> names;
};

/// The base for what an optimiser of your own keeps for each parameter.
class OptimizerParamState {
 public:
  virtual ~OptimizerParamState() = default;

  /// Each throws unless it is overridden.
  virtual std::unique_ptr<OptimizerParamState> clone() const;
  virtual void serialize(limpid::serialize::InputArchive& archive);
  virtual void serialize(limpid::serialize::OutputArchive& archive) const;
};

template <class Derived>
class OptimizerCloneableParamState : public OptimizerParamState {
  std::unique_ptr<OptimizerParamState> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
};

/// One tensor of state that a built-in optimiser keeps for each parameter.
struct Slot {
  /// A "step" has no dimensions, and any other has the parameter's sizes.
  std::string_view name;
  double initial = 0;
};

struct ParameterState {
  /// The tensor must exist.
  const Tensor& operator[](std::string_view slot) const;

  /// Keeps alive the address by which this is found.
  Tensor parameter;
  std::string name;
  std::vector<std::pair<Slot, Tensor>> tensors;
  /// The number of the last step that came across it.
  std::uint64_t visited = 0;
};

class Optimizer {
 public:
  using LossClosure = std::function<Tensor()>;

  Optimizer(const Parameters& parameters, std::unique_ptr<OptimizerOptions> defaults);
  // Move-only, since a copy would share the state tensors.
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  virtual ~Optimizer();

  virtual Tensor step(LossClosure closure = nullptr) = 0;
  /// Resets each parameter's `grad` to undefined, or fills it with zeros.
  void zero_grad(bool set_to_none = true);

  /// An option that the group leaves at its default value is taken from `defaults()`.
  void add_param_group(const OptimizerParamGroup& group);
  std::vector<OptimizerParamGroup>& param_groups() { return param_groups_; }
  const std::vector<OptimizerParamGroup>& param_groups() const { return param_groups_; }
  OptimizerOptions& defaults() const { return *defaults_; }
  /// These two are about the first group.
  std::vector<Tensor>& parameters();
  void add_parameters(const std::vector<Tensor>& more);
  /// The number of parameters in all groups.
  std::size_t size() const;

  /// A group's learning rate, as a 0-dim tensor that may be written: `lr().mul_(0.999)`.
  const Tensor& lr(std::size_t group = 0) const;
  /// The state tensors, not copies: "lr", "lr.1" and so on for further groups, and for each
  /// parameter names such as "NAME.exp_avg".
  virtual const NamedTensors& state() const;
  /// Copies in a saved `state()`. Throws, and changes nothing, if the names or sizes differ.
  virtual void load_state(const NamedTensors& saved);
  /// The state and the options. `load` changes nothing if it throws.
  virtual void save(serialize::OutputArchive& archive) const;
  virtual void load(serialize::InputArchive& archive);

 protected:
  Optimizer(const char* name, const Parameters& parameters,
            std::unique_ptr<OptimizerOptions> defaults);

  /// The tensors that each parameter needs under these options, with any "step" first.
  virtual std::vector<Slot> slots(const OptimizerOptions& options) const;
  /// Makes the state that is missing, and brings the rest to its parameter's device and dtype. A
  /// frozen parameter gets none, unless `saved` has some for it.
  void prepare_state(const NamedTensors& saved = {}) const;
  ParameterState& state_of(const Tensor& parameter) const;

  std::vector<OptimizerParamGroup> param_groups_;
  std::unique_ptr<OptimizerOptions> defaults_;
  /// For an optimiser of your own.
  std::unordered_map<void*, std::unique_ptr<OptimizerParamState>> state_;

 private:
  friend class ElementwiseOptimizer;

  void add_group(const OptimizerParamGroup& group, const std::vector<std::string>& names);
  void prepare_slot(ParameterState& state, const Slot& slot) const;

  mutable std::unordered_map<const void*, ParameterState> parameter_states_;
  mutable NamedTensors tensors_;
  mutable std::size_t named_ = 0;
  std::uint64_t steps_ = 0;
  mutable bool is_constructed_ = false;
};

}  // namespace limpid::optim
