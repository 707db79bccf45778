#include <limpid/nn/containers.h>

#include "nn/parts.h"

#include <ostream>

namespace limpid::nn {

using detail::expect;

namespace {

// An empty container in the same mode. What it is then given keeps its own.
template <class Container>
std::shared_ptr<Container> empty_as(const Module& original) {
  auto container = std::make_shared<Container>();
  container->train(original.is_training());
  return container;
}

}  // namespace

void detail::require_index(std::size_t index, std::size_t size) {
  expect("at", index < size, "expected the index of one of {} modules, got {}", size, index);
}

const std::shared_ptr<Module>& AnyModule::ptr() const {
  expect("AnyModule", !is_empty(), "expected a module, got none; assign one first");
  return module_;
}

const std::type_info& AnyModule::type_info() const {
  const Module& module = *ptr();
  return typeid(module);
}

AnyModule AnyModule::clone(const std::optional<Device>& device) const {
  AnyModule copy = *this;
  if (!is_empty()) copy.module_ = module_->clone(device);
  return copy;
}

Sequential::Sequential(std::initializer_list<NamedAnyModule> modules)
    : ModuleHolder(std::make_shared<SequentialImpl>(modules)) {}

SequentialImpl::SequentialImpl(std::initializer_list<NamedAnyModule> modules) {
  for (const NamedAnyModule& named : modules) push_back(named.name(), named.module());
}

SequentialImpl::SequentialImpl(const OrderedDict<std::string, AnyModule>& modules) {
  for (const auto& item : modules) push_back(item.key(), item.value());
}

AnyValue SequentialImpl::forward_values(std::span<AnyValue> arguments) {
  expect("Sequential", !is_empty(), "expected at least 1 module, got none");
  AnyValue value = elements_[0].forward_values(arguments);
  for (std::size_t i = 1; i < size(); ++i) value = elements_[i].forward_values({&value, 1});
  return value;
}

void SequentialImpl::push_back(std::string name, AnyModule module) {
  add_child(std::move(name), module.ptr());
  elements_.push_back(std::move(module));
}

Module::Pointer SequentialImpl::clone(const std::optional<Device>& device) const {
  const auto copy = empty_as<SequentialImpl>(*this);
  for (std::size_t i = 0; i < size(); ++i) {
    copy->push_back(children_[i].key(), elements_[i].clone(device));
  }
  return copy;
}

void SequentialImpl::pretty_print(std::ostream& stream) const { stream << "torch::nn::Sequential"; }

void ModuleListImpl::place(std::size_t index, const Pointer& module) {
  expect("ModuleList", index <= size(), "expected an index of at most {}, got {}", size(), index);
  add_child(std::to_string(size()), module);
  elements_.insert(begin() + static_cast<std::ptrdiff_t>(index), module);
  for (std::size_t i = index; i < size(); ++i) replace_child(std::to_string(i), elements_[i]);
}

Module::Pointer ModuleListImpl::clone(const std::optional<Device>& device) const {
  const auto copy = empty_as<ModuleListImpl>(*this);
  for (const Pointer& module : elements_) copy->push_back(module->clone(device));
  return copy;
}

void ModuleListImpl::pretty_print(std::ostream& stream) const { stream << "torch::nn::ModuleList"; }

ModuleDictImpl::Pairs ModuleDictImpl::items() const { return children_.pairs(); }
std::vector<std::string> ModuleDictImpl::keys() const { return children_.keys(); }
std::vector<Module::Pointer> ModuleDictImpl::values() const { return children_.values(); }

void ModuleDictImpl::update(const Pairs& modules) {
  for (const auto& [key, module] : modules) {
    contains(key) ? replace_child(key, module) : add_child(key, module);
  }
}

Module::Pointer ModuleDictImpl::pop(const std::string& key) {
  Pointer module = children_[key];
  children_.erase(key);
  return module;
}

Module::Pointer ModuleDictImpl::clone(const std::optional<Device>& device) const {
  const auto copy = empty_as<ModuleDictImpl>(*this);
  for (const auto& child : children_) copy->add_child(child.key(), (*child)->clone(device));
  return copy;
}

void ModuleDictImpl::pretty_print(std::ostream& stream) const { stream << "torch::nn::ModuleDict"; }

template <class Self>
Module::Pointer detail::ParameterContainer<Self>::clone(const std::optional<Device>& device) const {
  const auto copy = empty_as<Self>(*this);
  for (const auto& item : *this) {
    const Tensor data = item->detach().to(device.value_or(item->device()), false, true);
    copy->register_parameter(item.key(), data, item->requires_grad());
  }
  return copy;
}

template <class Self>
void detail::ParameterContainer<Self>::pretty_print(std::ostream& stream) const {
  stream << "torch::nn::Parameter" << (std::is_same_v<Self, ParameterListImpl> ? "List" : "Dict")
         << "(\n";
  for (const auto& item : *this) {
    stream << '(' << item.key() << "): Parameter containing: [" << item->dtype() << " of size "
           << item->sizes() << "]\n";
  }
  stream << ')';
}

template class detail::ParameterContainer<ParameterListImpl>;
template class detail::ParameterContainer<ParameterDictImpl>;

void ParameterListImpl::append(const Tensor& parameter) {
  register_parameter(std::to_string(size()), parameter, parameter.requires_grad());
}

std::vector<std::string> ParameterDictImpl::keys() const { return parameters_.keys(); }
std::vector<Tensor> ParameterDictImpl::values() const { return parameters_.values(); }

Tensor& ParameterDictImpl::insert(const std::string& key, const Tensor& parameter) {
  return register_parameter(key, parameter, parameter.requires_grad());
}

Tensor ParameterDictImpl::pop(const std::string& key) {
  Tensor parameter = get(key);
  parameters_.erase(key);
  return parameter;
}

void FunctionalImpl::pretty_print(std::ostream& stream) const {
  stream << "torch::nn::Functional()";
}

}  // namespace limpid::nn
