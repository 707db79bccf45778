// The loop engine on raw memory, against index arithmetic done one element at a time.
#include "kernels/loops/strided_loop.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/every_level.h"

namespace limpid::kernels {
namespace {

using testing::ElementsAre;
using Ints = std::vector<int64_t>;
using Engine = EveryLevel;
INSTANTIATE_TEST_SUITE_P(, Engine, available_levels(), level_name);

// Short and long rows, ragged and whole blocks, and enough elements for threads.
const Ints kShapes[]{{},          {0, 3},    {5},       {2500},
                     {3, 1, 4},   {700, 3},  {3, 700},  {37, 45},
                     {128, 128},  {2, 1100}, {5, 6, 7}, {2, 3, 2, 3, 2, 2, 3, 2, 2, 2},
                     {3, 70, 330}};

// Random bytes in a random layout: permuted, with gaps, and perhaps broadcast.
struct Array {
  DType dtype;
  Ints sizes, strides;
  std::vector<std::uint8_t> bytes;

  Array(DType element, const Ints& shape, std::mt19937& random, bool may_repeat)
      : dtype(element), sizes(shape), strides(shape.size()) {
    Ints order(sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0) std::shuffle(order.begin(), order.end(), random);
    int64_t span = random() % 6 == 0 ? 2 : 1;
    for (const int64_t dim : order) {
      if (may_repeat && random() % 5 == 0) continue;
      strides[dim] = span;
      span *= sizes[dim] + (random() % 6 == 0 ? 1 : 0);
    }
    bytes.resize(span * element_size(dtype));
    for (std::uint8_t& byte : bytes) byte = random();
  }

  Layout layout() const { return {dtype, sizes, strides}; }
  int64_t count() const { return std::reduce(sizes.begin(), sizes.end(), 1L, std::multiplies{}); }

  std::uint8_t* at(int64_t index) {
    int64_t offset = 0;
    for (std::size_t dim = sizes.size(); dim-- > 0; index /= sizes[dim]) {
      offset += index % sizes[dim] * strides[dim];
    }
    return bytes.data() + offset * element_size(dtype);
  }

  template <class T>
  T& element(int64_t index) {
    return *reinterpret_cast<T*>(at(index));
  }
};

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values, DType from = dtype_of<From>,
                          DType to = dtype_of<To>) {
  std::vector<To> result(values.size());
  const Ints sizes{std::ssize(values)}, strides{1};
  strided_copy(result.data(), {to, sizes, strides}, values.data(), {from, sizes, strides});
  return result;
}

TEST(LoopNest, OrdersLoopsByStrideAndMergesNeighbours) {
  const Ints sizes{4, 1, 2, 3}, permuted{1, 99, 12, 4}, row_sizes{4, 1, 1, 1}, ones{1, 1, 1, 1};
  const Layout layouts[]{{kFloat32, sizes, permuted}, {kUInt8, row_sizes, ones}};
  const LoopNest nest(sizes, layouts);
  EXPECT_EQ(nest.depth(), 2);
  EXPECT_THAT((Ints{nest.size(0), nest.stride(0, 0), nest.stride(0, 1)}), ElementsAre(4, 4, 1));
  EXPECT_THAT((Ints{nest.size(1), nest.stride(1, 0), nest.stride(1, 1)}), ElementsAre(6, 16, 0));
}

TEST(LoopNest, LogicalOrderVisitsAnyRangeInRowMajorOrder) {
  const Ints sizes{3, 3}, strides{1, 3};
  const Layout layouts[]{{kUInt8, sizes, strides}};
  const LoopNest nest(sizes, layouts, LoopNest::Order::Logical);
  Ints visited;
  nest.for_each_run(1, 7, [&](const int64_t* offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i) visited.push_back(offsets[0] + i * nest.stride(0, 0));
  });
  EXPECT_THAT(visited, ElementsAre(3, 6, 1, 4, 7, 2));
}

TEST_P(Engine, CopyMovesBitsAndLeavesTheGapsAlone) {
  std::mt19937 random(1);
  for (const Ints& shape : kShapes) {
    for (const DType dtype : kAllDTypes) {
      Array to(dtype, shape, random, false), from(dtype, shape, random, true), expected = to;
      for (int64_t i = 0, n = to.count(); i < n; ++i) {
        std::memcpy(expected.at(i), from.at(i), element_size(dtype));
      }
      strided_copy(to.bytes.data(), to.layout(), from.bytes.data(), from.layout());
      ASSERT_TRUE(to.bytes == expected.bytes) << dtype << testing::PrintToString(shape);
    }
  }
}

TEST_P(Engine, CopyTransposesRepeatsAndMovesRowsAroundTheWidthsOfVectors) {
  std::mt19937 random(3);
  for (const DType dtype : {kUInt8, kFloat16, kFloat32, kInt64}) {
    for (const int64_t rows : {2, 3, 5, 17}) {
      for (const int64_t columns : {2, 3, 4, 7, 9, 17, 33, 70, 128}) {
        Array to(dtype, {rows, columns}, random, false),
            from(dtype, {rows + 1, columns + 1}, random, false);
        to.strides = {columns, 1};
        from.sizes = to.sizes;
        for (const Ints& strides :
             {Ints{1, rows}, Ints{1, rows + 1}, Ints{1, 0}, Ints{columns + 1, 1}}) {
          from.strides = strides;
          Array expected = to;
          for (int64_t i = 0; i < rows * columns; ++i)
            std::memcpy(expected.at(i), from.at(i), element_size(dtype));
          strided_copy(to.bytes.data(), to.layout(), from.bytes.data(), from.layout());
          ASSERT_TRUE(to.bytes == expected.bytes) << dtype << ' ' << rows << " by " << columns;
        }
      }
    }
  }
}

