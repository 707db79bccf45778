// Tensors as a program first meets them: making, reading, printing and mixing them.
#include <array>
#include <cmath>
#include <limits>
#include <sstream>

#include "support/matchers.h"

namespace limpid::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::string printed(const Tensor& tensor) { return (std::ostringstream() << tensor).str(); }

TEST(Tensor, HandlesShareATensorAndViewsShareItsStorage) {
  const Tensor x = zeros({2, 3}), row = x[1];
  Tensor handle;
  handle = x;
  handle.add_(1);
  row.mul_(5);
  EXPECT_THAT(x, HasValues({1, 1, 1, 5, 5, 5}));
  EXPECT_TRUE(handle.is_same(x));
  EXPECT_TRUE(row.is_view() && row.is_alias_of(x) && !row.is_same(x));
  EXPECT_EQ(row.spec(), Spec(Geometry{3, 1, 3}, kFloat32));
  EXPECT_FALSE(x.clone().is_alias_of(x));
}

TEST(Tensor, AViewKeepsItsStorageAlive) {
  const Tensor tail = arange(1000).slice(0, 998);
  const Tensor would_take_the_block = full({1000}, -1);
  EXPECT_THAT(tail, HasValues({998, 999}));
}

TEST(Tensor, AssigningToATemporaryWritesAndToAVariableRebinds) {
  const Tensor x = zeros({3, 2});
  x[0] = 7;
  x[1] = tensor({1, 2});
  Tensor last = x[2];
  last = ones({2});
  EXPECT_THAT(x, HasValues({7, 7, 1, 2, 0, 0}));
}

TEST(Tensor, EachWriteMovesTheVersionOfAllAliasesOnce) {
  const Tensor x = zeros({2, 2}), column = x.t()[0];
  const int64_t before = x._version();
  column.add_(1);
  add_out(x, x, x);
  EXPECT_EQ(x._version(), before + 2);
  EXPECT_EQ(column._version(), before + 2);
}

TEST(Tensor, ZeroDimAndEmptyTensorsBroadcastLikeAnyOther) {
  const Tensor two = scalar_tensor(2), none = ones({0, 3});
  EXPECT_EQ(two.dim(), 0);
  EXPECT_THAT(two * two, HasValues({4}));
  EXPECT_EQ((none + two).sizes(), Dims({0, 3}));
  EXPECT_EQ((none + ones({4, 1, 1})).sizes(), Dims({4, 0, 3}));
  EXPECT_THAT(none.t().contiguous().add_(1), HasValues({}));
}

TEST(Tensor, HoldsMoreDimensionsThanItKeepsInPlace) {
  const Tensor x = arange(4).view({1, 2, 1, 1, 1, 1, 1, 1, 2});
  const Tensor y = x.transpose(1, 8) + x;
  EXPECT_EQ(y.sizes(), x.sizes());
  EXPECT_THAT(y, HasValues({0, 3, 3, 6}));
  EXPECT_EQ(ones(Dims::filled(kMaxRank, 1)).dim(), 64);
}

TEST(Tensor, OperatorsTakeANumberOnEitherSide) {
  const Tensor x = tensor({1.0, 2.0, 4.0});
  EXPECT_THAT(1 - x, HasValues({0, -1, -3}));
  EXPECT_THAT(8 / x, HasValues({8, 4, 2}));
  EXPECT_THAT(-x % 3, HasValues({2, 1, 2}));
  EXPECT_THAT(2 < x, HasValues({0, 0, 1}));
  EXPECT_THAT((x >= 2) & ~(x == 4), HasValues({0, 1, 0}));
  EXPECT_THAT(((x += 1) *= x) /= 2, HasValues({2, 4.5, 12.5}));
}

TEST(Literal, TakesItsSizesFromTheBracesAndItsDTypeFromTheNumbers) {
  EXPECT_EQ(tensor({{1, 2}, {3, 4}}).spec(), Spec(Dims{2, 2}, kInt64));
  EXPECT_EQ(tensor({{1}, {2}}).spec(), Spec(Dims{2, 1}, kInt64));
  EXPECT_EQ(tensor({{1, 2}}).spec(), Spec(Dims{1, 2}, kInt64));
  EXPECT_EQ(tensor({1, 2.5}).spec(), Spec(2, kFloat32));
  EXPECT_EQ(tensor({true, false}).spec(), Spec(2, kBool));
  EXPECT_EQ(tensor({5}).spec(), Spec(1, kInt64));
  EXPECT_EQ(tensor(5).spec(), Spec(Dims(), kInt64));
  EXPECT_EQ(tensor({}).spec(), Spec(Dims{0}, kFloat32));
  EXPECT_EQ(tensor(std::vector<float>{1, 2, 3}).spec(), Spec(3, kFloat32));
}

