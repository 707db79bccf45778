// Modules that hold other modules, parameters or a function. Wherever one takes a module, that may
// be a holder, a `shared_ptr`, or a module by value, which is copied.
#pragma once

#include <limpid/nn/any_module.h>

namespace limpid::nn {

namespace detail {

void require_index(std::size_t index, std::size_t size);

/// Children by position. `Element` is how the container sees each.
template <class Self, class Element>
class ModuleSequence : public Cloneable<Self> {
 public:
  using Iterator = typename std::vector<Element>::iterator;
  using ConstIterator = typename std::vector<Element>::const_iterator;

  std::size_t size() const { return elements_.size(); }
  bool is_empty() const { return elements_.empty(); }
  Iterator begin() { return elements_.begin(); }
  ConstIterator begin() const { return elements_.begin(); }
  Iterator end() { return elements_.end(); }
  ConstIterator end() const { return elements_.end(); }

  // These throw if there is no such module, or if it is no `M`.
  std::shared_ptr<Module> ptr(std::size_t index) const {
    require_index(index, size());
    if constexpr (std::is_same_v<Element, AnyModule>) {
      return elements_[index].ptr();
    } else {
      return elements_[index];
    }
  }
  std::shared_ptr<Module> operator[](std::size_t index) const { return ptr(index); }
  template <class M>
  M& at(std::size_t index) const {
    return cast<M>(*ptr(index));
  }
  template <class M>
  std::shared_ptr<M> ptr(std::size_t index) const {
    return {ptr(index), &at<M>(index)};
  }

  template <class Modules>
  void extend(const Modules& modules) {
    // By value, since `modules` may be this container.
    for (const auto& module : std::vector(modules.begin(), modules.end())) {
      static_cast<Self*>(this)->push_back(module);
    }
  }
  void reset() override {}

 protected:
  std::vector<Element> elements_;
};

template <class M>
concept Callable = ModuleLike<M> || std::is_same_v<std::remove_cvref_t<M>, AnyModule>;

}  // namespace detail

/// Passes its arguments to the first module, and each result to the next.
class SequentialImpl : public detail::ModuleSequence<SequentialImpl, AnyModule> {
 public:
  SequentialImpl() = default;
  template <detail::Callable... Modules,
            class = std::enable_if_t<
                sizeof...(Modules) != 1 ||
                !(std::is_base_of_v<SequentialImpl, std::remove_cvref_t<Modules>> && ...)>>
  explicit SequentialImpl(Modules&&... modules) {
    (push_back(std::forward<Modules>(modules)), ...);
  }
  explicit SequentialImpl(std::initializer_list<NamedAnyModule> modules);
  explicit SequentialImpl(const OrderedDict<std::string, AnyModule>& modules);

  template <class Result = Tensor, class... Args>
  requires(sizeof...(Args) > 0) Result forward(Args&&... arguments) {
    std::array<AnyValue, sizeof...(Args)> values{AnyValue(std::forward<Args>(arguments))...};
    return forward_values(values).template get<Result>();
  }
  AnyValue forward_values(std::span<AnyValue> arguments);

  template <detail::Callable M>
  void push_back(M&& module) {
    push_back(std::to_string(size()), std::forward<M>(module));
  }
  template <detail::ModuleLike M>
  void push_back(std::string name, M&& module) {
    push_back(std::move(name), AnyModule(std::forward<M>(module)));
  }
  void push_back(std::string name, AnyModule module);

  Pointer clone(const std::optional<Device>& device = std::nullopt) const override;
  void pretty_print(std::ostream& stream) const override;
};

struct Sequential : ModuleHolder<SequentialImpl> {
  using ModuleHolder::ModuleHolder;
  Sequential() = default;
  Sequential(std::initializer_list<NamedAnyModule> modules);
};

class ModuleListImpl : public detail::ModuleSequence<ModuleListImpl, std::shared_ptr<Module>> {
 public:
  ModuleListImpl() = default;
  template <detail::ModuleLike... Modules,
            class = std::enable_if_t<
                sizeof...(Modules) != 1 ||
                !(std::is_base_of_v<ModuleListImpl, std::remove_cvref_t<Modules>> && ...)>>
  explicit ModuleListImpl(Modules&&... modules) {
    (push_back(std::forward<Modules>(modules)), ...);
  }

  template <detail::ModuleLike M>
  void push_back(M&& module) {
    insert(size(), std::forward<M>(module));
  }
  template <detail::ModuleLike M>
  void insert(std::size_t index, M&& module) {
    place(index, detail::shared(std::forward<M>(module)));
  }

  Pointer clone(const std::optional<Device>& device = std::nullopt) const override;
  void pretty_print(std::ostream& stream) const override;

 private:
  void place(std::size_t index, const Pointer& module);
};
LIMPID_MODULE(ModuleList);

class ModuleDictImpl : public Cloneable<ModuleDictImpl> {
 public:
  using Pairs = std::vector<std::pair<std::string, Pointer>>;

