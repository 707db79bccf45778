// A module owns parameters, buffers and other modules, each under a name; see docs/nn.md.
//
//   struct NetImpl : nn::Module {
//     Tensor forward(const Tensor& x) { return fc(x).relu(); }
//     nn::Linear fc = register_module("fc", nn::Linear(4, 2));
//   };
//   LIMPID_MODULE(Net);
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/core/tensor.h>
#include <limpid/nn/ordered_dict.h>

#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace limpid {

namespace serialize {
class InputArchive;
class OutputArchive;
}  // namespace serialize

namespace nn {

template <class Contained>
class ModuleHolder;

namespace detail {

template <class T>
concept Holder = requires {
  typename std::remove_cvref_t<T>::ContainedType;
};

[[noreturn]] void refuse_empty_holder();

}  // namespace detail

/// The names that `load_state_dict` could not match.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys, unexpected_keys;
};

class Module : public std::enable_shared_from_this<Module> {
 public:
  using Pointer = std::shared_ptr<Module>;
  using ModuleApplyFunction = std::function<void(Module&)>;
  using ConstModuleApplyFunction = std::function<void(const Module&)>;
  using NamedModuleApplyFunction = std::function<void(const std::string&, Module&)>;
  using ConstNamedModuleApplyFunction = std::function<void(const std::string&, const Module&)>;
  using ModulePointerApplyFunction = std::function<void(const Pointer&)>;
  using NamedModulePointerApplyFunction = std::function<void(const std::string&, const Pointer&)>;

  Module();
  explicit Module(std::string name);
  Module(const Module&);
  Module(Module&&) noexcept;
  Module& operator=(const Module&);
  Module& operator=(Module&&) noexcept;
  virtual ~Module();

  /// The name given to the constructor, or else that of the class.
  std::string name() const;

  // Registering. A name may be neither empty, nor taken, nor have a dot.
  Tensor& register_parameter(std::string name, Tensor tensor, bool requires_grad = true);
  Tensor& register_buffer(std::string name, Tensor tensor);
  template <class M>
  std::shared_ptr<M> register_module(const std::string& name, std::shared_ptr<M> module) {
    add_child(name, module);
    return module;
  }
  template <class M>
  std::shared_ptr<M> register_module(const std::string& name, const ModuleHolder<M>& module) {
    return register_module(name, module.ptr());
  }
  template <class M>
  std::shared_ptr<M> replace_module(const std::string& name, std::shared_ptr<M> module) {
    replace_child(name, module);
    return module;
  }
  template <class M>
  std::shared_ptr<M> replace_module(const std::string& name, const ModuleHolder<M>& module) {
    return replace_module(name, module.ptr());
  }
  void unregister_module(const std::string& name);

  // Listing: a module's own come first, then each child's, in the order of registration. Undefined
  // tensors are left out.
  std::vector<Tensor> parameters(bool recurse = true) const;
  OrderedDict<std::string, Tensor> named_parameters(bool recurse = true) const;
  std::vector<Tensor> buffers(bool recurse = true) const;
  OrderedDict<std::string, Tensor> named_buffers(bool recurse = true) const;
  std::vector<Pointer> children() const;
  OrderedDict<std::string, Pointer> named_children() const;
  /// `include_self` needs a module that a holder or a `shared_ptr` owns.
  std::vector<Pointer> modules(bool include_self = true) const;
  OrderedDict<std::string, Pointer> named_modules(const std::string& name_prefix = {},
                                                  bool include_self = true) const;

  /// Calls `function` on this module, and then on each module beneath it.
  void apply(const ModuleApplyFunction& function);
  void apply(const ConstModuleApplyFunction& function) const;
  void apply(const ModulePointerApplyFunction& function) const;
  void apply(const NamedModuleApplyFunction& function, const std::string& name_prefix = {});
  void apply(const ConstNamedModuleApplyFunction& function,
             const std::string& name_prefix = {}) const;
  void apply(const NamedModulePointerApplyFunction& function,
             const std::string& name_prefix = {}) const;

  /// Null if this module is of another type. `M` is a module or its holder.
  template <class M>
  auto* as() {
    if constexpr (detail::Holder<M>) {
      return dynamic_cast<typename M::ContainedType*>(this);
    } else {
      return dynamic_cast<M*>(this);
    }
  }
  template <class M>
  const auto* as() const {
    return const_cast<Module*>(this)->as<M>();
  }

  virtual void train(bool on = true);
  void eval();
  virtual bool is_training() const noexcept;
  virtual void zero_grad(bool set_to_none = true);

  /// Converts each parameter and buffer in place, so that members and optimisers follow.
  virtual void to(Device device, DType dtype, bool non_blocking = false);
  virtual void to(DType dtype, bool non_blocking = false);
  virtual void to(Device device, bool non_blocking = false);

  /// A deep copy. Throws unless the class derives from `Cloneable`.
  virtual Pointer clone(const std::optional<Device>& device = std::nullopt) const;

