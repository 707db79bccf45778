#include "support/matchers.h"

namespace limpid::test {
namespace {

using namespace indexing;

Tensor counting(const Dims& sizes, DType dtype = kFloat32) {
  return arange(product(sizes), dtype).view(sizes).clone();
}

std::string described(const Tensor& tensor) {
  return testing::PrintToString(tensor.sizes().vec()) + " " +
         testing::PrintToString(tensor.to_vector<int64_t>());
}

// Puts back the number of threads.
struct Threads {
  explicit Threads(int count) { set_num_threads(count); }
  ~Threads() { set_num_threads(before); }
  int before = get_num_threads();
};

TEST(TensorIndex, IntegersSlicesNoneAndEllipsisGiveAView) {
  const Tensor x = counting({2, 3, 4});
  const Tensor part = x.index({-1, None, Ellipsis, Slice(1, None, 2)});
  EXPECT_EQ(described(part), "{ 1, 3, 2 } { 13, 15, 17, 19, 21, 23 }");
  EXPECT_TRUE(part.is_alias_of(x));
  EXPECT_EQ(described(x.index({"...", 0, Slice(-2)})), "{ 2, 2 } { 2, 3, 14, 15 }");
  EXPECT_EQ(described(x.index({Slice(5, 9)})), "{ 0, 3, 4 } {}");
  EXPECT_TRUE(x.index({Slice()}).is_alias_of(x));
  EXPECT_FALSE(x.index({Slice()}).is_same(x));
}

TEST(TensorIndex, TensorsSideBySideKeepTheirPlaceAndTensorsApartComeFirst) {
  const Tensor x = counting({2, 3, 4}), two = tensor({1, 0});
  EXPECT_EQ(described(x.index({Slice(), two, tensor({-1, 0})})), "{ 2, 2 } { 7, 0, 19, 12 }");
  EXPECT_EQ(described(x.index({two, Slice(), tensor({-1, 0})})),
            "{ 2, 3 } { 15, 19, 23, 0, 4, 8 }");
  EXPECT_EQ(described(x.index({two.view({2, 1}), two, 3})), "{ 2, 2 } { 19, 15, 7, 3 }");
  EXPECT_EQ(x.index({Slice(), two, None, two}).sizes(), (Dims{2, 2, 1}));
}

TEST(TensorIndex, A0DimTensorGivesTheSizesThatAnIntegerDoes) {
  const Tensor x = counting({2, 3, 4}), one = tensor(1), columns = tensor({3, 0});
  EXPECT_EQ(described(x.index({1, Slice(), columns})), "{ 3, 2 } { 15, 12, 19, 16, 23, 20 }");
  EXPECT_EQ(described(x.index({one, Slice(), columns})), described(x.index({1, Slice(), columns})));
  EXPECT_EQ(described(x.index({Slice(), tensor({2}), None, one})), "{ 2, 1, 1 } { 9, 21 }");
  EXPECT_EQ(described(x.index({one, Slice(), tensor(-1)})), "{ 3 } { 15, 19, 23 }");
  x.index_put_({one, Slice(), columns}, tensor({-1.0, -2.0}));
  EXPECT_THAT(x[1], HasValues({-2, 13, 14, -1, -2, 17, 18, -1, -2, 21, 22, -1}));
}

TEST(TensorIndex, AMaskCoversAsManyDimensionsAsItHas) {
  const Tensor x = counting({2, 2, 3}), mask = tensor({{true, false}, {false, true}});
  EXPECT_EQ(described(x.index({mask})), "{ 2, 3 } { 0, 1, 2, 9, 10, 11 }");
  EXPECT_EQ(described(x.index({mask, -1})), "{ 2 } { 2, 11 }");
  EXPECT_EQ(described(x.index({mask, tensor({1, 0})})), "{ 2 } { 1, 9 }");
  EXPECT_EQ(described(x.index({Ellipsis, x[0] > 3})), "{ 2, 2 } { 4, 5, 10, 11 }");
  EXPECT_EQ(described(x.masked_select(tensor({true, false, false}))), "{ 4 } { 0, 3, 6, 9 }");
  EXPECT_EQ(described(tensor(7).masked_select(tensor(true))), "{ 1 } { 7 }");
}

TEST(TensorIndex, ABoolAddsADimensionOfOneOrNone) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(x.index({true}).sizes(), (Dims{1, 2, 3}));
  EXPECT_EQ(x.index({Slice(), false}).sizes(), (Dims{2, 0, 3}));
  EXPECT_EQ(x.index({tensor(true), tensor({0, 1})}).sizes(), (Dims{2, 3}));
  x.index_put_({false}, 9).index_put_({1, tensor(true)}, 7);
  EXPECT_THAT(x, HasValues({0, 1, 2, 7, 7, 7}));
}

TEST(TensorIndex, WritesGoThroughTheViewAndBroadcast) {
  const Tensor x = zeros({3, 4});
  x.index_put_({0}, 1).index_put_({Slice(1), tensor({0, -1})}, tensor({{{2.0}, {3.0}}}));
  x.index_put_({2, Slice(1, 3)}, tensor({{4, 5}})).index_put_({x == 0}, tensor({6.0, 7.0}));
  EXPECT_THAT(x, HasValues({1, 1, 1, 1, 2, 6, 7, 2, 3, 4, 5, 3}));
}

TEST(TensorIndex, SaysWhatIsWrongWithAnIndex) {
  const Tensor x = zeros({2, 3});
  EXPECT_EQ(refusal([&] {
              x.index({0, 0, 0});
            }),
            "index: expected indexes for at most 2 dimensions, got 3");
  EXPECT_EQ(refusal([&] {
              x.index({Slice(), tensor({-4})});
            }),
            "index: index -4 is out of range for dimension 1 of size 3");
  EXPECT_EQ(refusal([&] { x.index({tensor({true})}); }),
            "index: a mask of sizes [1] does not match sizes [2, 3] at dimension 0");
  EXPECT_EQ(refusal([&] { x.index({x}); }),
            "index: expected indices of int64, int32 or bool, got float32");
  EXPECT_THAT(refusal([&] { x.index({Tensor()}); }), HasSubstr("an undefined one"));
  EXPECT_THAT(refusal([&] { x.index({".."}); }), HasSubstr("the only text"));
}

TEST(IndexedWrites, TheLastOfDuplicateIndexesWins) {
  const Tensor at = tensor({1, 0, 1}), values = tensor({5, 6, 7}), x = zeros(2, kInt64);
  EXPECT_THAT(index_put(x, {at}, values), HasValues({6, 7}));
  EXPECT_THAT(x.index_copy(0, at, values), HasValues({6, 7}));
  EXPECT_THAT(x.scatter(0, at, values), HasValues({6, 7}));
  // Last in row-major order, whatever the order in memory.
  EXPECT_THAT(index_put(x, {tensor({{0, 1}, {1, 0}}).t()}, tensor({{1, 2}, {3, 4}}).t()),
              HasValues({4, 2}));
}

TEST(IndexedWrites, DuplicateIndexesAllAccumulateInEveryDType) {
  for (const DType dtype : kAllDTypes) {
    const Tensor at = tensor({2, 0, 2}), x = zeros(3, dtype), values = ones(3, dtype);
    const auto sums = HasValues({1, 0, dtype == kBool ? 1.0 : 2.0});
    EXPECT_THAT(index_put(x, {at}, values, true), sums) << dtype;
    EXPECT_THAT(x.index_add(0, at, values), sums) << dtype;
    EXPECT_THAT(x.scatter_add(0, at, values), sums) << dtype;
  }
}

TEST(IndexedWrites, ARefusedWriteChangesNothing) {
  const Tensor x = counting({3}), bad = tensor({0, 3}), values = ones(2), out = zeros(2);
  const std::function<void()> writes[]{
      [&] { x.index_put_({bad}, values); },    [&] { x.index_copy_(0, bad, values); },
      [&] { x.index_add_(0, bad, values); },   [&] { x.index_fill_(0, bad, 9); },
      [&] { x.scatter_(0, bad, values); },     [&] { x.scatter_(0, bad, 9); },
      [&] { x.scatter_add_(0, bad, values); }, [&] { gather_out(out, x + 1, 0, bad); }};
  for (const auto& write : writes) {
    EXPECT_THAT(refusal(write), HasSubstr(": index 3 is out of range for dimension 0 of size 3"));
  }
  EXPECT_EQ(refusal([&] { x.index_put_({x >= 0}, values); }),
            "index_put_: cannot broadcast values of sizes [2] to the indexed sizes [3]");
  EXPECT_THAT(refusal([&] {
                x.index_copy_(0, tensor({INT64_MIN, INT64_MAX}), values);
              }),
              HasSubstr("out of range"));
  EXPECT_THAT(x, HasValues({0, 1, 2}));
  EXPECT_THAT(out, HasValues({0, 0}));
  EXPECT_EQ(x._version(), 0);
}

TEST(IndexedWrites, OperandsThatOverlapTheDestinationAreReadFirst) {
  const Tensor x = tensor({1, 2, 0}), mask = tensor({true, true, false});
  EXPECT_THAT(x.scatter_(0, x, x), HasValues({0, 1, 2}));
  EXPECT_THAT(x.index_put_({tensor({1, 2})}, x.slice(0, 0, 2)), HasValues({0, 0, 1}));
  EXPECT_THAT(mask.index_put_({mask}, false), HasValues({0, 0, 0}));
}

TEST(IndexedWrites, AMaskedWriteNeedsNoCountOnMeta) {
  const Tensor x = zeros({4, 3}, kMeta), mask = zeros(4, dtype(kBool).device(kMeta));
  EXPECT_EQ(index_put(x, {mask}, zeros({2, 3}, kMeta)).sizes(), (Dims{4, 3}));
  EXPECT_THAT(refusal([&] {
                index_put(x, {mask}, zeros({2, 2}, kMeta));
              }),
              HasSubstr("cannot broadcast values"));
  EXPECT_THAT(refusal([&] { x.index({mask}); }), HasSubstr("sizes depend on values"));
}

// Sizes at which the work is shared, along the outer dimension or along the rows.
class LargeIndexing : public testing::TestWithParam<int> {
 protected:
  static constexpr int64_t kRows = 301, kColumns = 523;

