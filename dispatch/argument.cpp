#include <limpid/dispatch/argument.h>

#include "core/check.h"
#include "core/comma_list.h"

#include <algorithm>

namespace limpid {
namespace {

std::string spell(std::monostate) { return "None"; }
std::string spell(const Tensor& tensor) {
  return tensor.defined() ? to_string(tensor.spec()) : "None";
}
std::string spell(const std::vector<Tensor>& tensors) {
  return "[" + comma_list(tensors, [](const Tensor& tensor) { return spell(tensor); }) + "]";
}
std::string spell(const std::vector<double>& numbers) {
  return "[" + comma_list(numbers, [](Scalar number) { return to_string(number); }) + "]";
}
std::string spell(const std::string& word) { return "'" + word + "'"; }
std::string spell(const Subgraph&) { return "graph"; }
template <class T>
std::string spell(const T& value) {
  return std::string(to_string(value));
}

bool same(const Tensor& a, const Tensor& b) { return a.is_same(b); }
bool same(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, &Tensor::is_same);
}
template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}

}  // namespace

Argument::Argument() = default;
Argument::Argument(const Tensor& tensor) : value_(tensor.defined() ? Value(tensor) : Value()) {}
Argument::Argument(const std::vector<Tensor>& tensors) : value_(tensors) {}
Argument::Argument(const Scalar& scalar) : value_(scalar) {}
Argument::Argument(const Dims& dims) : value_(dims) {}
Argument::Argument(const std::vector<double>& numbers) : value_(numbers) {}
Argument::Argument(DType dtype) : value_(dtype) {}
Argument::Argument(std::string_view text) : value_(std::string(text)) {}
Argument::Argument(const Subgraph& graph) : value_(graph) {}
Argument::Argument(const Argument& other) = default;
Argument::Argument(Argument&& other) noexcept = default;
Argument::~Argument() = default;

Argument& Argument::operator=(Argument other) noexcept {
  value_.swap(other.value_);
  return *this;
}

std::string Argument::str() const {
  return std::visit([](const auto& value) { return spell(value); }, value_);
}

bool Argument::operator==(const Argument& other) const {
  const auto equals_other = [&]<class T>(const T& value) {
    return same(value, std::get<T>(other.value_));
  };
  return value_.index() == other.value_.index() && std::visit(equals_other, value_);
}

template <class T>
const T& Argument::held(const char* expected) const {
  const T* value = std::get_if<T>(&value_);
  if (value == nullptr) fail("expected {}, got {}", expected, str());
  return *value;
}

void Argument::read(Tensor& result) const {
  if (!is_none()) result = held<Tensor>("a tensor");
}

void Argument::read(std::vector<Tensor>& result) const {
  // An empty list has no element type, so empty Dims are accepted too.
  if (*this != Dims()) result = held<std::vector<Tensor>>("a list of tensors");
}

void Argument::read(bool& result) const {
  const auto& number = held<Scalar>("a bool");
  require(!number.is_floating(), "expected a bool, got {}", number);
  result = number.to<bool>();
}

void Argument::read(int64_t& result) const {
  const auto& number = held<Scalar>("an integer");
  require(!number.is_floating(), "expected an integer, got {}", number);
  result = number.to<int64_t>();
}

void Argument::read(Dims& result) const {
  if (std::holds_alternative<Scalar>(value_)) {
    result = to<int64_t>();
  } else {
    result = held<Dims>("a list of integers");
  }
}

void Argument::read(std::vector<double>& result) const {
  result = held<std::vector<double>>("a list of floats");
}

void Argument::read(Scalar& result) const { result = held<Scalar>("a number"); }
void Argument::read(double& result) const { result = held<Scalar>("a number").to<double>(); }
void Argument::read(DType& result) const { result = held<DType>("a dtype"); }
void Argument::read(std::string& result) const { result = held<std::string>("a string"); }
void Argument::read(std::string_view& result) const { result = held<std::string>("a string"); }
void Argument::read(TensorOptions& result) const { result = to<std::optional<DType>>(); }
void Argument::read(Subgraph& result) const { result = held<Subgraph>("a graph"); }

}  // namespace limpid
