// What the options of layers are made of: tags such as `kReLU`, and lists of sizes.
#pragma once

#include <limpid/core/arg.h>
#include <limpid/core/dims.h>

#include <algorithm>
#include <array>
#include <optional>
#include <ostream>
#include <string>
#include <variant>
#include <vector>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_TAG(Name)                           \
  namespace enumtype {                             \
  struct Name {                                    \
    static constexpr const char* tag_name = #Name; \
  };                                               \
  }                                                \
  inline constexpr enumtype::Name Name{};
// NOLINTEND(bugprone-macro-parentheses)

namespace limpid {

// Each tag has its own type, so an option accepts only those that it lists.
// clang-format off
LIMPID_TAG(kLinear) LIMPID_TAG(kConv1D) LIMPID_TAG(kConv2D) LIMPID_TAG(kConv3D)
LIMPID_TAG(kConvTranspose1D) LIMPID_TAG(kConvTranspose2D) LIMPID_TAG(kConvTranspose3D)
LIMPID_TAG(kSigmoid) LIMPID_TAG(kTanh) LIMPID_TAG(kReLU) LIMPID_TAG(kGELU) LIMPID_TAG(kLeakyReLU)
LIMPID_TAG(kFanIn) LIMPID_TAG(kFanOut) LIMPID_TAG(kValid) LIMPID_TAG(kSame)
LIMPID_TAG(kConstant) LIMPID_TAG(kReflect) LIMPID_TAG(kReplicate) LIMPID_TAG(kCircular)
LIMPID_TAG(kZeros) LIMPID_TAG(kBorder) LIMPID_TAG(kReflection)
LIMPID_TAG(kNearest) LIMPID_TAG(kNearestExact) LIMPID_TAG(kBilinear) LIMPID_TAG(kBicubic)
LIMPID_TAG(kTrilinear) LIMPID_TAG(kArea)
LIMPID_TAG(kNone) LIMPID_TAG(kMean) LIMPID_TAG(kSum) LIMPID_TAG(kMax) LIMPID_TAG(kBatchMean)
#undef LIMPID_TAG

namespace enumtype {

/// The tag that an option holds, as in "kMean".
template <class... Tags>
std::string get_enum_name(const std::variant<Tags...>& option) {
  return std::array{Tags::tag_name...}[option.index()];
}

}  // namespace enumtype
// clang-format on

namespace detail {
[[noreturn]] void refuse_length(std::size_t expected, std::size_t got);
}

/// A number for each of `D` dimensions. One number stands for all.
template <std::size_t D, class T = int64_t>
struct ExpandingArray : std::array<T, D> {
  template <std::convertible_to<T> Number>
  ExpandingArray(Number all) {
    this->fill(all);
  }
  ExpandingArray(std::initializer_list<T> each) { take(each); }
  template <class Range, class = std::enable_if_t<std::is_convertible_v<
                             decltype(*std::declval<const Range&>().begin()), T>>>
  ExpandingArray(const Range& each) {
    take(each);
  }

  std::array<T, D>& operator*() { return *this; }
  const std::array<T, D>& operator*() const { return *this; }
  std::array<T, D>* operator->() { return this; }
  const std::array<T, D>* operator->() const { return this; }

 private:
  void take(const auto& each) {
    if (each.size() != D) detail::refuse_length(D, each.size());
    std::copy(each.begin(), each.end(), this->begin());
  }
};

/// Here `std::nullopt` keeps the input's size.
template <std::size_t D>
using ExpandingArrayWithOptionalElem = ExpandingArray<D, std::optional<int64_t>>;

template <std::size_t D, class T>
std::ostream& operator<<(std::ostream& stream, const ExpandingArray<D, T>& numbers) {
  for (std::size_t i = 0; i < D; ++i) {
    stream << (i > 0 ? ", " : D > 1 ? "[" : "");
    const std::optional number(numbers[i]);
    number ? stream << *number : stream << "None";
  }
  return stream << (D > 1 ? "]" : "");
}

}  // namespace limpid