  // A [kRows, kColumns] array of `element(row, column)`.
  template <class Element>
  static std::vector<float> tabulated(const Element& element) {
    std::vector<float> all;
    for (int64_t i = 0; i < kRows * kColumns; ++i)
      all.push_back(element(i / kColumns, i % kColumns));
    return all;
  }
  float at(int64_t row, int64_t column) const { return values[row * kColumns + column]; }

  const Threads threads{GetParam()};
  const Tensor x = randn({kRows, kColumns});
  const std::vector<float> values = x.to_vector<float>();
};
INSTANTIATE_TEST_SUITE_P(Threads, LargeIndexing, testing::Values(1, 4));

TEST_P(LargeIndexing, ReadsAgreeWithPlainLoops) {
  const Tensor rows = randint(kRows, kRows), each = randint(kColumns, {kRows, kColumns});
  const auto row = rows.to_vector<int64_t>(), column = each.to_vector<int64_t>();
  const auto by_row = tabulated([&](int64_t i, int64_t j) { return at(row[i], j); });
  EXPECT_EQ(x.index_select(0, rows).to_vector<float>(), by_row);
  EXPECT_EQ(embedding(x, rows.view({7, -1}).to(kInt32)).to_vector<float>(), by_row);
  EXPECT_EQ(x.t().index({Slice(), rows - kRows}).t().to_vector<float>(), by_row);
  EXPECT_EQ(x.gather(1, each).to_vector<float>(),
            tabulated([&](int64_t i, int64_t j) { return at(i, column[i * kColumns + j]); }));
  EXPECT_EQ(x.index({rows.unsqueeze(1), each}).to_vector<float>(),
            tabulated([&](int64_t i, int64_t j) { return at(row[i], column[i * kColumns + j]); }));
}

TEST_P(LargeIndexing, WritesWithDuplicatesHappenInOrder) {
  const Tensor rows = randint(9, kRows), spread = rows.unsqueeze(1).expand({kRows, kColumns});
  const auto row = rows.to_vector<int64_t>();
  std::vector<float> sums(9 * kColumns), last = sums;
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    const int64_t place = row[i / kColumns] * kColumns + i % kColumns;
    sums[place] += last[place] = values[i];
  }
  const Tensor blank = zeros({9, kColumns});
  EXPECT_EQ(blank.index_add(0, rows, x).to_vector<float>(), sums);
  EXPECT_EQ(blank.scatter_add(0, spread, x).to_vector<float>(), sums);
  EXPECT_EQ(index_put(blank.t(), {Tensor(), rows}, x.t(), true).t().to_vector<float>(), sums);
  EXPECT_EQ(blank.index_copy(0, rows, x).to_vector<float>(), last);
  EXPECT_EQ(blank.scatter(0, spread.contiguous(), x).to_vector<float>(), last);
}

