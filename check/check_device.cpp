#include <limpid/check/check_device.h>

#include <limpid/dispatch/device.h>
#include <limpid/ops/decompositions.h>
#include "check/table/sample.h"
#include "dispatch/placement.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <sstream>

namespace limpid {
namespace {

using test::Sample;
using test::Tensors;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// ---- What is done with a sample's operands, on either device -----------------------------------

/// Returns all that is to be compared.
using Use = Tensors (*)(const Sample& sample, const Tensors& operands);

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The operands show both a write that is lost and one that nobody asked for.
Tensors plainly(const Sample& sample, const Tensors& operands) {
  return joined(sample(operands), operands);
}

// Each operand is every other element of a larger tensor, with its dimensions in reverse.
Tensors on_views(const Sample& sample, const Tensors& operands) {
  Tensors bases, views;
  for (const Tensor& operand : operands) {
    Dims order;
    for (int64_t d = operand.dim(); d-- > 0;) order.push_back(d);
    const Tensor turned = operand.permute(order);
    bases.push_back(stack({ones_like(turned), turned}, -1));
    views.push_back(bases.back().select(-1, 1).permute(order));
  }
  return joined(sample(views), bases);
}

Tensors for_gradients(const Sample& sample, const Tensors& operands) {
  const AutoGradMode recording(true);
  Tensors copies;
  for (const Tensor& x : operands) {
    if (x.is_floating_point() && !sample.is_constant(copies.size())) x.requires_grad_();
    copies.push_back(x.clone());
  }
  Tensor total;
  for (const Tensor& result : sample(copies)) {
    if (!result.requires_grad()) continue;
    const Tensor weights = arange(result.numel(), result.options().dtype(kInt64)) % 5 + 1;
    const Tensor sum = (result * weights.view(result.sizes())).sum();
    total = total.defined() ? total + sum : sum;
  }
  if (total.defined()) total.backward();
  Tensors gradients;
  for (const Tensor& x : operands) {
    if (x.grad().defined()) gradients.push_back(x.grad());
  }
  return gradients;
}

struct Outcome {
  Tensors tensors;  ///< On the CPU.
  std::string refusal;
};

Outcome attempt(Device device, const Sample& sample, const Tensors& operands, Use use) {
  Outcome outcome;
  manual_seed(1);
  try {
    Tensors own, results;
    for (const Tensor& operand : operands) own.push_back(operand.to(device, false, true));
    {
      std::optional<detail::OnDevice> for_factories;
      if (operands.empty() && !device.is_cpu()) for_factories.emplace(device);
      results = use(sample, own);
    }
    for (const Tensor& result : results) {
      if (!result.defined()) continue;
      if (result.device() != device && !operands.empty()) {
        throw Error("a result is on " + result.device().str());
      }
      outcome.tensors.push_back(result.detach().to(kCPU));
    }
    // A lazy device may have a check left whose result was not read.
    synchronize();
  } catch (const Error& error) {
    return {{}, error.what()};
  }
  return outcome;
}

// ---- Awkward operands --------------------------------------------------------------------------

Tensor edge_values(DType dtype, bool with_zero) {
  Tensor all = tensor({-kInfinity, -1e4, -30.0, -2.5, -1.0, -0.5, -1e-3, -0.0, 0.0, 1e-3, 0.5, 1.0,
                       1.5, 3.0, 30.0, 1e4, kInfinity, kNan},
                      kFloat64);
  if (!is_floating(dtype)) {
    const int64_t largest = INT64_MAX >> (63 - detail::info(dtype).digits);
    all = tensor(std::vector<int64_t>{-largest - 1, -7, -2, -1, 0, 1, 2, 3, 64, largest});
  }
  all = all.to(dtype);
  return with_zero ? all : all.masked_select(all != 0);
}

// Every pair of edge values meets in the last two operands.
Tensors edge_operands(const Sample& sample, DType dtype, bool with_zero) {
  const Tensor edges = edge_values(dtype, with_zero);
  const std::vector<test::Recipe> recipes = sample.recipes();
  Tensors operands;
  for (const test::Recipe& recipe : recipes) {
    const Tensor lines = edges.expand({edges.numel(), edges.numel()});
    const Tensor grid = (recipes.size() - operands.size()) % 2 == 0 ? lines.t() : lines;
    operands.push_back((recipe.dtype ? grid.gt(0).to(*recipe.dtype) : grid).contiguous());
  }
  return operands;
}

Tensors with_last_element(Tensors operands, std::size_t i, const Scalar& value) {
  operands[i] = operands[i].clone();
  operands[i].view(-1)[-1].fill_(value);
  return operands;
}

// Every dimension that has this size gets none.
Tensors emptied(Tensors operands, int64_t size) {
  for (Tensor& operand : operands) {
    Dims sizes = operand.sizes();
    std::ranges::replace(sizes, size, 0);
    if (sizes != operand.sizes()) operand = zeros(sizes, operand.dtype());
  }
  return operands;
}

// ---- Trials ------------------------------------------------------------------------------------

class Checker {
 public:
  Checker(Device device, double tolerance, OperatorReport& report)
      : device_(device), tolerance_(tolerance), report_(report) {}