TEST(Literal, KeepsEveryBitThatItsDTypeCanHold) {
  EXPECT_EQ(tensor(0.1, kFloat64).item<double>(), 0.1);
  EXPECT_THAT(tensor({INT64_MAX, INT64_MIN}).to_vector<int64_t>(),
              ElementsAre(INT64_MAX, INT64_MIN));
  for (const DType dtype : kAllDTypes) {
    EXPECT_THAT(tensor({{0, 1}, {1, 1}}, dtype), HasValues({0, 1, 1, 1})) << dtype;
  }
}

TEST(Literal, RefusesRaggedRowsAndNumbersOutOfRange) {
  EXPECT_EQ(refusal([] {
              tensor({{1, 2}, {3}});
            }),
            "tensor: expected rows of the same sizes, got [2] and [1]");
  EXPECT_EQ(refusal([] {
              tensor({1, 256}, kUInt8);
            }),
            "tensor: 256 lies outside the range of uint8");
}

TEST(Item, ReadsAnyTensorOfOneElementAsTheTypeAskedFor) {
  EXPECT_EQ(arange(6).view({2, 3})[1][2].item<int>(), 5);
  EXPECT_EQ(full({1, 1}, 2.5).item<int64_t>(), 2);
  EXPECT_EQ(full({1}, 0.5, kBFloat16).item(), Scalar(0.5));
  EXPECT_EQ(tensor(true).item(), Scalar(true));
  EXPECT_EQ(refusal([] { ones({2}).item(); }), "item: expected one element, got sizes [2]");
}

