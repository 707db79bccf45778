// What the tests say about tensors and refusals.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <limpid/limpid.h>

#include <string>
#include <vector>

namespace limpid::test {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Matches a tensor by its elements in row-major order. NaN matches NaN.
class HasValues {
 public:
  using is_gtest_matcher = void;

  explicit HasValues(std::initializer_list<double> values, double tolerance = 0)
      : values_(values), tolerance_(tolerance) {}

  bool MatchAndExplain(const Tensor& tensor, std::ostream* /*listener*/) const {
    const std::vector<double> got = tensor.to_vector<double>();
    bool same = got.size() == values_.size();
    for (std::size_t i = 0; same && i < got.size(); ++i) {
      const double a = got[i], b = values_[i];
      same = a == b || (a != a && b != b) || (a - b <= tolerance_ && b - a <= tolerance_);
    }
    return same;
  }
  void DescribeTo(std::ostream* out) const {
    *out << "holds " << ::testing::PrintToString(values_);
  }
  void DescribeNegationTo(std::ostream* out) const { DescribeTo(&(*out << "never ")); }

 private:
  std::vector<double> values_;
  double tolerance_;
};

/// The message of the Error that `body` throws, or "no refusal".
inline std::string refusal(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no refusal";
}

}  // namespace limpid::test
