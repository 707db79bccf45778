// The table of dtypes, and the integers that C++ widens before it computes with them.

#include <limits>

#include "support/matchers.h"

namespace limpid::test {
namespace {

TEST(DType, TheTableAgreesWithTheCppTypes) {
  for (const DType dtype : kAllDTypes) {
    EXPECT_EQ(dtype_named(name(dtype)), dtype);
    visit_dtype(dtype, [&]<class T>(T) {
      EXPECT_EQ(dtype_of<T>, dtype);
      EXPECT_EQ(element_size(dtype), sizeof(T)) << dtype;
      if constexpr (std::is_arithmetic_v<T>) {
        using Limits = std::numeric_limits<T>;
        EXPECT_EQ(is_floating(dtype), !Limits::is_integer) << dtype;
        EXPECT_EQ(is_signed(dtype), Limits::is_signed) << dtype;
        EXPECT_EQ(detail::info(dtype).digits, Limits::digits) << dtype;
        EXPECT_EQ(detail::info(dtype).largest, static_cast<double>(Limits::max())) << dtype;
      }
    });
  }
}

TEST(DType, NarrowIntegersWrapAround) {
  const Tensor bytes = tensor({-128, -1, 127}, kInt8), shorts = tensor({-32768, -1, 300}, kInt16);
  EXPECT_THAT(bytes + 1, HasValues({-127, 0, -128}));
  EXPECT_THAT(bytes.abs(), HasValues({-128, 1, 127}));
  EXPECT_THAT(bytes.div(-1, "floor"), HasValues({-128, 1, -127}));
  EXPECT_THAT(bytes % 5, HasValues({2, 4, 2}));
  EXPECT_THAT(shorts * shorts, HasValues({0, 1, 24464}));
  EXPECT_THAT(shorts.pow(tensor({1, -3, -1}, kInt16)), HasValues({-32768, -1, 0}));
  EXPECT_THAT(tensor({-129.5, -1.5, 200.0}).to(kInt8), HasValues({127, -1, -56}));
}

TEST(DType, NarrowIntegersWidenWhereTheyMeetOthers) {
  const Tensor bytes = tensor({-128, -128, 127}, kInt8);
  EXPECT_THAT(bytes + full({3}, 255, kUInt8), HasValues({127, 127, 382}));
  EXPECT_THAT(bytes < full({3}, 128, kUInt8), HasValues({1, 1, 1}));
  EXPECT_THAT(bytes.sum(), HasValues({-129}));
  EXPECT_THAT(tensor({2049}, kInt16) - tensor({2048}, kFloat16), HasValues({0}));
}

TEST(DType, ANumberMustFitANarrowInteger) {
  EXPECT_EQ(refusal([] { full({1}, 128, kInt8); }), "full: 128 lies outside the range of int8");
  EXPECT_EQ(refusal([] { full({1}, -32769, kInt16); }),
            "full: -32769 lies outside the range of int16");
  EXPECT_EQ(refusal([] { randint(-129, 0, {1}, kInt8); }),
            "randint: int8 does not hold every integer from -129 to -1; use a wider dtype");
}

TEST(DType, Int8IsNeitherAMaskNorAnIndex) {
  EXPECT_EQ(refusal([] { ones({2}).index({ones({2}, kInt8)}); }),
            "index: expected indices of int64, int32 or bool, got int8");
}

TEST(DType, ALiteralKeepsANarrowType) {
  EXPECT_EQ(tensor({std::uint8_t{200}}).dtype(), kUInt8);
  EXPECT_EQ(tensor({{std::int8_t{1}}, {std::int8_t{2}}}).dtype(), kInt8);
  EXPECT_EQ(tensor(std::vector<std::int16_t>{1}).dtype(), kInt16);
  EXPECT_EQ(tensor(Half(1.5F)).dtype(), kFloat16);
  EXPECT_EQ(tensor({std::uint8_t{200}, 1000}).dtype(), kInt64);
}

}  // namespace
}  // namespace limpid::test
