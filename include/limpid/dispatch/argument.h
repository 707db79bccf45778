// A value of any type that a schema can name, for calling an operator by name and for printing,
// comparing and saving its attributes.
#pragma once

#include <limpid/core/tensor.h>

#include <memory>
#include <string>
#include <variant>

namespace limpid {

class Graph;

/// A schema's `graph`: the body of a control-flow operator.
using Subgraph = std::shared_ptr<const Graph>;

namespace detail {
template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;
}  // namespace detail

class Argument {
 public:
  using Value = std::variant<std::monostate, Tensor, std::vector<Tensor>, Scalar, Dims, DType,
                             std::string, Subgraph, std::vector<double>>;

  /// None.
  Argument();
  Argument(std::nullopt_t) : Argument() {}
  /// An undefined tensor is None.
  Argument(const Tensor& tensor);
  Argument(const std::vector<Tensor>& tensors);
  Argument(const Scalar& scalar);
  Argument(const Dims& dims);
  Argument(const std::vector<double>& numbers);
  Argument(DType dtype);
  Argument(std::string_view text);
  Argument(const char* text) : Argument(std::string_view(text)) {}
  Argument(const std::string& text) : Argument(std::string_view(text)) {}
  Argument(const Subgraph& graph);
  template <detail::Number T>
  Argument(T number) : Argument(Scalar(number)) {}
  template <class T>
  Argument(const std::optional<T>& maybe) : Argument(maybe ? Argument(*maybe) : Argument()) {}

  // Out of line, so that each operator's declaration does not instantiate the variant's code.
  Argument(const Argument& other);
  Argument(Argument&& other) noexcept;
  Argument& operator=(Argument other) noexcept;
  ~Argument();

  const Value& value() const { return value_; }
  bool is_none() const { return value_.index() == 0; }

  /// Throws if the value has another type. An integer also converts to a float or a one-item list.
  template <class T>
  T to() const {
    if constexpr (detail::is_optional<T>) {
      return is_none() ? T() : T(to<typename T::value_type>());
    } else {
      T result{};
      read(result);
      return result;
    }
  }

  /// Formatted as in Python; a tensor shows its dtype and sizes.
  std::string str() const;
  /// Tensors and graphs are equal only to themselves.
  bool operator==(const Argument& other) const;

 private:
  void read(Tensor& result) const;
  void read(std::vector<Tensor>& result) const;
  void read(Scalar& result) const;
  void read(bool& result) const;
  void read(int64_t& result) const;
  void read(double& result) const;
  void read(Dims& result) const;
  void read(std::vector<double>& result) const;
  void read(DType& result) const;
  void read(std::string& result) const;
  void read(std::string_view& result) const;
  void read(TensorOptions& result) const;
  void read(Subgraph& result) const;

  template <class T>
  const T& held(const char* expected) const;

  Value value_;
};

using Arguments = std::vector<Argument>;

}  // namespace limpid