  void check_values(const Sample& sample, DType dtype) {
    trial("", sample, dtype, sample.operands(dtype));
  }

  void check_edges(const Sample& sample, DType dtype) {
    const Operator& op = sample.op();
    if (!op.has(kPointwise)) return;
    // No two processors agree on what integer a NaN becomes.
    if (is_floating(dtype) && sample.name == "_to_copy") return;
    const Tensors usual = attempt(kCPU, sample, sample.operands(dtype), plainly).tensors;
    if (usual.empty() || (!is_floating(dtype) && usual[0].is_floating_point())) return;
    for (const bool with_zero : {true, false}) {
      if (!with_zero && !(op.has(kChecksValues) && is_integer(dtype))) continue;
      trial(" at edge values", sample, dtype, edge_operands(sample, dtype, with_zero), plainly,
            /*typical=*/1);
    }
  }

  void check_uses(const Sample& sample, DType dtype) {
    const Operator& op = sample.op();
    const Tensors operands = sample.operands(dtype);
    if (operands.empty()) return;
    if (!sample.has(test::kReadsLayout)) trial(" on views", sample, dtype, operands, on_views);
    if (op.schema.has_in_place && !sample.has(test::kReadsLayout)) {
      trial(" on views", sample.in_form(Form::InPlace), dtype, operands, on_views);
    }
    if (is_floating(dtype))
      trial(", its gradients", sample, dtype, operands, for_gradients, /*typical=*/5);
    if (op.composite || op.has(kPointwise)) return;
    std::set<int64_t> sizes;
    for (const Tensor& operand : operands)
      sizes.insert(operand.sizes().begin(), operand.sizes().end());
    for (const int64_t size : sizes) {
      trial(" with 0 for the size " + std::to_string(size), sample, dtype, emptied(operands, size));
    }
    // Whether a NaN reaches the gradient of a key that no query sees is left open.
    if (operands[0].is_floating_point() && operands[0].numel() > 0 &&
        sample.name != "attention_backward") {
      trial(" with a NaN", sample, dtype, with_last_element(operands, 0, kNan));
    }
    for (std::size_t i = 1; i < operands.size() && op.has(kChecksValues); ++i) {
      if (operands[i].dtype() != kInt64 || operands[i].numel() == 0) continue;
      for (const int64_t index : {-1, -1000, 1000}) {
        trial(" with the index " + std::to_string(index), sample, dtype,
              with_last_element(operands, i, index));
      }
    }
  }

 private:
  // An error is relative to the element's size plus the `typical` one, which is else the mean.
  void trial(const std::string& how, const Sample& sample, DType dtype, const Tensors& operands,
             Use use = plainly, std::optional<double> typical = {}) {
    const Outcome expected = attempt(kCPU, sample, operands, use);
    const int64_t fallbacks = device_stats(device_).fallbacks;
    const Outcome got = attempt(device_, sample, operands, use);
    const std::string fault = difference(got, expected, test::rounding_of(dtype), typical);
    if (fault.empty()) {
      ++report_.passed;
      report_.on_cpu += got.refusal.empty() && device_stats(device_).fallbacks > fallbacks ? 1 : 0;
      return;
    }
    std::ostringstream line;
    line << sample << " in " << dtype << how << ": " << fault;
    report_.failures.push_back(line.str());
  }