TEST(ToVector, ListsElementsInRowMajorOrderWhateverTheStrides) {
  const Tensor x = tensor({{0, 1, 2}, {3, 4, 5}});
  EXPECT_THAT(x.t().to_vector<float>(), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(x[0].to_vector<bool>(), ElementsAre(false, true, true));
}

TEST(DataPtr, PointsAtTheFirstElementOfAView) {
  const Tensor x = zeros({2, 3});
  x[1].data_ptr<float>()[2] = 9;
  EXPECT_THAT(x, HasValues({0, 0, 0, 0, 0, 9}));
  EXPECT_EQ(x[1].const_data_ptr<float>(), x.data_ptr<float>() + 3);
  EXPECT_EQ(refusal([&] { x.data_ptr<double>(); }),
            "data_ptr: expected a tensor of float64, got one of float32");
}

TEST(Accessor, FollowsStridesAndChecksEachIndex) {
  const Tensor x = zeros({2, 3}, kInt32), turned = x.t();
  const auto elements = turned.accessor<int32_t, 2>();
  elements[2][0] = 7;
  EXPECT_THAT(x, HasValues({0, 0, 7, 0, 0, 0}));
  EXPECT_EQ(elements.size(0), 3);
  EXPECT_EQ(refusal([&] { elements[3]; }), "accessor: expected an index from 0 to 2, got 3");
  EXPECT_EQ(refusal([&] { elements[0][-1]; }), "accessor: expected an index from 0 to 1, got -1");
  EXPECT_EQ(refusal([&] { x.accessor<int32_t, 1>(); }),
            "accessor: expected 1 dimensions, got sizes [2, 3]");
  EXPECT_THAT(refusal([&] { x.accessor<float, 2>(); }),
              HasSubstr("expected a tensor of float32, got one of int32"));
}

TEST(FromBlob, SeesAndWritesTheCallersMemory) {
  std::array<double, 6> memory{0, 1, 2, 3, 4, 5};
  const Tensor columns = from_blob(memory.data(), {2, 2}, {1, 3}, kFloat64);
  memory[0] = -1;
  EXPECT_THAT(columns, HasValues({-1, 3, 1, 4}));
  columns.mul_(10);
  EXPECT_THAT(memory, ElementsAre(-10, 10, 2, 30, 40, 5));
}

TEST(FromBlob, CallsTheDeleterOnceWhenTheLastViewGoes) {
  std::array<float, 4> memory{};
  std::vector<void*> deleted;
  Tensor row = from_blob(memory.data(), {2, 2}, [&](void* data) { deleted.push_back(data); })[1];
  EXPECT_THAT(deleted, IsEmpty());
  row = Tensor();
  EXPECT_THAT(deleted, ElementsAre(memory.data()));
}

TEST(FromBlob, ARefusalLeavesTheMemoryWithTheCaller) {
  std::array<float, 4> memory{};
  int deletions = 0;
  const auto wrap = [&](void* data, const Dims& sizes) {
    return refusal([&] { from_blob(data, sizes, [&](void*) { ++deletions; }); });
  };
  EXPECT_EQ(wrap(nullptr, 2), "from_blob: expected memory for sizes [2], got a null pointer");
  EXPECT_EQ(wrap(reinterpret_cast<char*>(memory.data()) + 1, 2),
            "from_blob: expected memory aligned to 4 bytes for float32");
  EXPECT_EQ(wrap(memory.data(), -1), "from_blob: expected sizes that are not negative, got [-1]");
  EXPECT_EQ(wrap(memory.data(), Dims::filled(65, 1)),
            "from_blob: expected at most 64 dimensions, got 65");
  EXPECT_EQ(deletions, 0);
}

TEST(FromBlob, CannotGrow) {
  std::array<float, 2> memory{1, 2};
  const Tensor x = from_blob(memory.data(), {2});
  EXPECT_EQ(refusal([&] { x.resize_({3}); }),
            "resize_: cannot grow 8 bytes of outside memory to 12; clone the tensor first");
  EXPECT_THAT(x, HasValues({1, 2}));
}

TEST(Printing, ShowsElementsThenDTypeAndSizes) {
  EXPECT_EQ(printed(tensor(3)), "3 int64[]");
  EXPECT_EQ(printed(tensor({true, false})), "[ true, false] bool[2]");
  EXPECT_EQ(printed(tensor({{1, -20}, {300, 4}}).t()), "[[  1, 300],\n [-20,   4]]\nint64[2, 2]");
  EXPECT_EQ(printed(arange(4).view({2, 1, 2})), "[[[0, 1]],\n\n [[2, 3]]]\nint64[2, 1, 2]");
  EXPECT_EQ(printed(ones({2, 0})), "[] float32[2, 0]");
  EXPECT_EQ(printed(Tensor()), "undefined tensor");
}

TEST(Printing, PicksOneNotationForAllFloats) {
  EXPECT_EQ(printed(tensor({1.0, 20.0})), "[ 1., 20.] float32[2]");
  EXPECT_EQ(printed(tensor({1.0, 0.25}, kFloat16)), "[1.0000, 0.2500] float16[2]");
  EXPECT_EQ(printed(tensor({1.0, 1e-6})), "[1.0000e+00, 1.0000e-06] float32[2]");
  EXPECT_EQ(printed(tensor({1.0, -kInfinity, std::nan("")})), "[  1., -inf,  nan] float32[3]");
}

TEST(Printing, LeavesOutTheMiddleOfALargeTensor) {
  EXPECT_EQ(printed(arange(2000).view({100, 20})),
            "[[   0,    1,    2, ...,   17,   18,   19],\n"
            " [  20,   21,   22, ...,   37,   38,   39],\n"
            " [  40,   41,   42, ...,   57,   58,   59],\n"
            " ...,\n"
            " [1940, 1941, 1942, ..., 1957, 1958, 1959],\n"
            " [1960, 1961, 1962, ..., 1977, 1978, 1979],\n"
            " [1980, 1981, 1982, ..., 1997, 1998, 1999]]\n"
            "int64[100, 20]");
  EXPECT_EQ(printed(tensor(1).expand({1'000'000'000'000})),
            "[1, 1, 1, ..., 1, 1, 1] int64[1000000000000]");
}

TEST(Printing, WrapsLongRows) {
  std::istringstream lines(printed(arange(200).view({2, 100})));
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) EXPECT_LE(line.size(), 100) << line;
  EXPECT_EQ(count, 13);
}

