// The table of operators: sample calls of every one, for `check_device` and for any test that is to
// cover them all. A program gets it by linking `limpid::check`.
//
//   for (const Sample& sample : samples()) {
//     const Tensors operands = sample.operands(kFloat32);
//     EXPECT_EQ(difference(transformed(sample)(operands), sample(operands)), "") << sample;
//   }
#pragma once

#include <limpid/limpid.h>

#include <iosfwd>
#include <string>
#include <vector>

namespace limpid::test {

using Tensors = std::vector<Tensor>;

/// How to make an operand. Its elements are drawn evenly from [low, high), the same each time.
struct Recipe {
  Dims sizes;
  double low = -2, high = 2;
  /// Without one, it takes the dtype that the sample is tried with.
  std::optional<DType> dtype;
  /// Whether the operator gives it no gradient, although it is floating point.
  bool is_constant = false;
  /// Turns the drawn float64 numbers into ones that the operator takes, such as a symmetric matrix.
  Tensor (*adjust)(const Tensor&) = nullptr;
};

/// One argument of a sample: a constant, an operand, or a list of operands.
struct Term {
  template <std::convertible_to<Argument> T>
  Term(const T& value) : constant(value) {}
  Term(std::initializer_list<int64_t> dims) : constant(Dims(dims)) {}
  Term(const Recipe& operand) : recipes{operand} {}
  Term(std::vector<std::optional<Recipe>> list) : recipes(std::move(list)), is_list(true) {}

  Argument constant;
  std::vector<std::optional<Recipe>> recipes;
  bool is_list = false;
};

/// What sets a sample apart from the rule that equal operands give equal, differentiable results.
enum Quirk : std::uint8_t {
  kNoQuirk = 0,
  kReadsLayout = 1 << 0,     ///< Its values, or whether it is refused, depend on strides.
  kSizedByValues = 1 << 1,   ///< Its result's sizes depend on values, so Meta refuses it.
  kUninitialised = 1 << 2,   ///< Its result's values mean nothing.
  kNoGradient = 1 << 3,      ///< By design, its gradients are not its finite differences.
  kReadsPrecision = 1 << 4,  ///< Its values depend on the dtype by more than rounding.
};

struct Sample {
  /// The name that `call_by_name` knows.
  std::string name;
  std::vector<Term> terms;
  unsigned quirks = kNoQuirk;

  const Operator& op() const;
  bool has(unsigned quirk) const { return (quirks & quirk) != 0; }

  /// Those of the operands that are present, in order.
  std::vector<Recipe> recipes() const;
  bool is_constant(std::size_t operand) const { return recipes()[operand].is_constant; }

  /// Fresh, contiguous tensors, one for each recipe.
  Tensors operands(DType dtype = kFloat32) const;
  /// The terms, with these tensors for the operands. Any that are left over come last, as `out`.
  Arguments arguments(const Tensors& operands) const;
  /// Calls the operator. Seed the generator first, for one that draws random numbers.
  Tensors operator()(const Tensors& operands) const;
  /// The same call, of another form of the operator.
  Sample in_form(Form form) const;
};

std::ostream& operator<<(std::ostream& stream, const Sample& sample);

/// Small enough for finite differences.
inline constexpr int64_t kSmall = 3;
/// Long enough for unrolled vector loops, and odd, to leave a tail. Its square is shared by
/// threads.
inline constexpr int64_t kLarge = 301;

/// The whole table, with sides of about `n`. No operand has more than a few times n * n elements.
std::vector<Sample> samples(int64_t n = kSmall);

/// Empty if the tensors agree in number, dtype, sizes and values; else the first difference. NaN
/// agrees with NaN. `tolerance` is relative to an element's size plus the `typical` size, which by
/// default is the mean of them all.
std::string difference(const Tensors& got, const Tensors& expected, double tolerance = 0,
                       std::optional<double> typical = {});

/// A tolerance for results that are summed in another order.
double rounding_of(DType dtype);

}  // namespace limpid::test
