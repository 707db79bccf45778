// Linear algebra and einsum, against the equations that define them.
#include <cmath>

#include "check/table/sample.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

Tensor numbers(const Dims& sizes) { return randn(sizes, kFloat64); }
Tensor definite(const Tensor& a) { return matmul(a, a.mT()) + eye(a.size(-1), kFloat64); }

void expect_close(const Tensor& got, const Tensor& expected) {
  EXPECT_EQ(difference({got}, {expected}, 1e-10), "");
}

TEST(Linalg, SolutionsSatisfyTheirSystems) {
  const Tensor a = definite(numbers({2, 4, 4})) + numbers({4, 4}).triu(1), b = numbers({2, 4, 4});
  expect_close(matmul(a, linalg_solve(a, b)), b);
  expect_close(matmul(linalg_solve(a, b, false), a), b);
  expect_close(matmul(a, linalg_solve(a, b[0][0]).unsqueeze(-1)).squeeze(-1),
               b[0][0].expand({2, 4}));
  expect_close(matmul(linalg_solve_triangular(a, b, true, false), a.triu()), b);
  expect_close(matmul(a.matrix_power(3), a.matrix_power(-2)), a);
  const Tensor symmetric = definite(a);
  expect_close(matmul(symmetric, b.cholesky_solve(linalg_cholesky(symmetric, true), true)), b);
}

TEST(Linalg, LuFactorsMultiplyToTheirMatrixAndSolveItsSystems) {
  for (const Tensor& a : {numbers({2, 5, 3}), numbers({3, 5})}) {
    const auto [p, l, u] = linalg_lu(a);
    expect_close(matmul(p, matmul(l, u)), a);
    EXPECT_LE(l.abs().max().item<double>(), 1);
  }
  const Tensor a = numbers({2, 4, 4}), b = numbers({2, 4, 4});
  const auto [lu, pivots] = linalg_lu_factor(a);
  expect_close(matmul(a, linalg_lu_solve(lu, pivots, b)), b);
  expect_close(matmul(a.mT(), linalg_lu_solve(lu, pivots, b, true, true)), b);
  expect_close(matmul(linalg_lu_solve(lu, pivots, b, false), a), b);
}

TEST(Linalg, LeastSquaresSatisfyTheNormalEquations) {
  const Tensor a = numbers({5, 3}), b = numbers({5, 2});
  const auto [x, errors, rank, values] = linalg_lstsq(a, b, {}, "gelsd");
  expect_close(matmul(a.t(), matmul(a, x)), matmul(a.t(), b));
  expect_close(errors, (matmul(a, x) - b).square().sum(0));
  EXPECT_THAT(rank, HasValues({3}));
}

TEST(GroupedProduct, GivesEachGroupItsMatrixAndTheRestZeros) {
  const Tensor factors = tensor({2.0, 3.0, 5.0}).view({3, 1, 1});
  EXPECT_THAT(_grouped_mm(ones({4, 1}), factors, tensor({2, 2, 3})), HasValues({2, 2, 5, 0}));
}

TEST(Linalg, FactorsMultiplyToTheirMatrix) {
  for (const Tensor& a : {numbers({2, 5, 3}), numbers({3, 5})}) {
    for (const char* mode : {"reduced", "complete"}) {
      const auto [q, r] = linalg_qr(a, mode);
      expect_close(matmul(q, r.triu()), a);
    }
    const auto [u, s, vh] = linalg_svd(a, false);
    expect_close(matmul(u * s.unsqueeze(-2), vh), a);
    expect_close(matmul(matmul(a, linalg_pinv(a)), a), a);
    const auto [values, vectors] = linalg_eigh(matmul(a.mT(), a));
    expect_close(values.flip(-1).slice(-1, 0, 3), s.square());
    expect_close(matmul(vectors * values.unsqueeze(-2), vectors.mT()), matmul(a.mT(), a));
  }
}

TEST(Linalg, GivesWorkedExamples) {
  const Tensor a = tensor({{1., 2.}, {3., 4.}});
  EXPECT_THAT(a.det(), HasValues({-2}));
  EXPECT_THAT(std::get<0>(a.slogdet()), HasValues({-1}));
  EXPECT_THAT(linalg_matrix_norm(a, 1), HasValues({6}));
  EXPECT_THAT(linalg_norm(a, -INFINITY), HasValues({3}));
  EXPECT_THAT(linalg_matrix_rank(ones({3, 3})), HasValues({1}));
  EXPECT_THAT(tensor({{0., -9.}, {9., 0.}}).matrix_exp(),
              HasValues({std::cos(9), -std::sin(9), std::sin(9), std::cos(9)}, 1e-6));
  EXPECT_THAT(cross(tensor({1, 0, 0}), tensor({0, 1, 0})), HasValues({0, 0, 1}));
  EXPECT_THAT(kron(tensor({1, 10}), tensor({{1}, {2}})), HasValues({1, 10, 2, 20}));
  EXPECT_THAT(pdist(tensor({{0., 0.}, {3., 4.}, {3., 0.}})), HasValues({5, 3, 4}));
}

TEST(Linalg, NamesTheMatrixThatFailsOrGivesItsInfo) {
  const Tensor batch = stack({eye(2), ones({2, 2})});
  EXPECT_EQ(refusal([&] { linalg_inv(batch); }),
            "linalg_inv: matrix 1 of the batch is singular: pivot 2 is zero");
  EXPECT_THAT(refusal([&] { linalg_cholesky(batch[1]); }), HasSubstr("not positive definite"));
  EXPECT_THAT(std::get<1>(linalg_cholesky_ex(batch)), HasValues({0, 2}));
}

TEST(Linalg, GradientsOfSymmetricMatricesMatchFiniteDifferences) {
  const auto factors = [](const Tensors& in) {
    const Tensor a = definite(in[0]);
    const auto [values, vectors] = linalg_eigh(a, "U");
    return Tensors{linalg_cholesky(a), linalg_cholesky(a, true), values, vectors.square()};
  };
  EXPECT_NO_THROW(autograd::gradcheck(factors, {numbers({2, 3, 3}).requires_grad_()}));
}

TEST(Linalg, GradientsAreFiniteAtASingularMatrixAndAZeroVector) {
  const Tensor a = tensor({{1., 2.}, {2., 4.}}).requires_grad_(),
               zero = zeros({2}).requires_grad_();
  (a.det() + zero.norm() + zero.norm(0.5)).backward();
  EXPECT_THAT(a.grad(), HasValues({4, -2, -2, 1}, 1e-6));
  EXPECT_THAT(zero.grad(), HasValues({0, 0}));
}

TEST(Einsum, FollowsItsNotation) {
  const Tensor a = numbers({2, 3, 3}), b = numbers({3, 4}), v = numbers({4});
  expect_close(einsum("...ij, jk", {a, b}), matmul(a, b));
  expect_close(einsum("ba", {b}), b.t());
  expect_close(einsum("bii->b", {a}), a.diagonal(0, 1, 2).sum(1));
  expect_close(einsum("...j,jk,k->...", {a, b, v}), matmul(matmul(a, b), v));
  expect_close(einsum("ij,ij->j", {b, v.unsqueeze(0)}), (b * v).sum(0));
  expect_close(einsum("ij,jk,k", {a[0], b, v}, Dims{1, 2, 0, 1}), linalg_multi_dot({a[0], b, v}));
  EXPECT_EQ(refusal([&] { einsum("ij->i", {a}); }),
            "einsum: the term 'ij' does not fit sizes [2, 3, 3]");
}

}  // namespace
}  // namespace limpid::test