TEST(Promotion, TwoTensorsMeetInTheNarrowestDTypeThatHoldsBoth) {
  constexpr DType b = kBool, u8 = kUInt8, i8 = kInt8, i16 = kInt16, i32 = kInt32, i64 = kInt64,
                  f16 = kFloat16, b16 = kBFloat16, f32 = kFloat32, f64 = kFloat64;
  // The first row and column also name the operands.
  // clang-format off
  constexpr DType kExpected[][std::size(kAllDTypes)]{
      {b,   u8,  i8,  i16, i32, i64, f16, b16, f32, f64},
      {u8,  u8,  i16, i16, i32, i64, f16, b16, f32, f64},
      {i8,  i16, i8,  i16, i32, i64, f16, b16, f32, f64},
      {i16, i16, i16, i16, i32, i64, f16, b16, f32, f64},
      {i32, i32, i32, i32, i32, i64, f16, b16, f32, f64},
      {i64, i64, i64, i64, i64, i64, f16, b16, f32, f64},
      {f16, f16, f16, f16, f16, f16, f16, f32, f32, f64},
      {b16, b16, b16, b16, b16, b16, f32, b16, f32, f64},
      {f32, f32, f32, f32, f32, f32, f32, f32, f32, f64},
      {f64, f64, f64, f64, f64, f64, f64, f64, f64, f64}};
  // clang-format on
  for (const auto& row : kExpected) {
    for (std::size_t column = 0; column < std::size(row); ++column) {
      const Tensor product = ones({1}, row[0]) * ones({1}, kExpected[0][column]);
      EXPECT_EQ(product.dtype(), row[column]) << row[0] << " * " << kExpected[0][column];
      EXPECT_THAT(product, HasValues({1}));
    }
  }
}

TEST(Promotion, NumbersAndZeroDimTensorsCountOnlyFromAHigherCategory) {
  const Tensor integers = ones({2}, kInt32), halves = ones({2}, kFloat16);
  EXPECT_EQ((integers + 1).dtype(), kInt32);
  EXPECT_EQ((integers + 0.5).dtype(), kFloat32);
  EXPECT_EQ((integers + tensor(1)).dtype(), kInt32);
  EXPECT_EQ((integers + tensor(1, kFloat64)).dtype(), kFloat64);
  EXPECT_EQ((halves + tensor(1, kFloat64)).dtype(), kFloat16);
  EXPECT_EQ((ones({2}, kBool) + 1).dtype(), kInt64);
  EXPECT_EQ((integers / integers).dtype(), kFloat32);
}

TEST(Promotion, AWriteNarrowsWithinACategory) {
  EXPECT_THAT(full({1}, 200, kUInt8).add_(tensor({100})), HasValues({44}));
  EXPECT_THAT(ones({1}, kFloat16).add_(tensor({1e-9}, kFloat64)), HasValues({1}));
}

// Neighbouring codes are neighbouring numbers, so a tie lies halfway between two codes.
template <class T>
void expect_round_trips_and_ties_to_even(int largest_finite) {
  const auto value = [](int code) -> float {
    return std::bit_cast<T>(static_cast<uint16_t>(code));
  };
  for (int code = 0; code < largest_finite; ++code) {
    const float tie = value(code) + (value(code + 1) - value(code)) / 2;
    ASSERT_EQ(T(value(code)).bits, code);
    ASSERT_EQ(T(-value(code)).bits, code | 0x8000);
    ASSERT_EQ(T(tie).bits, code + code % 2);
    ASSERT_EQ(T(std::nextafter(tie, 0.0F)).bits, code);
  }
  EXPECT_EQ(value(largest_finite + 1), kInfinity);
  EXPECT_EQ(T(std::numeric_limits<float>::max()), kInfinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(std::nanf("")))));
}

TEST(Halves, RoundToNearestWithTiesToEven) {
  EXPECT_EQ(Half(1).bits, 0x3C00);
  EXPECT_EQ(Half(0x1p-24F).bits, 1);
  expect_round_trips_and_ties_to_even<Half>(0x7BFF);
  EXPECT_EQ(BFloat16(1).bits, 0x3F80);
  expect_round_trips_and_ties_to_even<BFloat16>(0x7F7F);
}

TEST(Literal, VectorGivesItsDTypeEvenIfEmpty) {
  EXPECT_EQ(tensor(std::vector<int64_t>()).dtype(), kInt64);
  EXPECT_EQ(tensor(std::vector<std::uint8_t>{1}).dtype(), kUInt8);
  EXPECT_EQ(tensor(std::vector<double>{1}).dtype(), kFloat32);
}

TEST(Item, RefusesAnIntegerThatCannotHoldTheValue) {
  EXPECT_EQ(tensor(-2.9).item<int>(), -2);
  EXPECT_EQ(tensor(INT64_MIN).item<int64_t>(), INT64_MIN);
  EXPECT_EQ(refusal([] { tensor(3000000000LL).item<int>(); }),
            "item: 3000000000 lies outside the range of this 32-bit integer");
  EXPECT_THROW(tensor(std::numeric_limits<float>::quiet_NaN()).item<int64_t>(), Error);
}

TEST(Device, PrintsItsName) {
  std::ostringstream stream;
  stream << ones(1).device() << ' ' << kMeta;
  EXPECT_EQ(stream.str(), "cpu meta");
}

}  // namespace
}  // namespace limpid::test