TEST_P(Engine, CopyConvertsBetweenAnyLayouts) {
  std::mt19937 random(2);
  for (const Ints& shape : kShapes) {
    for (int trial = 0; trial < 4; ++trial) {
      Array to(kFloat64, shape, random, false), from(kInt32, shape, random, true), expected = to;
      for (int64_t i = 0, n = to.count(); i < n; ++i) {
        expected.element<double>(i) = from.element<int>(i);
      }
      strided_copy(to.bytes.data(), to.layout(), from.bytes.data(), from.layout());
      ASSERT_TRUE(to.bytes == expected.bytes) << testing::PrintToString(shape);
    }
  }
}

TEST_P(Engine, TilesReachEveryElementOfSeveralOutputsOnce) {
  std::mt19937 random(3);
  for (const Ints& shape : kShapes) {
    for (int trial = 0; trial < 6; ++trial) {
      Array total(kInt32, shape, random, false), wide(kInt64, shape, random, false);
      Array x(kInt32, shape, random, true), y(kUInt8, shape, random, true);
      Array expected_total = total, expected_wide = wide;
      for (int64_t i = 0, n = total.count(); i < n; ++i) {
        expected_total.element<int>(i) ^= x.element<int>(i);
        expected_wide.element<int64_t>(i) = x.element<int>(i) & *y.at(i);
      }
      const Layout layouts[]{total.layout(), wide.layout(), total.layout(), x.layout(), y.layout()};
      void* const data[]{total.bytes.data(), wide.bytes.data(), total.bytes.data(), x.bytes.data(),
                         y.bytes.data()};
      const std::vector<DType> dtypes(5, kInt32);
      StridedLoop(shape, layouts, dtypes, 2).run(data, [](void* const* tiles, int64_t count) {
        EXPECT_LE(count, kTile);
        const auto tile = [&](int k) { return static_cast<int*>(tiles[k]); };
        for (int64_t i = 0; i < count; ++i) {
          tile(0)[i] = tile(2)[i] ^ tile(3)[i];
          tile(1)[i] = tile(3)[i] & tile(4)[i];
        }
      });
      ASSERT_TRUE(total.bytes == expected_total.bytes) << testing::PrintToString(shape);
      ASSERT_TRUE(wide.bytes == expected_wide.bytes) << testing::PrintToString(shape);
    }
  }
}

TEST_P(Engine, SmallWholeNumbersSurviveEveryPairOfDTypes) {
  std::vector<double> values(41);
  std::iota(values.begin(), values.end(), 0);
  std::vector<double> truths(41, 1);
  truths[0] = 0;
  for (const DType first : kAllDTypes) {
    for (const DType second : kAllDTypes) {
      // A vector of doubles has room for any dtype.
      const auto there =
          converted<double>(converted<double>(values, kDouble, first), first, second);
      EXPECT_EQ(converted<double>(there, second, kDouble),
                first == kBool || second == kBool ? truths : values)
          << first << " to " << second;
    }
  }
}

TEST_P(Engine, ConversionsThatCppLeavesUndefinedHaveOneResult) {
  const std::vector<float> x{-1.9F, 300.5F, 3e9F, 1e30F, -HUGE_VALF, NAN};
  constexpr int kMin = std::numeric_limits<int>::min();
  constexpr int64_t kLongMin = std::numeric_limits<int64_t>::min();
  EXPECT_THAT(converted<int>(x), ElementsAre(-1, 300, kMin, kMin, kMin, kMin));
  EXPECT_THAT(converted<int64_t>(x), ElementsAre(-1, 300, 3e9, kLongMin, kLongMin, kLongMin));
  EXPECT_THAT(converted<std::uint8_t>(x), ElementsAre(255, 44, 0, 0, 0, 0));
  EXPECT_THAT(converted<int>(std::vector<std::uint8_t>{0, 2, 255}, kBool), ElementsAre(0, 1, 1));
}

template <class Narrow>
void expect_conversions_of_the_scalar_type() {
  std::vector<Narrow> all(65536);
  for (int bits = 0; bits < 65536; ++bits) all[bits].bits = bits;
  std::vector<float> wide = converted<float>(all);
  const auto same = [](float a, float b) {
    return std::isnan(a) ? std::isnan(b) : std::bit_cast<int>(a) == std::bit_cast<int>(b);
  };
  for (int i = 0; i < 65536; ++i) ASSERT_TRUE(same(wide[i], all[i])) << i;
  for (int i = 1; i < 65536; ++i) wide.push_back(wide[i - 1] / 2 + wide[i] / 2);  // The ties.
  const std::vector<Narrow> narrowed = converted<Narrow>(wide);
  for (std::size_t i = 0; i < wide.size(); ++i)
    ASSERT_TRUE(same(narrowed[i], Narrow(wide[i]))) << i;
}

TEST_P(Engine, SixteenBitFloatsRoundToNearestEven) {
  expect_conversions_of_the_scalar_type<Half>();
  expect_conversions_of_the_scalar_type<BFloat16>();
}

}  // namespace
}  // namespace limpid::kernels
