// Solving, inverting and factorising.
#include <limpid/ops/linalg.h>

#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/matmul.h"
#include "ops/precision.h"

#include <cmath>
#include <limits>

namespace limpid {

using namespace ops;

namespace {

using Triple = std::tuple<Tensor, Tensor, Tensor>;
using Tolerance = std::optional<double>;

TensorPair pair_of(const Results& results) { return {results[0], results[1]}; }

void require_matrices(const Tensor& a) {
  require(a.dim() >= 2, "expected matrices, of sizes [..., rows, columns], got {}", a.sizes());
}

void require_square(const Tensor& a) {
  require(a.dim() >= 2 && a.size(-2) == a.size(-1), "expected square matrices, got sizes {}",
          a.sizes());
}

// A result with `sizes` for each matrix of `a`.
Spec for_each_of(const Tensor& a, const Dims& sizes) {
  require_matrices(a);
  require_floating(a);
  Dims all = batch_sizes(a);
  all.append(sizes);
  return {all, a.dtype()};
}

// The same for square matrices, where the result has `rank` sides of their size.
Spec for_each_square(const Tensor& a, std::size_t rank) {
  require_square(a);
  return for_each_of(a, Dims::filled(rank, a.size(-1)));
}

Spec solution(const Tensor& a, const Tensor& b) {
  require_square(a);
  require_matrices(b);
  require_one_dtype(a, {b});
  Spec spec = for_each_of(a, {a.size(-1), b.size(-1)});
  require(b.sizes() == spec.sizes, "cannot solve a system of sizes {} for sizes {}", a.sizes(),
          b.sizes());
  return spec;
}

// The operands of A X = B with one batch, for a system that may be X A = B.
TensorPair left_system(const Tensor& a, const Tensor& b, bool left) {
  require_square(a);
  require_matrices(b);
  const auto expanded = [&](const Tensor& matrices) {
    Dims sizes = broadcast_sizes(batch_sizes(a), batch_sizes(b));
    sizes.append(matrices.sizes().slice(matrices.dim() - 2));
    return left ? matrices.expand(sizes) : matrices.expand(sizes).mT();
  };
  return {expanded(a), expanded(b)};
}

Tensor identity_like(const Tensor& a) {
  require_square(a);
  return eye(a.size(-1), a.options()).expand(a.sizes());
}

Tensor symmetric(const Tensor& self) { return self.tril() + self.tril(-1).mT(); }

// Which of a matrix's singular values count. The default tolerance is the rounding of its dtype.
Tensor significant(const Tensor& values, const Tensor& matrix, Tolerance atol, Tolerance rtol) {
  const double rounding = matrix.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                                     : std::numeric_limits<float>::epsilon();
  const double share = rtol.value_or(
      atol.value_or(0) > 0 ? 0 : rounding * std::max(matrix.size(-2), matrix.size(-1)));
  return values > (values.slice(-1, 0, 1) * share).clamp_min(atol.value_or(0));
}

Results singular_factors(const Tensor& self, bool hermitian) {
  if (hermitian) require_square(self);
  return call_all(Svd{false}, hermitian ? symmetric(precise(self)) : precise(self));
}

Tensor pinv_within(const Tensor& self, Tolerance atol, Tolerance rtol, bool hermitian) {
  const Results usv = singular_factors(self, hermitian);
  const Tensor kept = significant(usv[1], self, atol, rtol);
  const Tensor inverses = where(kept, usv[1], 1).reciprocal() * kept;
  return matmul(usv[2].mT() * inverses.unsqueeze(-2), usv[0].mT()).to(self.dtype());
}

Tensor pinv_by_ratio(const Tensor& self, double rcond, bool hermitian) {
  return pinv_within(self, 0, rcond, hermitian);
}

// The matrix that undoes the swaps of rows that gave `lu`.
Tensor permutation(const Tensor& lu, const Tensor& pivots) {
  Dims sizes = for_each_of(lu, std::min(lu.size(-2), lu.size(-1))).sizes;
  require(pivots.dtype() == kInt32 && pivots.sizes() == sizes, "expected pivots of int32{}, got {}",
          sizes, pivots.spec());
  const Tensor others = pivots.to(kInt64) - 1, rows = arange(lu.size(-2), others.options());
  sizes.back() = lu.size(-2);
  Tensor order = rows.expand(sizes);
  for (int64_t i = 0; i < others.size(-1); ++i) {
    const Tensor other = others.narrow(-1, i, 1);
    order = order.scatter(-1, other, order.narrow(-1, i, 1))
                .slice_scatter(order.gather(-1, other), -1, i, i + 1);
  }
  return (rows.unsqueeze(1) == order.unsqueeze(-2)).to(lu.dtype());
}

template <class Norm>
Tensor condition(const Tensor& self, const Norm& p) {
  const auto [inverse, info] = linalg_inv_ex(precise(self));
  return (linalg_matrix_norm(precise(self), p) * linalg_matrix_norm(inverse, p))
      .masked_fill(info != 0, std::numeric_limits<double>::infinity())
      .to(self.dtype());
}

}  // namespace

Specs Solve::shape(Operands in) const {
  return {solution(in[0], in[1]), {batch_sizes(in[0]), kInt32}};
}
Spec SolveTriangular::shape(Operands in) const { return solution(in[0], in[1]); }
Specs Cholesky::shape(Operands in) const {
  return {for_each_square(in[0], 2), {batch_sizes(in[0]), kInt32}};
}
Specs Lu::shape(Operands in) const {
  require_matrices(in[0]);
  const int64_t m = in[0].size(-2), n = in[0].size(-1);
  return {for_each_of(in[0], {m, n}),
          {for_each_of(in[0], std::min(m, n)).sizes, kInt32},
          {batch_sizes(in[0]), kInt32}};
}
Spec Det::shape(Operands in) const { return for_each_square(in[0], 0); }
Specs Slogdet::shape(Operands in) const {
  return {for_each_square(in[0], 0), for_each_square(in[0], 0)};
}
Specs Eigh::shape(Operands in) const {
  return {for_each_square(in[0], 1), for_each_square(in[0], 2)};
}
Spec MatrixExp::shape(Operands in) const { return for_each_square(in[0], 2); }

Specs Qr::shape(Operands in) const {
  require_matrices(in[0]);
  const int64_t m = in[0].size(-2), n = in[0].size(-1), k = complete ? m : std::min(m, n);
  return {for_each_of(in[0], {m, k}), for_each_of(in[0], {k, n})};
}

Specs Svd::shape(Operands in) const {
  require_matrices(in[0]);
  const int64_t m = in[0].size(-2), n = in[0].size(-1), k = std::min(m, n);
  return {for_each_of(in[0], {m, full_matrices ? m : k}), for_each_of(in[0], k),
          for_each_of(in[0], {full_matrices ? n : k, n})};
}

TensorPair linalg_solve_ex(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  return with_op_name("linalg_solve_ex", [&] {
    require_square(a);
    const bool has_vectors = b.dim() == 1 || b.sizes() == a.sizes().slice(0, a.dim() - 1);
    require(left || !has_vectors, "expected matrices to solve for on the right, got sizes {}",
            b.sizes());
    const auto [matrices, sides] = left_system(a, has_vectors ? b.unsqueeze(-1) : b, left);
    const auto [x, info] = pair_of(call_all(Solve{check_errors}, matrices, sides));
    return TensorPair{has_vectors ? x.squeeze(-1) : left ? x : transpose_copy(x, -2, -1), info};
  });
}

Tensor linalg_solve_triangular(const Tensor& self, const Tensor& b, bool upper, bool left,
                               bool unitriangular) {
  return with_op_name("linalg_solve_triangular", [&] {
    const auto [matrices, sides] = left_system(self, b, left);
    const Tensor x = call(SolveTriangular{upper == left, unitriangular}, matrices, sides);
    return left ? x : transpose_copy(x, -2, -1);
  });
}

TensorPair linalg_inv_ex(const Tensor& a, bool check_errors) {
  return with_op_name("linalg_inv_ex",
                      [&] { return pair_of(call_all(Solve{check_errors}, a, identity_like(a))); });
}

TensorPair linalg_cholesky_ex(const Tensor& self, bool upper, bool check_errors) {
  return pair_of(call_all(Cholesky{upper, check_errors}, self));
}

Tensor cholesky_solve(const Tensor& self, const Tensor& input2, bool upper) {
  return with_op_name("cholesky_solve", [&] {
    require_square(input2);
    require_one_dtype(self, {input2});
    const Tensor lower = precise(upper ? input2.mT() : input2);
    const Tensor halfway = linalg_solve_triangular(lower, precise(self), false);
    return linalg_solve_triangular(lower.mT(), halfway, true).to(self.dtype());
  });
}

Triple linalg_lu_factor_ex(const Tensor& a, bool pivot, bool check_errors) {
  return with_op_name("linalg_lu_factor_ex", [&] {
    require(pivot, "cannot factorise without swapping rows; pass pivot = true");
    const Results all = call_all(Lu{check_errors}, a);
    return Triple{all[0], all[1], all[2]};
  });
}

TensorPair linalg_lu_factor(const Tensor& a, bool pivot) {
  const auto [lu, pivots, info] =
      with_op_name("linalg_lu_factor", [&] { return linalg_lu_factor_ex(a, pivot, true); });
  return {lu, pivots};
}

Triple lu_unpack(const Tensor& lu, const Tensor& pivots, bool unpack_data, bool unpack_pivots) {
  return with_op_name("lu_unpack", [&] {
    require_matrices(lu);
    const int64_t k = std::min(lu.size(-2), lu.size(-1));
    const Tensor p = unpack_pivots ? permutation(lu, pivots) : lu.new_zeros(0);
    if (!unpack_data) return Triple{p, lu.new_zeros(0), lu.new_zeros(0)};
    return Triple{p, lu.slice(-1, 0, k).tril(-1) + eye(lu.size(-2), k, lu.options()),
                  lu.slice(-2, 0, k).triu()};
  });
}

Triple linalg_lu(const Tensor& a, bool pivot) {
  return with_op_name("linalg_lu", [&] {
    const auto [lu, pivots, info] = linalg_lu_factor_ex(a, pivot);
    return lu_unpack(lu, pivots);
  });
}

Tensor linalg_lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left,
                       bool adjoint) {
  return with_op_name("linalg_lu_solve", [&] {
    require_square(lu);
    require_matrices(b);
    require_one_dtype(lu, {b});
    const Tensor factors = precise(lu), p = permutation(factors, pivots);
    Tensor x = left ? precise(b) : precise(b).mT();
    if (left == adjoint) {
      x = linalg_solve_triangular(factors.mT(), x, false);
      x = matmul(p, linalg_solve_triangular(factors.mT(), x, true, true, true));
    } else {
      x = linalg_solve_triangular(factors, matmul(p.mT(), x), false, true, true);
      x = linalg_solve_triangular(factors, x, true);
    }
    return (left ? x : transpose_copy(x, -2, -1)).to(b.dtype());
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_lstsq(const Tensor& self, const Tensor& b,
                                                        Tolerance rcond,
                                                        std::optional<std::string_view> driver) {
  return with_op_name("linalg_lstsq", [&] {
    const std::string_view how = driver.value_or("gelsy");
    const bool has_values = how == "gelsd" || how == "gelss";
    require(has_values || how == "gels" || how == "gelsy",
            "expected a driver of 'gels', 'gelsy', 'gelsd' or 'gelss', got '{}'", how);
    require_matrices(self);
    require_one_dtype(self, {b});
    const bool has_vectors = b.dim() == 1 || b.sizes() == self.sizes().slice(0, self.dim() - 1);
    const Tensor a = precise(self), sides = has_vectors ? precise(b).unsqueeze(-1) : precise(b);
    const Tensor x = matmul(pinv_within(a, {}, rcond, false), sides), values = linalg_svdvals(a);
    const Tensor errors = how != "gelsy" && a.size(-2) > a.size(-1)
                              ? (matmul(a, x) - sides).square().sum(-2)
                              : a.new_zeros(0);
    return std::tuple(
        (has_vectors ? x.squeeze(-1) : x).to(b.dtype()), errors.to(b.dtype()),
        how != "gels" ? significant(values, a, {}, rcond).sum(-1) : a.new_zeros(0, kInt64),
        (has_values ? values : a.new_zeros(0)).to(b.dtype()));
  });
}

Tensor linalg_cond(const Tensor& self, const std::optional<Scalar>& p) {
  return with_op_name("linalg_cond", [&] {
    const double order = p.value_or(2).toDouble();
    if (std::abs(order) != 2) return condition(self, *p);
    const Tensor values = linalg_svdvals(precise(self)), most = values.select(-1, 0),
                 least = values.select(-1, -1);
    return (order > 0 ? most / least : least / most).to(self.dtype());
  });
}

Tensor linalg_cond(const Tensor& self, std::string_view p) {
  return with_op_name("linalg_cond", [&] { return condition(self, p); });
}

Tensor linalg_vander(const Tensor& x, std::optional<int64_t> n) {
  return with_op_name("linalg_vander", [&] {
    const Tensor bases = atleast_1d(x.is_floating_point() ? precise(x) : x.to(kInt64));
    const int64_t count = n.value_or(bases.size(-1));
    require(count > 1, "expected more than 1 power, got {}", count);
    const Tensor powers = bases.unsqueeze(-1).pow(arange(count, bases.options()));
    return x.is_floating_point() ? powers.to(x.dtype()) : powers;
  });
}

Tensor linalg_det(const Tensor& a) { return call(Det{}, a); }
TensorPair linalg_slogdet(const Tensor& a) { return pair_of(call_all(Slogdet{}, a)); }
Tensor linalg_matrix_exp(const Tensor& self) { return call(MatrixExp{}, self); }

Tensor logdet(const Tensor& self) {
  return with_op_name("logdet", [&] {
    const auto [sign, size] = linalg_slogdet(self);
    return size.masked_fill(sign < 0, std::numeric_limits<double>::quiet_NaN());
  });
}

TensorPair linalg_qr(const Tensor& a, std::string_view mode) {
  return with_op_name("linalg_qr", [&] {
    require(mode == "reduced" || mode == "complete" || mode == "r",
            "expected a mode of 'reduced', 'complete' or 'r', got '{}'", mode);
    const Results qr = call_all(Qr{mode == "complete"}, a);
    return TensorPair{mode == "r" ? a.new_zeros(0) : qr[0], qr[1]};
  });
}

TensorPair linalg_eigh(const Tensor& self, std::string_view uplo) {
  return with_op_name("linalg_eigh", [&] {
    require_square(self);
    const bool upper = uplo == "U" || uplo == "u";
    require(upper || uplo == "L" || uplo == "l", "expected a UPLO of 'L' or 'U', got '{}'", uplo);
    return pair_of(call_all(Eigh{}, upper ? self.mT() : self));
  });
}

Triple linalg_svd(const Tensor& a, bool full_matrices, std::optional<std::string_view> /*driver*/) {
  const Results usv = with_op_name("linalg_svd", [&] { return call_all(Svd{full_matrices}, a); });
  return {usv[0], usv[1], usv[2]};
}

Tensor linalg_matrix_rank(const Tensor& self, Tolerance atol, Tolerance rtol, bool hermitian) {
  return with_op_name("linalg_matrix_rank", [&] {
    return significant(singular_factors(self.detach(), hermitian)[1], self, atol, rtol).sum(-1);
  });
}

Tensor linalg_matrix_power(const Tensor& self, int64_t n) {
  return with_op_name("linalg_matrix_power", [&] {
    require_square(self);
    if (n == 0) return alias_copy(identity_like(self));
    Tensor square = n < 0 ? linalg_inv(precise(self)) : precise(self), result;
    for (int64_t rest = n; rest != 0; rest /= 2) {
      if (rest % 2 != 0) result = result.defined() ? matmul(result, square) : square;
      if (rest / 2 != 0) square = matmul(square, square);
    }
    return n == 1 ? alias_copy(self) : result.to(self.dtype());
  });
}

Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left) {
  return with_op_name("linalg_solve",
                      [&] { return std::get<0>(linalg_solve_ex(a, b, left, true)); });
}
Tensor linalg_inv(const Tensor& a) {
  return with_op_name("linalg_inv", [&] { return std::get<0>(linalg_inv_ex(a, true)); });
}
Tensor inverse(const Tensor& self) {
  return with_op_name("inverse", [&] { return linalg_inv(self); });
}
Tensor linalg_cholesky(const Tensor& self, bool upper) {
  return with_op_name("linalg_cholesky", [&] { return call_all(Cholesky{upper, true}, self)[0]; });
}
Tensor cholesky(const Tensor& self, bool upper) {
  return with_op_name("cholesky", [&] { return linalg_cholesky(self, upper); });
}
Tensor cholesky_inverse(const Tensor& self, bool upper) {
  return with_op_name("cholesky_inverse",
                      [&] { return cholesky_solve(identity_like(self), self, upper); });
}
Tensor det(const Tensor& self) {
  return with_op_name("det", [&] { return linalg_det(self); });
}
TensorPair slogdet(const Tensor& self) {
  return with_op_name("slogdet", [&] { return linalg_slogdet(self); });
}
Tensor linalg_eigvalsh(const Tensor& self, std::string_view uplo) {
  return with_op_name("linalg_eigvalsh", [&] { return std::get<0>(linalg_eigh(self, uplo)); });
}
Tensor linalg_svdvals(const Tensor& a, std::optional<std::string_view> /*driver*/) {
  return with_op_name("linalg_svdvals", [&] { return call_all(Svd{false}, a)[1]; });
}
Tensor linalg_pinv(const Tensor& self, Tolerance atol, Tolerance rtol, bool hermitian) {
  return with_op_name("linalg_pinv", [&] { return pinv_within(self, atol, rtol, hermitian); });
}
Tensor linalg_pinv(const Tensor& self, double rcond, bool hermitian) {
  return with_op_name("linalg_pinv", [&] { return pinv_by_ratio(self, rcond, hermitian); });
}
Tensor pinverse(const Tensor& self, double rcond) {
  return with_op_name("pinverse", [&] { return pinv_by_ratio(self, rcond, false); });
}
Tensor matrix_power(const Tensor& self, int64_t n) {
  return with_op_name("matrix_power", [&] { return linalg_matrix_power(self, n); });
}
Tensor matrix_exp(const Tensor& self) {
  return with_op_name("matrix_exp", [&] { return linalg_matrix_exp(self); });
}

void declare_linalg() {
  declare<Solve, SolveTriangular, Cholesky, Lu, Det, Slogdet, Qr, Eigh, Svd, MatrixExp>();
  declare_composite("linalg_solve(Tensor A, Tensor B, bool left=True) -> Tensor | out",
                    linalg_solve);
  declare_composite(
      "linalg_solve_ex(Tensor A, Tensor B, bool left=True, bool check_errors=False) -> (Tensor, "
      "Tensor)",
      linalg_solve_ex);
  declare_composite(
      "linalg_solve_triangular(Tensor self, Tensor B, bool upper, bool left=True, bool "
      "unitriangular=False) -> Tensor | out",
      linalg_solve_triangular);
  declare_composite("linalg_inv(Tensor A) -> Tensor | out", linalg_inv);
  declare_composite("linalg_inv_ex(Tensor A, bool check_errors=False) -> (Tensor, Tensor)",
                    linalg_inv_ex);
  declare_composite("inverse(Tensor self) -> Tensor | out", inverse);
  declare_composite("linalg_cholesky(Tensor self, bool upper=False) -> Tensor | out",
                    linalg_cholesky);
  declare_composite("cholesky(Tensor self, bool upper=False) -> Tensor | out", cholesky);
  declare_composite("cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor | out",
                    cholesky_solve);
  declare_composite("cholesky_inverse(Tensor self, bool upper=False) -> Tensor | out",
                    cholesky_inverse);
  const std::string three = ") -> (Tensor, Tensor, Tensor)";
  declare_composite("linalg_lu(Tensor A, bool pivot=True" + three, linalg_lu);
  declare_composite("linalg_lu_factor(Tensor A, bool pivot=True) -> (Tensor, Tensor)",
                    linalg_lu_factor);
  declare_composite(
      "linalg_lu_factor_ex(Tensor A, bool pivot=True, bool check_errors=False" + three,
      linalg_lu_factor_ex);
  declare_composite(
      "lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True" +
          three,
      lu_unpack);
  declare_composite(
      "linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, bool left=True, bool adjoint=False) -> "
      "Tensor",
      linalg_lu_solve);
  declare_composite(
      "linalg_lstsq(Tensor self, Tensor b, float? rcond=None, str? driver=None)"
      " -> (Tensor, Tensor, Tensor, Tensor)",
      linalg_lstsq);
  declare_composite<Tensor, const Tensor&, const std::optional<Scalar>&>(
      "linalg_cond(Tensor self, Scalar? p=None) -> Tensor", linalg_cond);
  declare_composite<Tensor, const Tensor&, std::string_view>(
      "linalg_cond.p_str(Tensor self, str p) -> Tensor", linalg_cond);
  declare_composite("linalg_vander(Tensor x, int? N=None) -> Tensor", linalg_vander);
  declare_composite("det(Tensor self) -> Tensor", det);
  declare_composite("slogdet(Tensor self) -> (Tensor, Tensor)", slogdet);
  declare_composite("logdet(Tensor self) -> Tensor", logdet);
  declare_composite("linalg_qr(Tensor A, str mode='reduced') -> (Tensor, Tensor)", linalg_qr);
  declare_composite("linalg_eigh(Tensor self, str UPLO='L') -> (Tensor, Tensor)", linalg_eigh);
  declare_composite("linalg_eigvalsh(Tensor self, str UPLO='L') -> Tensor | out", linalg_eigvalsh);
  declare_composite(
      "linalg_svd(Tensor A, bool full_matrices=True, str? driver=None) -> (Tensor, Tensor, Tensor)",
      linalg_svd);
  declare_composite("linalg_svdvals(Tensor A, str? driver=None) -> Tensor | out", linalg_svdvals);
  declare_composite("pinverse(Tensor self, float rcond=1e-15) -> Tensor", pinverse);
  declare_composite("linalg_matrix_power(Tensor self, int n) -> Tensor | out", linalg_matrix_power);
  declare_composite("matrix_power(Tensor self, int n) -> Tensor | out", matrix_power);
  declare_composite("matrix_exp(Tensor self) -> Tensor", matrix_exp);
  const std::string within =
      ".atol_rtol_float(Tensor self, float? atol=None, float? rtol=None, bool hermitian=False) -> "
      "Tensor";
  declare_composite("linalg_matrix_rank" + within, linalg_matrix_rank);
  declare_composite("linalg_pinv" + within, pinv_within);
  declare_composite("linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor",
                    pinv_by_ratio);
}

}  // namespace limpid