TEST_P(LargeIndexing, MasksListTheirElementsInRowMajorOrder) {
  std::vector<int64_t> places;
  std::vector<float> chosen;
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    if (values[i] <= 1) continue;
    places.insert(places.end(), {i / kColumns, i % kColumns});
    chosen.push_back(values[i]);
  }
  const Tensor mask = (x > 1).t().contiguous().t();
  EXPECT_EQ(mask.nonzero().to_vector<int64_t>(), places);
  EXPECT_EQ(x.masked_select(mask).to_vector<float>(), chosen);
  EXPECT_EQ(zeros({kColumns, kRows}).t().index_put_({mask}, tensor(chosen)).to_vector<float>(),
            tabulated([&](int64_t i, int64_t j) { return at(i, j) > 1 ? at(i, j) : 0; }));
}

TEST_P(LargeIndexing, ArrangementsAgreeWithPlainLoops) {
  const auto check = [](const Tensor& got, const auto& element) {
    EXPECT_EQ(got.to_vector<float>(), tabulated(element));
  };
  check(x.flip({0, 1}), [&](int64_t i, int64_t j) { return at(kRows - 1 - i, kColumns - 1 - j); });
  check(x.roll({-5, 530}, {0, 1}),
        [&](int64_t i, int64_t j) { return at((i + 5) % kRows, (j + kColumns - 7) % kColumns); });
  check(x.tril(3), [&](int64_t i, int64_t j) { return j - i <= 3 ? at(i, j) : 0; });
  check(x.t().contiguous().t().triu_(-2),
        [&](int64_t i, int64_t j) { return j - i >= -2 ? at(i, j) : 0; });
  check(x.slice(0, 0, 7).repeat({43, 1}), [&](int64_t i, int64_t j) { return at(i % 7, j); });
  check(constant_pad_nd(x, {2, -2, -1, 1}, 9),
        [&](int64_t i, int64_t j) { return j < 2 || i == kRows - 1 ? 9 : at(i + 1, j - 2); });
  check(stack(x.unbind(1), 1), [&](int64_t i, int64_t j) { return at(i, j); });
}

