// A module of any type, whose `forward` has its arguments checked when it is called.
#pragma once

#include <limpid/nn/module.h>

#include <any>
#include <array>
#include <span>
#include <tuple>
#include <typeinfo>

namespace limpid::nn {

namespace detail {

[[noreturn]] void refuse_type(const std::type_info& expected, const std::type_info& got);
[[noreturn]] void refuse_argument_count(const Module& module, std::size_t most, std::size_t got);

/// The pointer that a holder or a `shared_ptr` has, or else one to a copy of the module.
template <class M>
auto shared(M&& module) {
  using Plain = std::remove_cvref_t<M>;
  if constexpr (Holder<M>) {
    return module.ptr();
  } else if constexpr (std::is_base_of_v<Module, Plain>) {
    return std::make_shared<Plain>(std::forward<M>(module));
  } else {
    return Plain(module);
  }
}

template <class M>
concept ModuleLike = Holder<M> || std::is_base_of_v<Module, std::remove_cvref_t<M>> ||
    std::is_convertible_v<M, std::shared_ptr<Module>>;

/// Throws unless the module is an `M`.
template <class M>
M& cast(Module& module) {
  M* as_wanted = module.as<M>();
  if (as_wanted == nullptr) refuse_type(typeid(M), typeid(module));
  return *as_wanted;
}

}  // namespace detail

/// An argument or a result of an AnyModule.
class AnyValue {
 public:
  template <class T, class = std::enable_if_t<!std::is_same_v<T, AnyValue>>>
  explicit AnyValue(T value) : value_(std::move(value)) {}

  /// Null unless the value has exactly this type.
  template <class T>
  T* try_get() {
    return std::any_cast<T>(&value_);
  }
  template <class T>
  T get() {
    if (try_get<T>() == nullptr) detail::refuse_type(typeid(T), type_info());
    return *try_get<T>();
  }
  const std::type_info& type_info() const { return value_.type(); }

 private:
  std::any value_;
};

namespace detail {

template <class Result, class M, class... Parameters>
std::tuple<std::decay_t<Parameters>...> parameters_of(Result (M::*)(Parameters...));
template <class Result, class M, class... Parameters>
std::tuple<std::decay_t<Parameters>...> parameters_of(Result (M::*)(Parameters...) const);

// Unpacks one argument at a time. It may stop early, and then `forward`'s own defaults apply.
template <class M, class... Taken>
AnyValue unpack_and_call(M& module, std::span<AnyValue> arguments, Taken... taken) {
  using Parameters = decltype(parameters_of(&M::forward));
  constexpr std::size_t kTaken = sizeof...(Taken), kMost = std::tuple_size_v<Parameters>;
  if constexpr (requires { module.forward(std::move(taken)...); }) {
    if (arguments.size() == kTaken) return AnyValue(module.forward(std::move(taken)...));
  }
  if constexpr (kTaken < kMost) {
    if (arguments.size() > kTaken) {
      return unpack_and_call(module, arguments, std::move(taken)...,
                             arguments[kTaken].get<std::tuple_element_t<kTaken, Parameters>>());
    }
  }
  refuse_argument_count(module, kMost, arguments.size());
}

template <class M>
AnyValue call_forward(Module& module, std::span<AnyValue> arguments) {
  if constexpr (requires { parameters_of(&M::forward); }) {
    return unpack_and_call(cast<M>(module), arguments);
  } else {
    static_assert(
        requires(M & sequential) { sequential.forward_values(arguments); },
        "expected a module with one `forward`, which is no template");
    return cast<M>(module).forward_values(arguments);
  }
}

}  // namespace detail

/// Copies share the module.
class AnyModule {
 public:
  AnyModule() = default;
  template <detail::ModuleLike M>
  explicit AnyModule(M&& module) {  // NOLINT(bugprone-forwarding-reference-overload)
    *this = detail::shared(std::forward<M>(module));
  }
  template <class M>
  AnyModule& operator=(std::shared_ptr<M> module) {
    module_ = std::move(module);
    call_ = detail::call_forward<M>;
    return *this;
  }

  AnyValue forward_values(std::span<AnyValue> arguments) const { return call_(*ptr(), arguments); }
  template <class... Args>
  AnyValue any_forward(Args&&... arguments) const {
    std::array<AnyValue, sizeof...(Args)> values{AnyValue(std::forward<Args>(arguments))...};
    return forward_values(values);
  }
  template <class Result = Tensor, class... Args>
  Result forward(Args&&... arguments) const {
    return any_forward(std::forward<Args>(arguments)...).template get<Result>();
  }

  bool is_empty() const { return module_ == nullptr; }
  AnyModule clone(const std::optional<Device>& device = std::nullopt) const;
  const std::type_info& type_info() const;

  // These throw if it is empty, or has another type.
  const std::shared_ptr<Module>& ptr() const;
  template <class M>
  std::shared_ptr<M> ptr() const {
    return {ptr(), &detail::cast<M>(*ptr())};
  }
  /// A reference for a module's type, and a new holder for a holder's.
  template <class M>
  decltype(auto) get() const {
    if constexpr (detail::Holder<M>) {
      return M(ptr<typename M::ContainedType>());
    } else {
      return detail::cast<M>(*ptr());
    }
  }

 private:
  std::shared_ptr<Module> module_;
  AnyValue (*call_)(Module&, std::span<AnyValue>) = nullptr;
};

class NamedAnyModule {
 public:
  template <class M>
  NamedAnyModule(std::string name, M&& module)
      : name_(std::move(name)), module_(std::forward<M>(module)) {}

  const std::string& name() const { return name_; }
  const AnyModule& module() const { return module_; }

 private:
  std::string name_;
  AnyModule module_;
};

}  // namespace limpid::nn
