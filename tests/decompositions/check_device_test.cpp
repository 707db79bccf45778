// The table of operators on the reference device, which runs only the primitives.
#include <limpid/check/check_device.h>

#include <limpid/ops/pointwise.h>

#include <sstream>

#include "device/mock_device.h"

namespace limpid::test {
namespace {

using Names = std::vector<std::string>;

std::string printed(const DeviceReport& report) { return (std::ostringstream() << report).str(); }

std::string failures_in(DeviceReport report) {
  std::erase_if(report.operators, [](const auto& each) { return each.failures.empty(); });
  return report.passed() ? "" : printed(report);
}

// Those that needed the CPU although they have a decomposition.
Names left_to_cpu(const DeviceReport& report) {
  Names names;
  for (const OperatorReport& each : report.operators) {
    if (each.on_cpu > 0 && find_operator(each.name)->op->decompose != nullptr)
      names.push_back(each.name);
  }
  return names;
}

TEST(CheckDevice, PassesTheReferenceDevice) {
  const DeviceReport report =
      check_device(reference::device(), {.dtypes = {kFloat32, kBFloat16, kInt8}, .sides = {3}});
  EXPECT_EQ(failures_in(report), "");
  EXPECT_THAT(left_to_cpu(report), IsEmpty());
}

TEST(CheckDevice, PassesALazyDeviceWithoutFloat64) {
  MockDevice& mock = MockDevice::make({.lazy = true});
  mock.lacks = kFloat64;
  DeviceCheckOptions options{.dtypes = {kFloat32}, .sides = {4}};
  for (const Operator* op : all_operators()) {
    if (op->decompose == nullptr || op->schema.name == "optional_gradient") continue;
    options.operators.emplace_back(op->schema.name);
  }
  const DeviceReport report = check_device(mock.device(), options);
  EXPECT_EQ(failures_in(report), "");
  // These have samples that ask for float64, or gradients that are computed in it.
  EXPECT_THAT(left_to_cpu(report), ElementsAre("cumsum", "float_product", "linalg_vector_norm",
                                               "running_product", "softmax.int"));
}

// Runs `other` in place of each call of `Op`.
template <class Op, class Other>
Device mistaking(Other other) {
  MockDevice& mock = MockDevice::make();
  mock.answer = [&mock, other](Call call, const Spec& result) {
    if (call.op->is<Op>()) call = {&operator_of<Other>(), &other, call.operands};
    return mock.Backend::run(call, {&result, 1});
  };
  return mock.device();
}

TEST(CheckDevice, NamesAWrongPrimitiveFirstAndThenWhatUsesIt) {
  const DeviceReport report =
      check_device(mistaking<ops::Exp>(ops::Sin{}),
                   {.operators = {"abs", "exp", "softmax"}, .dtypes = {kFloat32}, .sides = {3}});
  EXPECT_FALSE(report.passed());
  EXPECT_THAT(printed(report),
              testing::MatchesRegex("exp +[0-9]+ passed, [0-9]+ FAILED\n"
                                    "    exp\\(Tensor\\[3, 5\\]\\) in float32: tensor 0 has .*"
                                    "abs +[0-9]+ passed\n"
                                    "softmax.int +[0-9]+ passed, [0-9]+ FAILED\n.*"
                                    "3 operators: 2 failed, and 0 needed the CPU\n"));
}

TEST(CheckDevice, FindsAnIndexThatIsNotChecked) {
  MockDevice& mock = MockDevice::make();
  mock.answer = [&](const Call& call, const Spec& result) -> Results {
    try {
      return mock.Backend::run(call, {&result, 1});
    } catch (const std::exception&) {
      return {mock.upload(std::vector<std::byte>(result.storage_bytes()), result)};
    }
  };
  EXPECT_THAT(failures_in(check_device(mock.device(), {.operators = {"gather"}})),
              HasSubstr("with the index -1: expected the refusal \"gather: index -1 is out"));
}

TEST(CheckDevice, CountsWhatTheCpuRuns) {
  MockDevice& mock = MockDevice::make();
  mock.lacks_operator = "erf";
  const DeviceReport report = check_device(mock.device(), {.operators = {"erf"}});
  EXPECT_TRUE(report.passed());
  EXPECT_THAT(printed(report), HasSubstr("1 operators: 0 failed, and 1 needed the CPU"));
}

TEST(CheckDevice, LeavesTheGeneratorAlone) {
  const Tensor before = generator_state().clone();
  check_device(reference::device(), {.operators = {"rand"}});
  EXPECT_TRUE(generator_state().equal(before));
}

TEST(CheckDevice, RefusesWhatItCannotCheck) {
  EXPECT_THAT(refusal([] { check_device(kCPU); }), HasSubstr("register_device"));
  EXPECT_THAT(refusal([] { check_device(reference::device(), {.operators = {"sofmax"}}); }),
              HasSubstr("check_device: there is no sample of an operator named `sofmax`"));
}

}  // namespace
}  // namespace limpid::test