TEST(Arrangements, ExtremeAmountsAreTakenOrRefusedWithoutOverflow) {
  const Tensor x = counting({2, 2}) + 1;
  EXPECT_THAT(x.tril(INT64_MAX), HasValues({1, 2, 3, 4}));
  EXPECT_THAT(x.tril(INT64_MIN), HasValues({0, 0, 0, 0}));
  EXPECT_THAT(x.triu(INT64_MAX), HasValues({0, 0, 0, 0}));
  EXPECT_THAT(x.roll(INT64_MIN + 1), HasValues({4, 1, 2, 3}));
  EXPECT_THAT(refusal([&] { x.repeat({INT64_MAX, 1}); }), HasSubstr("overflows"));
  EXPECT_THAT(refusal([&] { constant_pad_nd(x, {INT64_MAX, 1}); }), HasSubstr("overflows"));
}

TEST(Arrangements, CatPromotesAndMayWriteOverItsOperands) {
  EXPECT_EQ(cat({tensor({1}), zeros(0, kFloat64), tensor({true})}).dtype(), kFloat64);
  const Tensor x = counting({4});
  EXPECT_THAT(cat_out(x, {x.slice(0, 1), x.slice(0, 0, 1)}), HasValues({1, 2, 3, 0}));
}

}  // namespace
}  // namespace limpid::test