  /// The parameters and buffers by name, detached. They share the module's memory.
  NamedTensors state_dict() const;
  /// Copies into the parameters and buffers. Throws, and changes nothing, if sizes differ, or if
  /// `strict` and a name is missing or unexpected.
  IncompatibleKeys load_state_dict(const NamedTensors& state, bool strict = true);

  virtual void save(serialize::OutputArchive& archive) const;
  virtual void load(serialize::InputArchive& archive);
  virtual bool is_serializable() const;

  /// Prints this module without its children.
  virtual void pretty_print(std::ostream& stream) const;

 protected:
  void add_child(std::string name, Pointer child);
  void replace_child(const std::string& name, Pointer child);

  OrderedDict<std::string, Tensor> parameters_, buffers_;
  OrderedDict<std::string, Pointer> children_;

 private:
  template <class Derived>
  friend class Cloneable;

  /// Takes ownership of a member-wise copy of this module, and gives it state of its own.
  Pointer deepen(Module* copy, void (*reset)(Module&), const std::optional<Device>& device) const;
  void convert(std::optional<Device> device, std::optional<DType> dtype);
  /// Assigns a module of the same class.
  virtual void assign(const Module& other);

  std::string name_;
  bool training_ = true;
};

/// Prints the module and those beneath it.
std::ostream& operator<<(std::ostream& stream, const Module& module);

/// A module that `clone` can copy. `reset` must register all its parameters, buffers and children.
template <class Derived>
class Cloneable : public Module {
 public:
  using Module::Module;

  virtual void reset() = 0;

  Pointer clone(const std::optional<Device>& device = std::nullopt) const override {
    const auto reset_copy = [](Module& copy) { static_cast<Cloneable&>(copy).reset(); };
    return deepen(new Derived(static_cast<const Derived&>(*this)), reset_copy, device);
  }

 private:
  void assign(const Module& other) final {
    static_cast<Derived&>(*this) = static_cast<const Derived&>(other);
  }
};

/// A shared pointer whose constructors make the module, and which is called as a function.
template <class Contained>
class ModuleHolder {
 public:
  using ContainedType = Contained;

  /// For a module that needs arguments, declare an empty holder: `Linear fc = nullptr;`.
  ModuleHolder() : impl_(new Contained()) {}
  ModuleHolder(std::nullptr_t) {}
  ModuleHolder(std::shared_ptr<Contained> module) : impl_(std::move(module)) {}
  template <class First, class... Rest,
            class = std::enable_if_t<sizeof...(Rest) != 0 ||
                                     !(std::is_base_of_v<ModuleHolder, std::decay_t<First>> ||
                                       std::is_convertible_v<First, std::shared_ptr<Contained>>)>>
  explicit ModuleHolder(First&& first, Rest&&... rest)
      : impl_(new Contained(std::forward<First>(first), std::forward<Rest>(rest)...)) {}

  bool is_empty() const { return impl_ == nullptr; }
  explicit operator bool() const { return !is_empty(); }

  // These throw if the holder is empty. As for a Tensor, `const` applies to the handle.
  std::shared_ptr<Contained> ptr() const { return {impl_, get()}; }
  Contained* get() const {
    if (is_empty()) detail::refuse_empty_holder();
    return static_cast<Contained*>(impl_.get());
  }
  Contained* operator->() const { return get(); }
  Contained& operator*() const { return *get(); }
  template <class... Args, class M = Contained>
  auto operator()(Args&&... args) const
      -> decltype(std::declval<M&>().forward(std::forward<Args>(args)...)) {
    return get()->forward(std::forward<Args>(args)...);
  }
  template <class Index>
  auto operator[](Index&& index) const {
    return (*get())[std::forward<Index>(index)];
  }

 private:
  // Untyped, since a `shared_ptr` for each of the layers would be slow to compile.
  std::shared_ptr<void> impl_;
};

template <class M>
std::ostream& operator<<(std::ostream& stream, const ModuleHolder<M>& module) {
  return stream << *module;
}

/// Adds the module's names for the tensors that have none yet. `export_program` finds it by
/// argument-dependent lookup.
void name_state(const Module& module, NamedTensors& parameters, NamedTensors& buffers);
template <class M>
void name_state(const ModuleHolder<M>& module, NamedTensors& parameters, NamedTensors& buffers) {
  name_state(*module, parameters, buffers);
}

}  // namespace nn
}  // namespace limpid

/// Defines `Name` as the holder of `Type`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_MODULE_IMPL(Name, Type)                    \
  class Name : public ::limpid::nn::ModuleHolder<Type> {  \
   public:                                                \
    using ::limpid::nn::ModuleHolder<Type>::ModuleHolder; \
    using Impl [[maybe_unused]] = Type;                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// Defines `Net` as the holder of `NetImpl`.
#define LIMPID_MODULE(Name) LIMPID_MODULE_IMPL(Name, Name##Impl)
