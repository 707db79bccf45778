// Groups and state. A float16 or bfloat16 parameter is updated as a float32 copy, with float32
// state, and rounded once: in float16, `eps` and most squared gradients are zero.
#include <limpid/optim/optim.h>

#include <limpid/dispatch/keys.h>
#include <limpid/interop/archive.h>
#include <limpid/ops/functions/creation.h>
#include "autograd/history.h"
#include "core/check.h"
#include "core/out_of_memory.h"
#include "dispatch/handlers.h"

#include <algorithm>
#include <set>
#include <typeinfo>

namespace limpid::optim {
namespace {

BuiltinOptions* builtin(OptimizerOptions* options) {
  return dynamic_cast<BuiltinOptions*>(options);
}

// For the rate and the step counts. A device may lack float64, so it gets that only from the user.
TensorOptions scalar_options(const Tensor& parameter) {
  if (!parameter.device().is_external()) return dtype(kFloat64).device(kCPU);
  return parameter.options().dtype(promote_types(parameter.dtype(), kFloat32));
}

bool is_count(const Slot& slot) { return slot.name == "step"; }
Dims sizes_of(const Slot& slot, const Tensor& parameter) {
  return is_count(slot) ? Dims() : parameter.sizes();
}
std::string key_of(const ParameterState& state, const Slot& slot) {
  return text("{}.{}", state.name, slot.name);
}

auto find_slot(auto& tensors, std::string_view name) {
  return std::ranges::find(tensors, name, [](const auto& each) { return each.first.name; });
}

// The quick test for each step. A parameter's tensors move together, so one speaks for all.
bool is_ready(const ParameterState& state, const std::vector<Slot>& needed) {
  if (!std::ranges::equal(
          state.tensors, needed, {}, [](const auto& each) { return each.first.name; }, &Slot::name))
    return false;
  const Tensor& last = state.tensors.back().second;
  return last.dtype() == promote_types(state.parameter.dtype(), kFloat32) &&
         last.device() == state.parameter.device();
}

void require_sizes(const std::string& name, const Dims& own, const Tensor& saved) {
  require(saved.sizes() == own, "expected `{}` to have sizes {}, got {}", name, own, saved.sizes());
}

// The most that updating one parameter holds at once: two temporaries, and the converted copies.
int64_t temporary_bytes(const Tensor& parameter, const Tensor& grad) {
  const int copies = detail::is_half(parameter.dtype()) ? 2 : grad.dtype() != parameter.dtype();
  return (2 + copies) * parameter.numel() *
         std::max(parameter.element_size(), element_size(kFloat32));
}

// The allocator rounds a block up by an eighth, and a large one to a huge page.
int64_t with_rounding(int64_t bytes) {
  return bytes + bytes / 8 + std::min<int64_t>(bytes, 8 << 20);
}

}  // namespace

OptimizerParamGroup::OptimizerParamGroup(std::vector<Tensor> params) : params_(std::move(params)) {}
OptimizerParamGroup::OptimizerParamGroup(std::vector<Tensor> params,
                                         std::unique_ptr<OptimizerOptions> options)
    : params_(std::move(params)), options_(std::move(options)) {}
OptimizerParamGroup::OptimizerParamGroup(const OptimizerParamGroup& other)
    : params_(other.params_), options_(other.options_ ? other.options_->clone() : nullptr) {}
OptimizerParamGroup::OptimizerParamGroup(OptimizerParamGroup&&) noexcept = default;
OptimizerParamGroup& OptimizerParamGroup::operator=(OptimizerParamGroup&&) noexcept = default;
OptimizerParamGroup::~OptimizerParamGroup() = default;

OptimizerOptions& OptimizerParamGroup::options() const {
  if (!options_) throw Error("options", "this group has none; pass them, or use add_param_group");
  return *options_;
}

void OptimizerParamGroup::set_options(std::unique_ptr<OptimizerOptions> options) {
  // A captured step goes on reading the old tensor.
  BuiltinOptions *old = builtin(options_.get()), *next = builtin(options.get());
  if (old != nullptr && next != nullptr) {
    const double lr = next->get_lr();
    next->tensor_ = old->tensor_;
    next->set_lr(lr);
  }
  options_ = std::move(options);
}

Parameters::Parameters(const NamedTensors& named) : Parameters(std::vector<Tensor>()) {
  for (const auto& [name, tensor] : named) {
    names.push_back(name);
    groups[0].params().push_back(tensor);
  }
}

Parameters::Parameters(std::initializer_list<NamedTensors::value_type> named)
    : Parameters(NamedTensors(named)) {}
Parameters::Parameters(const std::vector<Tensor>& list) { groups.emplace_back(list); }
Parameters::Parameters(std::initializer_list<Tensor> list) : Parameters(std::vector(list)) {}
Parameters::Parameters(const std::vector<OptimizerParamGroup>& groups) : groups(groups) {}
Parameters::Parameters(std::initializer_list<OptimizerParamGroup> groups) : groups(groups) {}
Parameters::~Parameters() = default;

const Tensor& ParameterState::operator[](std::string_view slot) const {
  return find_slot(tensors, slot)->second;
}

Optimizer::Optimizer(const char* name, const Parameters& parameters,
                     std::unique_ptr<OptimizerOptions> defaults)
    : defaults_(std::move(defaults)) {
  with_op_name(name, [&] {
    require(defaults_ != nullptr, "expected options, got a null pointer");
    if (const BuiltinOptions* options = builtin(defaults_.get())) options->validate();
    for (const OptimizerParamGroup& group : parameters.groups) add_group(group, parameters.names);
  });
}

Optimizer::Optimizer(const Parameters& parameters, std::unique_ptr<OptimizerOptions> defaults)
    : Optimizer("Optimizer", parameters, std::move(defaults)) {}
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

std::vector<Slot> Optimizer::slots(const OptimizerOptions&) const { return {}; }

void Optimizer::add_param_group(const OptimizerParamGroup& group) {
  with_op_name("add_param_group", [&] { add_group(group, {}); });
  prepare_state();
}

void Optimizer::add_group(const OptimizerParamGroup& group, const std::vector<std::string>& names) {
  std::unique_ptr<OptimizerOptions> options =
      (group.has_options() ? group.options() : defaults()).clone();
  if (BuiltinOptions* own = builtin(options.get()); const auto* base = builtin(defaults_.get())) {
    require(own != nullptr && typeid(*own) == typeid(*base),
            "expected this optimiser's type of options in each group");
    own->inherit(*base);
    own->validate();
  }
  const auto name = [&](std::size_t i) {
    return names.empty() ? std::to_string(named_ + i) : names[i];
  };
  const std::vector<Tensor>& params = group.params();
  for (std::size_t i = 0; i < params.size(); ++i) {
    require(params[i].defined() && params[i].is_leaf(),
            "expected `{}` to be a leaf tensor; use detach().requires_grad_()", name(i));
    const auto is_it = [&](const Tensor& other) { return other.is_same(params[i]); };
    require(!parameter_states_.contains(params[i].impl()) ||
                std::ranges::none_of(
                    param_groups_,
                    [&](const auto& other) { return std::ranges::any_of(other.params(), is_it); }),
            "expected each parameter in one group, but `{}` is in an earlier one too", name(i));
  }
  // A tensor that has several names is updated once, under the first.
  for (std::size_t i = 0; i < params.size(); ++i) {
    parameter_states_.try_emplace(params[i].impl(), ParameterState{params[i], name(i)});
  }
  named_ += params.size();
  param_groups_.emplace_back(params, std::move(options));
}

std::vector<Tensor>& Optimizer::parameters() {
  if (param_groups_.empty()) throw Error("parameters", "expected a group; call add_param_group");
  return param_groups_[0].params();
}

void Optimizer::add_parameters(const std::vector<Tensor>& more) {
  parameters().insert(parameters().end(), more.begin(), more.end());
  prepare_state();
}

std::size_t Optimizer::size() const {
  std::size_t count = 0;
  for (const OptimizerParamGroup& group : param_groups_) count += group.params().size();
  return count;
}

// A parameter is unknown if it was put straight into a group's list.
ParameterState& Optimizer::state_of(const Tensor& parameter) const {
  const auto found = parameter_states_.find(parameter.impl());
  if (found != parameter_states_.end()) return found->second;
  return parameter_states_
      .try_emplace(parameter.impl(), ParameterState{parameter, std::to_string(named_++)})
      .first->second;
}

const Tensor& Optimizer::lr(std::size_t group) const {
  return with_op_name("lr", [&]() -> const Tensor& {
    require(group < param_groups_.size(), "expected one of {} groups, got {}", param_groups_.size(),
            group);
    const BuiltinOptions* options = builtin(&param_groups_[group].options());
    require(options != nullptr,
            "only the built-in options have a tensor for their rate; use get_lr");
    const std::vector<Tensor>& params = param_groups_[group].params();
    return options->rate_tensor(params.empty() ? kFloat64 : scalar_options(params[0]));
  });
}

void Optimizer::prepare_slot(ParameterState& state, const Slot& slot) const {
  const Tensor& parameter = state.parameter;
  const TensorOptions wanted =
      is_count(slot) ? scalar_options(parameter)
                     : parameter.options().dtype(promote_types(parameter.dtype(), kFloat32));
  const auto fresh = [&] {
    return is_count(slot) ? zeros({}, wanted) : full_like(parameter, slot.initial, wanted);
  };
  if (const auto found = find_slot(state.tensors, slot.name); found == state.tensors.end()) {
    require(!is_constructed_ || !detail::thread_state.included.has(Key::Capture),
            "cannot make the state of `{}` in a capture; call state() before it", state.name);
    tensors_[key_of(state, slot)] = state.tensors.emplace_back(slot, fresh()).second;
  } else if (Tensor& own = found->second;
             !detail::thread_state.is_active(Key::Meta) &&
             (own.dtype() != wanted.dtype() || own.device() != wanted.device())) {
    tensors_[key_of(state, slot)] = own = own.is_meta() ? fresh() : own.to(wanted);
  }
}

void Optimizer::prepare_state(const NamedTensors& saved) const {
  const NoGradGuard no_grad;
  for (std::size_t g = 0; g < param_groups_.size(); ++g) {
    const OptimizerParamGroup& group = param_groups_[g];
    if (builtin(&group.options()) == nullptr) continue;
    const Tensor& rate = lr(g);
    if (Tensor& listed = tensors_[g == 0 ? "lr" : text("lr.{}", g)]; !listed.is_same(rate))
      listed = rate;
    const std::vector<Slot> needed = slots(group.options());
    if (needed.empty()) continue;
    // If all are frozen, they are likely to be thawed.
    const bool takes_all =
        !is_constructed_ && std::ranges::none_of(group.params(), &Tensor::requires_grad);
    for (const Tensor& parameter : group.params()) {
      ParameterState& state = state_of(parameter);
      if (is_ready(state, needed)) continue;
      if (!state.tensors.empty() || takes_all || parameter.requires_grad() ||
          parameter.grad().defined() ||
          (!saved.empty() && saved.contains(key_of(state, needed[0])))) {
        for (const Slot& slot : needed) prepare_slot(state, slot);
      }
    }
  }
  if (!is_constructed_) is_constructed_ = true;
}

void Optimizer::zero_grad(bool set_to_none) {
  const NoGradGuard no_grad;
  for (const OptimizerParamGroup& group : param_groups_) {
    for (const Tensor& parameter : group.params()) {
      if (set_to_none) {
        // Does not read `grad`, so a captured step is valid whether or not there is one yet.
        autograd::accumulator_of(detail::stand_in(parameter)).reset(Tensor());
      } else if (Tensor& grad = parameter.mutable_grad(); grad.defined()) {
        if (grad.requires_grad()) grad = grad.detach();
        grad.zero_();
      }
    }
  }
}

const NamedTensors& Optimizer::state() const {
  with_op_name("state", [&] { prepare_state(); });
  return tensors_;
}

void Optimizer::load_state(const NamedTensors& saved) {
  with_op_name("load_state", [&] {
    prepare_state(saved);
    for (const auto& entry : saved) {
      require(tensors_.contains(entry.first), "this optimiser has no state named `{}`",
              entry.first);
    }
    for (const auto& [name, own] : tensors_) {
      const auto found = saved.find(name);
      require(found != saved.end() && found->second.defined(), "expected a tensor named `{}`",
              name);
      require(own.is_meta() || !found->second.is_meta(),
              "expected `{}` to have elements, got a Meta tensor", name);
      require_sizes(name, own.sizes(), found->second);
    }
  });
  const NoGradGuard no_grad;
  for (const auto& [name, own] : tensors_) own.copy_(saved.at(name));
}

// The tensors have the names of `state()`, and the options are under "param_groups.N".
void Optimizer::save(serialize::OutputArchive& archive) const {
  if (!state_.empty())
    throw Error("save", "expected an optimiser with state of its own to override save and load");
  if (builtin(defaults_.get()) == nullptr) return;
  for (const auto& [name, tensor] : state()) archive.write(name, tensor);
  serialize::OutputArchive groups;
  for (std::size_t g = 0; g < param_groups_.size(); ++g) {
    serialize::OutputArchive group;
    param_groups_[g].options().serialize(group);
    group.write("size", param_groups_[g].params().size());
    groups.write(std::to_string(g), group);
  }
  archive.write("param_groups", groups);
}

void Optimizer::load(serialize::InputArchive& archive) {
  if (builtin(defaults_.get()) == nullptr) return;
  const NamedTensors saved = archive.tensors();
  serialize::InputArchive groups;
  if (!archive.try_read("param_groups", groups)) return load_state(saved);
  with_op_name("load", [&] {
    require(groups.keys().size() == param_groups_.size(),
            "expected {} groups of parameters, got {}", param_groups_.size(), groups.keys().size());
    std::set<std::string> names, suffixes;
    for (std::size_t g = 0; g < param_groups_.size(); ++g) {
      serialize::InputArchive group = groups.nested(std::to_string(g));
      const std::unique_ptr<OptimizerOptions> options = param_groups_[g].options().clone();
      options->serialize(group);
      if (const BuiltinOptions* known = builtin(options.get())) known->validate();
      IValue size;
      group.read("size", size);
      require(size.toInt() == std::ssize(param_groups_[g].params()),
              "expected {} parameters in group {}, got {}", param_groups_[g].params().size(), g,
              size.toInt());
      for (const Tensor& parameter : param_groups_[g].params()) {
        names.insert(state_of(parameter).name);
        for (const Slot& slot : slots(*options)) {
          const std::string key = key_of(state_of(parameter), slot);
          if (saved.contains(key)) require_sizes(key, sizes_of(slot, parameter), saved.at(key));
          suffixes.insert(text(".{}", slot.name));
        }
      }
    }
    // State under another parameter's name would be lost. Other tensors may share the archive.
    for (const auto& entry : saved) {
      const std::string& key = entry.first;
      const auto ends_it = [&](const std::string& suffix) { return key.ends_with(suffix); };
      require(
          names.contains(key.substr(0, key.rfind('.'))) || std::ranges::none_of(suffixes, ends_it),
          "this optimiser has no state named `{}`; name its parameters as they were saved", key);
    }
    for (const auto& [key, own] : tensors_) {
      if (saved.contains(key)) require_sizes(key, own.sizes(), saved.at(key));
    }
  });
  for (std::size_t g = 0; g < param_groups_.size(); ++g) {
    serialize::InputArchive group = groups.nested(std::to_string(g));
    param_groups_[g].options().serialize(group);
  }
  prepare_state(saved);
  const NoGradGuard no_grad;
  for (const auto& each : parameter_states_) {
    for (const auto& [slot, own] : each.second.tensors) {
      const auto found = saved.find(key_of(each.second, slot));
      found != saved.end() ? own.copy_(found->second) : own.fill_(slot.initial);
    }
  }
}

Tensor ElementwiseOptimizer::step(LossClosure closure) {
  Tensor loss;
  if (closure) {
    const AutoGradMode with_grad(true);
    loss = closure();
  }
  const NoGradGuard no_grad;
  std::vector<Update> updates;
  int64_t temporaries = 0, rewritten = 0;
  const auto reserve = with_op_name("step", [&] {
    prepare_state();
    updates.reserve(size());
    ++steps_;
    for (std::size_t g = 0; g < param_groups_.size(); ++g) {
      const OptimizerOptions &options = param_groups_[g].options(), &own_type = defaults();
      require(typeid(options) == typeid(own_type),
              "expected this optimiser's type of options in each group");
      const Tensor& rate = lr(g);
      for (const Tensor& parameter : param_groups_[g].params()) {
        ParameterState& state = state_of(parameter);
        const Tensor& grad = parameter.grad();
        if (!grad.defined() || std::exchange(state.visited, steps_) == steps_) continue;
        require(grad.sizes() == parameter.sizes(),
                "expected the grad of `{}` to have sizes {}, got {}", state.name, parameter.sizes(),
                grad.sizes());
        updates.push_back({parameter, grad, rate, state, options});
        if (parameter.is_meta() || detail::thread_state.is_active(Key::Meta)) continue;
        temporaries = std::max(temporaries, temporary_bytes(parameter, grad));
        rewritten += parameter.nbytes();
        for (const auto& [slot, tensor] : state.tensors) {
          require(is_count(slot) || tensor.sizes() == parameter.sizes(),
                  "`{}` has changed its sizes from {} to {}; make a new optimiser", state.name,
                  tensor.sizes(), parameter.sizes());
          rewritten += tensor.nbytes();
        }
      }
    }
    // Any out-of-memory error must come before the first write. Under a guard, each written tensor
    // may need new memory until the guard ends.
    return detail::MemoryReserve(
        with_rounding(temporaries + (detail::thread_state.scope != 0 ? rewritten : 0)));
  });
  for (const auto& [parameter, grad, group_rate, state, options] : updates) {
    const bool is_elsewhere =
        group_rate.device() != parameter.device() && !parameter.is_meta() && !group_rate.is_meta();
    const Tensor rate = is_elsewhere ? group_rate.to(scalar_options(parameter)) : group_rate;
    if (detail::is_half(parameter.dtype())) {
      const Tensor wide = parameter.to(kFloat32);
      update({wide, grad.to(kFloat32), rate, state, options});
      parameter.copy_(wide);
    } else {
      update({parameter, grad.to(parameter.dtype()), rate, state, options});
    }
  }
  return loss;
}

}  // namespace limpid::optim
