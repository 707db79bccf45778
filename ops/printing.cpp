// Tensors as text.
#include "core/check.h"
#include "dispatch/handlers.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <iostream>

namespace limpid {
namespace {

constexpr int64_t kShownInFull = 1000;  // Elements.
constexpr int64_t kEdge = 3;            // Entries kept at each end of a shortened dimension.
constexpr std::size_t kLineWidth = 100;

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : tensor_(tensor) {}

  std::string str() {
    // The first pass only finds the notation and the width that suit every element shown.
    append(0, 0);
    scientific_ = largest_ >= 1e8 || smallest_ < 1e-4;
    for (const Scalar& number : shown_) width_ = std::max(width_, spell(number).size());
    text_.clear();
    append(0, 0);
    return text_;
  }

 private:
  std::string spell(const Scalar& number) const {
    if (number.dtype() == kBool) return number.to<bool>() ? "true" : "false";
    if (!number.is_floating()) return to_string(number);
    const auto value = number.to<double>();
    if (!std::isfinite(value)) return std::isnan(value) ? "nan" : text("{}", value);
    return text(scientific_ ? "{:.4e}" : whole_ ? "{:.0f}." : "{:.4f}", value);
  }

  void append_element(int64_t offset) {
    const std::byte* place = detail::data(tensor_) + offset * tensor_.element_size();
    const Scalar number = visit_dtype(tensor_.dtype(), [&]<class T>(T element) {
      if constexpr (std::is_same_v<T, bool>) return Scalar(*place != std::byte{0});
      std::memcpy(&element, place, sizeof element);
      return Scalar(element);
    });
    if (const double size = std::abs(number.to<double>()); std::isfinite(size) && size > 0) {
      whole_ &= size == std::floor(size);
      largest_ = std::max(largest_, size);
      smallest_ = std::min(smallest_, size);
    }
    shown_.push_back(number);
    text_ += text("{:>{}}", spell(number), width_);
  }

  void separate(int64_t dim) {
    const std::size_t column = text_.size() - (text_.rfind('\n') + 1);
    const int64_t inner = tensor_.dim() - 1 - dim;
    text_ += ',';
    if (inner == 0 && column + width_ + 3 <= kLineWidth) {
      text_ += ' ';
    } else {
      text_.append(inner > 1 ? 2 : 1, '\n').append(dim + 1, ' ');
    }
  }

  void append(int64_t dim, int64_t offset) {
    if (dim == tensor_.dim()) return append_element(offset);
    const int64_t size = tensor_.size(dim);
    const bool shortened = tensor_.numel() > kShownInFull && size > 2 * kEdge;
    text_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) separate(dim);
      if (shortened && i == kEdge) {
        text_ += "...";
        i = size - kEdge - 1;
      } else {
        append(dim + 1, offset + i * tensor_.stride(dim));
      }
    }
    text_ += ']';
  }

  const Tensor& tensor_;
  std::string text_;
  std::vector<Scalar> shown_;
  std::size_t width_ = 0;
  double largest_ = 0, smallest_ = 1;
  bool whole_ = true, scientific_ = false;
};

}  // namespace

std::string Tensor::toString() const {
  if (!defined()) return "UndefinedType";
  constexpr std::pair<DType, const char*> kNames[]{
      {kBool, "Bool"},   {kByte, "Byte"},    {kChar, "Char"}, {kShort, "Short"},
      {kInt, "Int"},     {kLong, "Long"},    {kHalf, "Half"}, {kBFloat16, "BFloat16"},
      {kFloat, "Float"}, {kDouble, "Double"}};
  std::string place = device().type().str();
  for (char& letter : place) letter = static_cast<char>(std::toupper(letter));
  const auto* row = std::ranges::find(kNames, dtype(), &std::pair<DType, const char*>::first);
  return (is_meta() ? "Meta" : place) + row->second + "Type";
}

void Tensor::print() const {
  std::cerr << (defined() ? text("[{} {}]\n", toString(), sizes()) : "[UndefinedTensor]\n");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  if (!tensor.defined()) return stream << "undefined tensor";
  std::string spec = to_string(tensor.spec());
  if (tensor.device().is_external()) spec += text(" on {}", tensor.device());
  if (detail::keys_of(detail::stand_in(tensor)).has(Key::Meta)) return stream << spec << " on Meta";
  if (tensor.impl()->storage().rows) return stream << spec << " in each row of a vmap";
  if (tensor.numel() == 0) return stream << "[] " << spec;
  const Tensor value = with_op_name("operator<<", [&] { return detail::readable(tensor); });
  return stream << Printer(value).str() << (tensor.dim() > 1 ? '\n' : ' ') << spec;
}

}  // namespace limpid
