// Bad input gets the same Error in eager mode and under both guards, and changes nothing.
#include <array>

#include "support/matchers.h"

namespace limpid::test {
namespace {

constexpr int64_t kHuge = int64_t{1} << 62;

struct Misuse {
  /// `x` is float32[2, 3].
  void (*attempt)(const Tensor& x);
  const char* message;
};

class Refusals : public ::testing::TestWithParam<std::optional<Remove>> {
 protected:
  static void expect_refused(std::initializer_list<Misuse> misuses) {
    for (const Misuse& misuse : misuses) {
      SCOPED_TRACE(misuse.message);
      const Tensor x = arange(6.0).view({2, 3});
      std::optional<FunctionalizeGuard> guard;
      if (GetParam()) guard.emplace(*GetParam());
      x[0].add_(10);  // Still pending under a guard, and it must stand.
      const int64_t version = x._version();
      EXPECT_EQ(refusal([&] { misuse.attempt(x); }), misuse.message);
      EXPECT_THAT(x, HasValues({10, 11, 12, 3, 4, 5}));
      guard.reset();
      EXPECT_THAT(x, HasValues({10, 11, 12, 3, 4, 5}));
      EXPECT_EQ(x.spec(), Spec(Dims{2, 3}, kFloat32));
      EXPECT_EQ(x._version(), version);
    }
  }
};

std::string way_name(const ::testing::TestParamInfo<std::optional<Remove>>& info) {
  return std::array{"Eager", "Mutations", "MutationsAndViews"}[info.index];
}

INSTANTIATE_TEST_SUITE_P(, Refusals,
                         ::testing::Values(std::nullopt, Remove::Mutations,
                                           Remove::MutationsAndViews),
                         way_name);

using X = const Tensor&;

TEST_P(Refusals, BadShapes) {
  expect_refused({
      {[](X x) { x + x.t(); }, "add.Tensor: cannot broadcast sizes [2, 3] with [3, 2]"},
      {[](X x) { x[0].add_(x); },
       "add_.Tensor: cannot write a result of sizes [2, 3] to a tensor of sizes [3]"},
      {[](X x) { x.copy_(x.t()); }, "copy_: cannot broadcast a source of sizes [3, 2] to [2, 3]"},
      {[](X x) { x.fill_(x[0]); }, "fill_: expected a 0-dim value, got sizes [3]; use copy_"},
      {[](X x) { add_out(x, ones({4}), ones({5})); },
       "add.Tensor.out: cannot broadcast sizes [4] with [5]"},
      {[](X x) { x.t().view({6}); },
       "view: cannot see sizes [3, 2] with strides [1, 3] as [6] without a copy; use reshape"},
      {[](X x) {
         x.reshape({4, -1});
       },
       "reshape: cannot arrange 6 elements as sizes [4, -1]"},
      {[](X x) {
         x.view({-1, -1});
       },
       "view: expected at most one -1, got sizes [-1, -1]"},
      {[](X x) {
         x.expand({4, 3});
       },
       "expand: cannot expand sizes [2, 3] to [4, 3]; only a size of 1 can grow"},
      {[](X x) { x.resize_({-2}); }, "resize_: expected sizes that are not negative, got [-2]"},
      {[](X x) {
         x.split_with_sizes({1, 1}, 1);
       },
       "split_with_sizes: expected lengths that add up to 3, got [1, 1]"},
      {[](X x) { x.select_scatter(x, 0, 0); },
       "select_scatter: expected a source of sizes [3], got [2, 3]"},
      {[](X x) { x.item(); }, "item: expected one element, got sizes [2, 3]"},
  });
}

TEST_P(Refusals, BadDimensions) {
  expect_refused({
      {[](X x) { x.size(2); }, "size: a tensor of sizes [2, 3] has no dimension 2"},
      {[](X x) { x.transpose_(0, -3); }, "transpose_: expected a dimension from -2 to 1, got -3"},
      {[](X x) { x.unsqueeze_(3); }, "unsqueeze_: expected a dimension from -3 to 2, got 3"},
      {[](X x) {
         x.permute({1, -1});
       },
       "permute: expected each dimension once, got [1, -1]"},
      {[](X x) { x.diagonal(0, 1, 1); },
       "diagonal: expected two different dimensions, got 1 and 1"},
      {[](X x) { x.flatten(1, 0); }, "flatten: expected dimension 1 to come no later than 0"},
      {[](X x) { x[0][0][0]; }, "select.int: expected at least 1 dimension, got a 0-dim tensor"},
      {[](X x) { x.resize_(Dims::filled(65, 1)); },
       "resize_: expected at most 64 dimensions, got 65"},
  });
}

TEST_P(Refusals, BadDTypes) {
  expect_refused({
      {[](X x) { x.view(kInt32).add_(0.5); },
       "add_.Scalar: cannot write a float32 result to a tensor of int32"},
      {[](X x) { x.fill_(1e300); }, "fill_.Scalar: 1e+300 lies outside the range of float32"},
      {[](X x) { x.masked_fill_(x, 0); }, "masked_fill_.Scalar: expected a bool mask, got float32"},
      {[](X x) { x.set_(arange(2)); },
       "set_.source_Tensor: expected a source of float32, got int64"},
      {[](X x) { -(x > 0); },
       "neg: expected numbers, got bool; convert with to(), or use a logical operator"},
      {[](X x) { x.view(kFloat64); },
       "view.dtype: cannot see float32[2, 3] as float64: the last dimension must hold a whole "
       "number of those"},
  });
}

TEST_P(Refusals, BadIndexes) {
  expect_refused({
      {[](X x) { x[2] = 0; },
       "select.int: index 2 is out of range for dimension 0 of sizes [2, 3]"},
      {[](X x) { x.select(1, INT64_MIN); },
       "select.int: index -9223372036854775808 is out of range for dimension 1 of sizes [2, 3]"},
      {[](X x) { x.narrow(1, 2, 2); },
       "narrow: cannot take 2 elements from 2 on in dimension 1 of sizes [2, 3]"},
      {[](X x) { x.slice(0, 0, 2, -1); },
       "slice.Tensor: expected a positive step, got -1; to reverse, use flip"},
      {[](X x) { x.as_strided_({2}, {1}, 5); },
       "as_strided_: sizes [2] with strides [1] and offset 5 need 28 bytes, but the storage has "
       "24"},
      {[](X x) { x.as_strided({2}, {-1}, 1); },
       "as_strided: expected no negative stride or offset, got strides [-1] and offset 1"},
      // The first index is good, and must not have been written.
      {[](X x) {
         x.index_fill_(1, tensor({0, 3}), -1);
       },
       "index_fill_.int_Scalar: index 3 is out of range for dimension 1 of size 3"},
      {[](X x) {
         x.t().index_add_(0, tensor({0, 3}), ones({2, 2}));
       },
       "index_add_: index 3 is out of range for dimension 0 of size 3"},
  });
}

TEST_P(Refusals, WritesToElementsThatShareMemory) {
  expect_refused({
      {[](X x) {
         x[0].expand({2, 3}).add_(1);
       },
       "add_.Scalar: cannot write to sizes [2, 3] with strides [0, 1], where elements share "
       "memory; clone it first"},
      {[](X x) {
         neg_out(x.view(-1).unfold(0, 3, 2), ones({2, 3}));
       },
       "neg.out: cannot write to sizes [2, 3] with strides [2, 1], where elements share memory; "
       "clone it first"},
  });
}

TEST_P(Refusals, UndefinedTensors) {
  expect_refused({
      {[](X x) { x.add_(Tensor()); },
       "add_.Tensor: expected a tensor for `other`, got an undefined one"},
      {[](X x) { Tensor().copy_(x); }, "copy_: expected a tensor for `self`, got an undefined one"},
      {[](X x) { neg_out(Tensor(), x); },
       "neg.out: expected a tensor for `out`, got an undefined one"},
      {[](X x) { x.set_(Tensor()); },
       "set_.source_Tensor: expected a tensor for `source`, got an undefined one"},
      {[](X) { Tensor().reshape({1}); },
       "reshape: expected a tensor, got an undefined one; test it with defined()"},
      {[](X) { Tensor().item(); },
       "item: expected a tensor, got an undefined one; test it with defined()"},
      {[](X) { Tensor().sizes(); },
       "Tensor: expected a tensor, got an undefined one; test it with defined()"},
  });
}

TEST_P(Refusals, SizesThatOverflow) {
  expect_refused({
      {[](X) {
         zeros({kHuge, 4});
       },
       "zeros: the number of elements overflows for sizes [4611686018427387904, 4]"},
      {[](X) { empty({kHuge}); }, "empty: a size overflows: 4611686018427387904 times 4"},
      {[](X x) { x.resize_({kHuge}); }, "resize_: a size overflows: 4611686018427387904 times 4"},
      {[](X x) {
         x.expand({kHuge, 2, 3});
       },
       "expand: the number of elements overflows for sizes [4611686018427387904, 2, 3]"},
      {[](X x) {
         x[0][0].expand({kHuge, 1}) + x[0];
       },
       "add.Tensor: the number of elements overflows for sizes [4611686018427387904, 3]"},
      {[](X x) { x.as_strided({3}, {kHuge}); },
       "as_strided: a size overflows: 2 times 4611686018427387904"},
      {[](X x) {
         x.as_strided({0, 3}, {1, kHuge}).select(1, 2);
       },
       "select.int: a size overflows: 2 times 4611686018427387904"},
      {[](X) { arange(0, 1e30); },
       "arange.start_step: the number of elements overflows from 0 to 1e+30 in steps of 1"},
  });
}

}  // namespace
}  // namespace limpid::test
