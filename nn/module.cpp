#include <limpid/nn/module.h>

#include <limpid/dispatch/keys.h>
#include <limpid/nn/any_module.h>
#include <limpid/nn/layer.h>
#include "core/comma_list.h"
#include "nn/parts.h"

#include <boost/core/demangle.hpp>

namespace limpid::nn {

using detail::expect;

namespace {

using Tensors = OrderedDict<std::string, Tensor>;

std::string joined(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

void require_name(std::string_view who, const std::string& name) {
  expect(who, !name.empty() && name.find('.') == std::string::npos,
         "expected a name that is not empty and has no dot, got '{}'", name);
}

void visit_beneath(const Module& parent, const std::string& path,
                   const Module::NamedModulePointerApplyFunction& visit) {
  for (const auto& child : parent.named_children()) {
    const std::string child_path = joined(path, child.key());
    visit(child_path, *child);
    visit_beneath(**child, child_path, visit);
  }
}

Tensors gather(const Module& root, Tensors Module::*registry, bool recurse) {
  Tensors all((root.*registry).key_description());
  const auto add = [&](const std::string& path, const Module& module) {
    for (const auto& item : module.*registry) {
      if (item->defined()) all.insert(joined(path, item.key()), *item);
    }
  };
  recurse ? root.apply(add) : add("", root);
  return all;
}

void print_tree(std::ostream& stream, const Module& module, const std::string& indent) {
  module.pretty_print(stream);
  const auto children = module.named_children();
  if (children.is_empty()) return;
  stream << "(\n";
  for (const auto& child : children) {
    stream << indent << "  (" << child.key() << "): ";
    print_tree(stream, **child, indent + "  ");
    stream << '\n';
  }
  stream << indent << ')';
}

std::string name_of(const std::type_info& type) { return boost::core::demangle(type.name()); }

}  // namespace

Module::Module() : Module("") {}
Module::Module(std::string name)
    : parameters_("Parameter"),
      buffers_("Buffer"),
      children_("Submodule"),
      name_(std::move(name)) {}
Module::Module(const Module&) = default;
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(const Module&) = default;
Module& Module::operator=(Module&&) noexcept = default;
Module::~Module() = default;

std::string Module::name() const {
  if (!name_.empty()) return name_;
  // Programs compare these names with libtorch's.
  const std::string name = name_of(typeid(*this));
  constexpr std::string_view kOwn = "limpid::";
  return name.starts_with(kOwn) ? "torch::" + name.substr(kOwn.size()) : name;
}

Tensor& Module::register_parameter(std::string name, Tensor tensor, bool requires_grad) {
  require_name("register_parameter", name);
  if (tensor.defined() && !parameters_.contains(name)) tensor.requires_grad_(requires_grad);
  return parameters_.insert(std::move(name), std::move(tensor));
}

Tensor& Module::register_buffer(std::string name, Tensor tensor) {
  require_name("register_buffer", name);
  return buffers_.insert(std::move(name), std::move(tensor));
}

void Module::add_child(std::string name, Pointer child) {
  require_name("register_module", name);
  expect("register_module", child && child.get() != this,
         "expected another module for '{}', got {}", name, child ? "this one" : "a null pointer");
  children_.insert(std::move(name), std::move(child));
}

void Module::replace_child(const std::string& name, Pointer child) {
  expect("replace_module", child && child.get() != this, "expected another module for '{}', got {}",
         name, child ? "this one" : "a null pointer");
  children_[name] = std::move(child);
}

void Module::unregister_module(const std::string& name) { children_.erase(name); }

std::vector<Tensor> Module::parameters(bool recurse) const {
  return named_parameters(recurse).values();
}
Tensors Module::named_parameters(bool recurse) const {
  return gather(*this, &Module::parameters_, recurse);
}
std::vector<Tensor> Module::buffers(bool recurse) const { return named_buffers(recurse).values(); }
Tensors Module::named_buffers(bool recurse) const {
  return gather(*this, &Module::buffers_, recurse);
}
std::vector<Module::Pointer> Module::children() const { return children_.values(); }
OrderedDict<std::string, Module::Pointer> Module::named_children() const { return children_; }
std::vector<Module::Pointer> Module::modules(bool include_self) const {
  return named_modules("", include_self).values();
}

OrderedDict<std::string, Module::Pointer> Module::named_modules(const std::string& name_prefix,
                                                                bool include_self) const {
  OrderedDict<std::string, Pointer> all("Submodule");
  const auto add = [&](const std::string& path, const Pointer& each) { all.insert(path, each); };
  include_self ? apply(add, name_prefix) : visit_beneath(*this, name_prefix, add);
  return all;
}

void Module::apply(const ModuleApplyFunction& function) {
  apply([&](const std::string&, Module& each) { function(each); });
}
void Module::apply(const ConstModuleApplyFunction& function) const {
  apply([&](const std::string&, const Module& each) { function(each); });
}
void Module::apply(const ModulePointerApplyFunction& function) const {
  apply([&](const std::string&, const Pointer& each) { function(each); });
}
void Module::apply(const NamedModuleApplyFunction& function, const std::string& name_prefix) {
  function(name_prefix, *this);
  visit_beneath(*this, name_prefix,
                [&](const std::string& path, const Pointer& each) { function(path, *each); });
}
void Module::apply(const ConstNamedModuleApplyFunction& function,
                   const std::string& name_prefix) const {
  const_cast<Module*>(this)->apply(NamedModuleApplyFunction(function), name_prefix);
}
void Module::apply(const NamedModulePointerApplyFunction& function,
                   const std::string& name_prefix) const {
  const Pointer self = std::const_pointer_cast<Module>(weak_from_this().lock());
  expect("modules", self != nullptr,
         "expected a module that a holder or a shared_ptr owns, got a plain {}; pass include_self "
         "= false, or apply a function of a Module&",
         name());
  function(name_prefix, self);
  visit_beneath(*this, name_prefix, function);
}

void Module::train(bool on) {
  for (const auto& child : children_) (*child)->train(on);
  training_ = on;
}
void Module::eval() { train(false); }
bool Module::is_training() const noexcept { return training_; }

void Module::zero_grad(bool set_to_none) {
  for (const auto& child : children_) (*child)->zero_grad(set_to_none);
  for (const Tensor& parameter : parameters(false)) {
    Tensor& grad = parameter.mutable_grad();
    if (set_to_none) {
      grad = Tensor();
    } else if (grad.defined()) {
      grad = grad.detach().zero_();
    }
  }
}

void Module::to(Device device, DType dtype, bool non_blocking) {
  for (const auto& child : children_) (*child)->to(device, dtype, non_blocking);
  convert(device, dtype);
}
void Module::to(DType dtype, bool non_blocking) {
  for (const auto& child : children_) (*child)->to(dtype, non_blocking);
  convert({}, dtype);
}
void Module::to(Device device, bool non_blocking) {
  for (const auto& child : children_) (*child)->to(device, non_blocking);
  convert(device, {});
}

void Module::convert(std::optional<Device> device, std::optional<DType> dtype) {
  const NoGradGuard no_grad;
  const auto converted = [&](const Tensor& tensor) {
    return tensor.to(device.value_or(tensor.device()), dtype.value_or(tensor.dtype()));
  };
  for (const auto& tensors : {parameters(false), buffers(false)}) {
    for (const Tensor& tensor : tensors) {
      const Tensor data = converted(tensor);
      if (data.is_same(tensor)) continue;
      with_op_name("to", [&] { tensor.set_data(data); });
      if (tensor.grad().defined()) tensor.mutable_grad() = converted(tensor.grad());
    }
  }
}

Module::Pointer Module::clone(const std::optional<Device>&) const {
  throw Error("clone", text("cannot clone {0}; derive it from nn::Cloneable<{0}>", name()));
}

void Module::assign(const Module&) {
  throw Error("clone", text("cannot clone {0}; derive it from nn::Cloneable<{0}>", name()));
}

Module::Pointer Module::deepen(Module* copy, void (*reset)(Module&),
                               const std::optional<Device>& device) const {
  Pointer result(copy);
  const NoGradGuard no_grad;
  copy->parameters_.clear();
  copy->buffers_.clear();
  copy->children_.clear();
  reset(*copy);
  expect("clone",
         copy->parameters_.size() == parameters_.size() &&
             copy->buffers_.size() == buffers_.size() && copy->children_.size() == children_.size(),
         "expected the reset() of {} to register all its parameters, buffers and modules", name());
  // The copy's members already refer to what `reset` made, so that is changed in place.
  for (const auto registry : {&Module::parameters_, &Module::buffers_}) {
    for (const auto& item : gather(*this, registry, false)) {
      const Tensor data = item->to(device.value_or(item->device()), false, true);
      (copy->*registry)[item.key()].set_data(data);
    }
  }
  for (const auto& child : children_) {
    Module &made = *copy->children_[child.key()], &original = **child;
    expect("clone", typeid(made) == typeid(original),
           "expected reset() to register a {} as '{}', got a {}", original.name(), child.key(),
           made.name());
    made.assign(*original.clone(device));
  }
  return result;
}

NamedTensors Module::state_dict() const {
  NamedTensors state;
  for (const Tensors& tensors : {named_parameters(), named_buffers()}) {
    for (const auto& item : tensors) state.emplace(item.key(), item->detach());
  }
  return state;
}

IncompatibleKeys Module::load_state_dict(const NamedTensors& state, bool strict) {
  const NamedTensors own = state_dict();
  IncompatibleKeys keys;
  for (const auto& [name, tensor] : own) {
    if (!state.contains(name)) keys.missing_keys.push_back(name);
  }
  std::vector<std::pair<Tensor, Tensor>> copies;
  const NoGradGuard no_grad;
  for (const auto& [name, source] : state) {
    if (!own.contains(name)) {
      keys.unexpected_keys.push_back(name);
      continue;
    }
    const Tensor& target = own.at(name);
    expect("load_state_dict", source.defined() && source.sizes() == target.sizes(),
           "expected sizes {} for '{}', got {}", target.sizes(), name,
           source.defined() ? to_string(source.sizes()) : "an undefined tensor");
    expect("load_state_dict", source.is_meta() == target.is_meta(),
           "cannot mix a Meta tensor with one that has elements, for '{}'", name);
    copies.emplace_back(target, source);
  }
  expect("load_state_dict", !strict || own.size() + state.size() == 2 * copies.size(),
         "missing keys [{}], unexpected keys [{}]; pass strict = false to load the rest",
         comma_list(keys.missing_keys), comma_list(keys.unexpected_keys));
  for (const auto& [target, source] : copies) target.copy_(source);
  return keys;
}

bool Module::is_serializable() const { return true; }

void Module::pretty_print(std::ostream& stream) const { stream << name(); }

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  print_tree(stream, module, "");
  return stream;
}

void name_state(const Module& module, NamedTensors& parameters, NamedTensors& buffers) {
  const auto add = [&](NamedTensors& names, const Tensors& tensors) {
    for (const auto& item : tensors) {
      const auto is_it = [&](const auto& named) { return named.second.is_same(*item); };
      if (std::ranges::any_of(parameters, is_it) || std::ranges::any_of(buffers, is_it)) continue;
      names.emplace(item.key(), *item);
    }
  };
  add(parameters, module.named_parameters());
  add(buffers, module.named_buffers());
}

void detail::print_layer(std::ostream& stream, std::string_view name,
                         std::initializer_list<Field> fields) {
  stream << "torch::nn::" << name;
  if (name == "SmoothL1Loss" || name == "HuberLoss") return;  // As in libtorch.
  stream << '(';
  const char* separator = "";
  for (const Field& field : fields) {
    if (!field.is_shown) continue;
    stream << std::exchange(separator, ", ") << field.label << (*field.label != '\0' ? "=" : "");
    field.value.print(stream);
  }
  stream << ')';
}

void detail::refuse_empty_holder() {
  throw Error("ModuleHolder", "expected a module, got an empty holder; assign one to it first");
}

void detail::refuse_type(const std::type_info& expected, const std::type_info& got) {
  throw Error("AnyModule", text("expected a {}, got a {}", name_of(expected), name_of(got)));
}

void detail::refuse_argument_count(const Module& module, std::size_t most, std::size_t got) {
  throw Error("AnyModule", text("expected {} arguments for {}, less any with defaults, got {}",
                                most, module.name(), got));
}

}  // namespace limpid::nn

void limpid::detail::refuse_length(std::size_t expected, std::size_t got) {
  throw Error("ExpandingArray",
              text("expected {} numbers or one for all, got a list of {}", expected, got));
}