  ModuleDictImpl() = default;
  explicit ModuleDictImpl(const Pairs& modules) { update(modules); }
  explicit ModuleDictImpl(const OrderedDict<std::string, Pointer>& modules) { update(modules); }

  std::size_t size() const { return children_.size(); }
  bool empty() const { return children_.is_empty(); }
  bool contains(const std::string& key) const { return children_.contains(key); }
  auto begin() const { return children_.begin(); }
  auto end() const { return children_.end(); }
  Pairs items() const;
  std::vector<std::string> keys() const;
  std::vector<Pointer> values() const;
  Pointer operator[](const std::string& key) const { return children_[key]; }
  template <class M>
  M& at(const std::string& key) const {
    return detail::cast<M>(*children_[key]);
  }

  /// Adds the modules, each in place of any that has its key.
  void update(const Pairs& modules);
  template <class Items>
  void update(const Items& modules) {
    for (const auto& item : modules) update(Pairs{{item.key(), item.value()}});
  }
  Pointer pop(const std::string& key);
  void clear() { children_.clear(); }

  void reset() override {}
  Pointer clone(const std::optional<Device>& device = std::nullopt) const override;
  void pretty_print(std::ostream& stream) const override;
};
LIMPID_MODULE(ModuleDict);

namespace detail {

/// Parameters that keep their own `requires_grad`. Iteration gives their keys and values.
template <class Self>
class ParameterContainer : public Cloneable<Self> {
 public:
  std::size_t size() const { return this->parameters_.size(); }
  auto begin() { return this->parameters_.begin(); }
  auto begin() const { return this->parameters_.begin(); }
  auto end() { return this->parameters_.end(); }
  auto end() const { return this->parameters_.end(); }

  void reset() override {}
  Module::Pointer clone(const std::optional<Device>& device = std::nullopt) const override;
  void pretty_print(std::ostream& stream) const override;
};

}  // namespace detail

class ParameterListImpl : public detail::ParameterContainer<ParameterListImpl> {
 public:
  template <std::convertible_to<Tensor>... Tensors>
  explicit ParameterListImpl(const Tensors&... parameters) {
    (append(parameters), ...);
  }

  bool is_empty() const { return size() == 0; }
  Tensor& at(std::size_t index) { return *parameters_[index]; }
  const Tensor& at(std::size_t index) const { return *parameters_[index]; }
  Tensor& operator[](std::size_t index) { return at(index); }
  const Tensor& operator[](std::size_t index) const { return at(index); }

  void append(const Tensor& parameter);
  void append(const OrderedDict<std::string, Tensor>::Item& item) { append(*item); }
  template <class Parameters>
  void extend(const Parameters& parameters) {
    for (const auto& each : std::vector(parameters.begin(), parameters.end())) append(each);
  }
};
LIMPID_MODULE(ParameterList);

class ParameterDictImpl : public detail::ParameterContainer<ParameterDictImpl> {
 public:
  ParameterDictImpl() = default;
  explicit ParameterDictImpl(const OrderedDict<std::string, Tensor>& given) { update(given); }

  bool empty() const { return size() == 0; }
  bool contains(const std::string& key) const { return parameters_.contains(key); }
  std::vector<std::string> keys() const;
  std::vector<Tensor> values() const;
  Tensor& get(const std::string& key) { return parameters_[key]; }
  const Tensor& get(const std::string& key) const { return parameters_[key]; }
  Tensor& operator[](const std::string& key) { return get(key); }
  const Tensor& operator[](const std::string& key) const { return get(key); }

  Tensor& insert(const std::string& key, const Tensor& parameter);
  /// Adds the parameters, each in place of any that has its key.
  template <class Items>
  void update(const Items& parameters) {
    for (const auto& item : parameters) {
      (contains(item.key()) ? get(item.key()) : insert(item.key(), *item)) = *item;
    }
  }
  Tensor pop(const std::string& key);
  void clear() { parameters_.clear(); }
};
LIMPID_MODULE(ParameterDict);

/// A function as a layer. Further arguments follow the input: `Functional(leaky_relu, 0.2)`.
class FunctionalImpl : public Cloneable<FunctionalImpl> {
 public:
  using Function = std::function<Tensor(Tensor)>;

  explicit FunctionalImpl(Function function) : function_(std::move(function)) {}
  template <class F, class First, class... Rest>
  FunctionalImpl(F function, First first, Rest... rest)
      : function_([=](const Tensor& x) { return std::invoke(function, x, first, rest...); }) {}

  Tensor forward(const Tensor& x) { return function_(x); }
  Tensor operator()(const Tensor& x) { return function_(x); }
  void reset() override {}
  bool is_serializable() const override { return false; }
  void pretty_print(std::ostream& stream) const override;

 private:
  Function function_;
};
LIMPID_MODULE(Functional);

}  // namespace limpid::nn