  std::string difference(const Outcome& got, const Outcome& expected, double rounding,
                         std::optional<double> typical) const {
    if (!expected.refusal.empty()) {
      return got.refusal.empty() ? "expected the refusal \"" + expected.refusal + '"' : "";
    }
    if (!got.refusal.empty()) return got.refusal;
    for (const Tensor& result : expected.tensors) {
      if (result.is_floating_point())
        rounding = std::max(rounding, test::rounding_of(result.dtype()));
    }
    return test::difference(got.tensors, expected.tensors, rounding * tolerance_, typical);
  }

  Device device_;
  double tolerance_;
  OperatorReport& report_;
};

bool names(const std::string& wanted, const Sample& sample) {
  return sample.name == wanted || sample.name.starts_with(wanted + ".");
}

void require_options(Device device, const DeviceCheckOptions& options) {
  const auto require = [](bool holds, const std::string& message) {
    if (!holds) throw Error("check_device", message);
  };
  require(device.is_external() && is_available(device),
          "expected a device that register_device has returned, got " + device.str());
  require(!options.dtypes.empty(), "expected at least one dtype");
  require(!options.sides.empty() && std::ranges::min(options.sides) >= test::kSmall,
          "expected at least one side, and none below 3");
  const std::vector<Sample> all = test::samples();
  for (const std::string& wanted : options.operators) {
    require(std::ranges::any_of(all, [&](const Sample& sample) { return names(wanted, sample); }),
            "there is no sample of an operator named `" + wanted + '`');
  }
}

// Each trial seeds the generator.
struct KeepGenerator {
  KeepGenerator() = default;
  KeepGenerator(const KeepGenerator&) = delete;
  ~KeepGenerator() { generator_state().copy_(state); }
  Tensor state = generator_state().clone();
};

}  // namespace

bool DeviceReport::passed() const {
  return std::ranges::all_of(operators, [](const auto& each) { return each.failures.empty(); });
}

DeviceReport check_device(Device device, const DeviceCheckOptions& options) {
  require_options(device, options);
  const KeepGenerator kept;
  const bool has_float32 = std::ranges::count(options.dtypes, kFloat32) > 0;
  const DType usual = has_float32 ? kFloat32 : options.dtypes[0];
  const std::vector<const Operator*> primitives = primitive_operators();
  std::map<std::pair<bool, std::string>, OperatorReport> reports;
  for (std::size_t i = 0; i < options.sides.size(); ++i) {
    for (const Sample& sample : test::samples(options.sides[i])) {
      const auto is_named = [&](const std::string& wanted) { return names(wanted, sample); };
      if (!options.operators.empty() && std::ranges::none_of(options.operators, is_named)) continue;
      // The generator's own operators always run on the CPU.
      if (sample.has(test::kUninitialised) || sample.op().has(kRandom)) continue;
      OperatorReport& report =
          reports[{std::ranges::count(primitives, &sample.op()) == 0, sample.name}];
      report.name = sample.name;
      Checker checker(device, options.tolerance, report);
      for (const DType dtype : i == 0 ? options.dtypes : std::vector{usual}) {
        checker.check_values(sample, dtype);
        if (i == 0) checker.check_edges(sample, dtype);
      }
      if (i == 0) checker.check_uses(sample, usual);
    }
  }
  DeviceReport all;
  for (auto& [key, report] : reports) all.operators.push_back(std::move(report));
  return all;
}

std::ostream& operator<<(std::ostream& stream, const DeviceReport& report) {
  constexpr std::size_t kShown = 3, kNameWidth = 44;
  std::size_t failed = 0, on_cpu = 0;
  for (const OperatorReport& each : report.operators) {
    std::string name = each.name + ' ';
    name.resize(std::max(name.size(), kNameWidth), ' ');
    stream << name << each.passed << " passed";
    if (each.on_cpu > 0) stream << ", " << each.on_cpu << " of them on the CPU";
    if (!each.failures.empty()) stream << ", " << each.failures.size() << " FAILED";
    stream << '\n';
    for (std::size_t i = 0; i < std::min(kShown, each.failures.size()); ++i) {
      stream << "    " << each.failures[i] << '\n';
    }
    failed += each.failures.empty() ? 0 : 1;
    on_cpu += each.on_cpu > 0 ? 1 : 0;
  }
  return stream << report.operators.size() << " operators: " << failed << " failed, and " << on_cpu
                << " needed the CPU\n";
}

}  // namespace limpid
