#include "check/table/sample.h"

#include <cmath>
#include <ostream>
#include <random>
#include <sstream>

namespace limpid::test {
namespace {

Tensor draw(const Recipe& recipe, DType tried, unsigned seed) {
  const DType dtype = recipe.dtype.value_or(tried);
  std::mt19937_64 bits(seed);
  const Tensor numbers = empty(recipe.sizes, kFloat64);
  for (double& number : std::span(numbers.data_ptr<double>(), numbers.numel())) {
    number = recipe.low + (recipe.high - recipe.low) * static_cast<double>(bits() >> 11) * 0x1p-53;
    if (!is_floating(dtype)) number = std::floor(dtype == kUInt8 ? std::abs(number) : number);
  }
  return (recipe.adjust != nullptr ? recipe.adjust(numbers).contiguous() : numbers).to(dtype);
}

double mean_size(const std::vector<double>& numbers) {
  double sum = 0;
  for (const double number : numbers) sum += std::isfinite(number) ? std::abs(number) : 0;
  return sum / static_cast<double>(numbers.size());
}

void compare(const Tensor& got, const Tensor& expected, double tolerance,
             std::optional<double> usual_size, std::ostream& fault) {
  if (got.dtype() != expected.dtype() || got.sizes() != expected.sizes()) {
    fault << got.dtype() << got.sizes() << ", expected " << expected.dtype() << expected.sizes();
    return;
  }
  const std::vector<double> a = got.to_vector<double>(), b = expected.to_vector<double>();
  const double share = got.is_floating_point() ? tolerance : 0,
               typical = usual_size ? *usual_size : mean_size(b);
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= share * (std::abs(b[i]) + typical))
      continue;
    fault << a[i] << " at " << i << ", expected " << b[i];
    return;
  }
}

}  // namespace

const Operator& Sample::op() const {
  const std::optional<NamedOperator> found = find_operator(name);
  if (!found) throw std::invalid_argument("the table names an unknown operator: " + name);
  return *found->op;
}

std::vector<Recipe> Sample::recipes() const {
  std::vector<Recipe> present;
  for (const Term& term : terms) {
    for (const std::optional<Recipe>& recipe : term.recipes) {
      if (recipe) present.push_back(*recipe);
    }
  }
  return present;
}

Tensors Sample::operands(DType dtype) const {
  Tensors tensors;
  for (const Recipe& recipe : recipes()) tensors.push_back(draw(recipe, dtype, tensors.size()));
  return tensors;
}

Arguments Sample::arguments(const Tensors& operands) const {
  Arguments all;
  std::size_t next = 0;
  for (const Term& term : terms) {
    Tensors own;
    for (const auto& recipe : term.recipes) own.push_back(recipe ? operands.at(next++) : Tensor());
    all.push_back(term.is_list ? Argument(own) : own.empty() ? term.constant : Argument(own[0]));
  }
  if (next < operands.size()) all.emplace_back(operands[next]);
  return all;
}

Tensors Sample::operator()(const Tensors& operands) const {
  return call_by_name(name, arguments(operands));
}

Sample Sample::in_form(Form form) const { return {op().name(form), terms, quirks}; }

std::ostream& operator<<(std::ostream& stream, const Sample& sample) {
  stream << sample.name << '(';
  for (const Term& term : sample.terms) {
    if (&term != sample.terms.data()) stream << ", ";
    if (term.recipes.empty()) stream << term.constant.str();
    for (const auto& recipe : term.recipes) {
      recipe ? stream << "Tensor" << recipe->sizes : stream << "None";
    }
  }
  return stream << ')';
}

std::string difference(const Tensors& got, const Tensors& expected, double tolerance,
                       std::optional<double> typical) {
  if (got.size() != expected.size()) {
    return std::to_string(got.size()) + " tensors, expected " + std::to_string(expected.size());
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    std::ostringstream fault;
    fault.precision(17);
    compare(got[i], expected[i], tolerance, typical, fault);
    if (!fault.view().empty()) return "tensor " + std::to_string(i) + " has " + fault.str();
  }
  return "";
}

double rounding_of(DType dtype) {
  switch (dtype) {
    case kFloat64: return 1e-13;
    case kFloat16: return 2e-3;
    case kBFloat16: return 16e-3;
    default: return 1e-5;
  }
}

}  // namespace limpid::test
