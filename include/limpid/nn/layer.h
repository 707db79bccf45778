// What the built-in layers share. A layer without state is one row of a table: its name, its
// options, what it computes, and the fields that it prints.
#pragma once

#include <limpid/nn/module.h>
#include <limpid/nn/options.h>

namespace limpid::nn::detail {

using TensorPair = std::tuple<Tensor, Tensor>;

/// A value in the printed form of a layer. It is printed with the stream's own number format.
class Shown {
 public:
  template <class T>
  Shown(const T& value)
      : value_(&value), print_([](std::ostream& stream, const void* it) {
          put(stream, *static_cast<const T*>(it));
        }) {}

  void print(std::ostream& stream) const { print_(stream, value_); }

 private:
  template <class T>
  static void put(std::ostream& stream, const T& value) {
    stream << value;
  }
  // As in libtorch, the stream goes on printing bools as words.
  static void put(std::ostream& stream, bool value) { stream << std::boolalpha << value; }
  static void put(std::ostream& stream, const Tensor& value) {
    value.defined() ? stream << value : stream << "[ Tensor (undefined) ]";
  }
  static void put(std::ostream& stream, enumtype::kValid) { stream << "'valid'"; }
  static void put(std::ostream& stream, enumtype::kSame) { stream << "'same'"; }
  template <class T>
  static void put(std::ostream& stream, const std::optional<T>& value) {
    value ? put(stream, *value) : put(stream, "None");
  }
  template <class T>
  static void put(std::ostream& stream, const std::vector<T>& list) {
    stream << '[';
    for (const T& item : list) stream << (&item == list.data() ? "" : ", ") << item;
    stream << ']';
  }
  template <std::size_t D, class... Tags>
  static void put(std::ostream& stream, const std::variant<ExpandingArray<D>, Tags...>& padding) {
    std::visit([&](const auto& held) { put(stream, held); }, padding);
  }
  template <class... Tags>
  static void put(std::ostream& stream, const std::variant<Tags...>& tag) {
    stream << enumtype::get_enum_name(tag);
  }

  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

/// `label=value`, or the value alone if the label is empty. It refers to the value.
struct Field {
  const char* label;
  Shown value;
  bool is_shown = true;
};

/// Prints `torch::nn::Name(field, field)`.
void print_layer(std::ostream& stream, std::string_view name, std::initializer_list<Field> fields);

struct NoOptions {};

/// Takes its options, or the arguments of their constructor.
template <class Self, class Options>
class Layer : public Cloneable<Self> {
 public:
  explicit Layer(const Options& given) : options(given) {}
  template <class... Args,
            class = std::enable_if_t<std::is_constructible_v<Options, const Args&...>>>
  explicit Layer(const Args&... args) : options(args...) {}

  void reset() override {}

  Options options;
};

/// What to register for a tensor that came in the options. A clone, whose `member` is already
/// defined, needs a handle of its own.
inline Tensor own_handle(const Tensor& member, const Tensor& given) {
  return member.defined() && given.defined() ? given.detach() : given;
}

}  // namespace limpid::nn::detail

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Defines `Name##Impl` and its holder. The last arguments are the fields that it prints.
#define LIMPID_LAYER_WITH(Name, Base, Options, methods, ...) \
  struct Name##Impl : detail::Base<Name##Impl, Options> {    \
    using Base::Base;                                        \
    void pretty_print(std::ostream& stream) const override { \
      detail::print_layer(stream, #Name, {__VA_ARGS__});     \
    }                                                        \
    methods                                                  \
  };                                                         \
  LIMPID_MODULE(Name)

/// A layer whose `forward` returns `result`, an expression in `x` and `options`.
#define LIMPID_LAYER(Name, Options, result, ...) \
  LIMPID_LAYER_WITH(                             \
      Name, Layer, Options, Tensor forward(const Tensor& x) { return result; }, __VA_ARGS__)

/// Names one case of a template for a family, whose first parameter is the class itself.
#define LIMPID_LAYER_OF(Name, Family, ...)                      \
  struct Name##Impl : detail::Family<Name##Impl, __VA_ARGS__> { \
    using Family::Family;                                       \
  };                                                            \
  LIMPID_MODULE(Name)
// NOLINTEND(bugprone-macro-parentheses)
