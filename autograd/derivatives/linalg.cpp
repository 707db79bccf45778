// Derivatives of linear algebra. As in PyTorch, an operator that takes its operand to be symmetric
// gives it a symmetric gradient.
#include <limpid/ops/linalg.h>

#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/precision.h"

#include <cmath>

namespace limpid::autograd {
namespace {

using namespace ops;

Tensor for_each_element(const Tensor& of_matrices) {
  return of_matrices.unsqueeze(-1).unsqueeze(-1);
}
Tensor as_diagonal(const Tensor& values) {
  return values.unsqueeze(-1) * eye(values.size(-1), values.options());
}
Tensor mirrored_lower(const Tensor& a) { return a.tril() + a.tril(-1).mT(); }
Tensor inverse_transposed(const Tensor& a) { return std::get<0>(linalg_inv_ex(a.mT())); }

// a / b, but 0 where b is.
Tensor over(const Tensor& a, const Tensor& b) {
  const Tensor is_zero = b == 0;
  return (a / b.masked_fill(is_zero, 1)).masked_fill(is_zero, 0);
}

Tensor vector_norm(const Backward<VectorNorm>& b) {
  const auto p = b.op.ord.to<double>();
  if (p == 0) return b.zeros(0);
  const Tensor x = precise(b.in(0));
  const Dims kept = VectorNorm{1, b.op.dim, true, {}}.shape(detail::Borrowed(x)).sizes;
  const Tensor grad = precise(b.grad()).reshape(kept), norm = precise(b.out()).reshape(kept);
  if (p == 1) return grad * x.sign();
  if (p == 2) return x * over(grad, norm);
  if (std::isinf(p)) {
    const Tensor is_extreme = x.abs() == norm;
    return x.sign() * is_extreme * (grad / is_extreme.sum(b.op.dim.value_or(Dims()), true));
  }
  const Tensor share = over(x.abs(), norm);
  return grad * x.sign() * share.masked_fill(share == 0, 1).pow(p - 1) * (share != 0);
}

void solve(const Backward<Solve>& b, Gradients& gradients) {
  const Tensor of_sides = call_all(Solve{false}, b.in(0).mT(), b.grad())[0];
  if (b.wants(0)) gradients[0] = -matmul(of_sides, b.out().mT());
  if (b.wants(1)) gradients[1] = of_sides;
}

void solve_triangular(const Backward<SolveTriangular>& b, Gradients& gradients) {
  const Tensor of_sides =
      call(SolveTriangular{!b.op.upper, b.op.unitriangular}, b.in(0).mT(), b.grad());
  if (b.wants(1)) gradients[1] = of_sides;
  if (!b.wants(0)) return;
  const Tensor whole = -matmul(of_sides, b.out().mT());
  const int64_t gap = b.op.unitriangular ? 1 : 0;
  gradients[0] = b.op.upper ? whole.triu(gap) : whole.tril(-gap);
}

template <class Op>
Slots saves_of_system(const Op& /*op*/, Slots wanted) {
  return in(0) | out(0).when(wanted.has(in(0)));
}

Tensor cholesky(const Backward<Cholesky>& b) {
  const auto as_lower = [&](const Tensor& a) { return precise(b.op.upper ? a.mT() : a); };
  const Tensor lower = as_lower(b.out());
  const Tensor middle = mirrored_lower(matmul(lower.mT(), as_lower(b.grad()))) / 2;
  return linalg_solve_triangular(lower, linalg_solve_triangular(lower.mT(), middle, true), false,
                                 false);
}

// A matrix is a square one and a rest: to its right L times that of U, or below it that of L times
// U.
Tensor lu(const Backward<Lu>& b) {
  const Tensor factors = precise(b.out(0)), grad = precise(b.grad(0));
  const int64_t k = std::min(factors.size(-2), factors.size(-1));
  const auto square = [&](const Tensor& a) { return a.slice(-2, 0, k).slice(-1, 0, k); };
  const auto right = [&](const Tensor& a) { return a.slice(-2, 0, k).slice(-1, k); };
  const auto below = [&](const Tensor& a) { return a.slice(-2, k).slice(-1, 0, k); };
  const Tensor both = square(factors).mT();
  const auto over_l = [&](const Tensor& a) {
    return linalg_solve_triangular(both, a, true, true, true);
  };
  const auto over_u = [&](const Tensor& a) {
    return linalg_solve_triangular(both, a, false, false);
  };
  const Tensor of_right = over_l(right(grad)), of_below = over_u(below(grad));
  const Tensor of_l = (square(grad) - matmul(of_right, right(factors).mT())).tril(-1);
  const Tensor of_u = (square(grad) - matmul(below(factors).mT(), of_below)).triu();
  const Tensor middle =
      (of_l + matmul(both.triu(1), of_l)).tril(-1) + matmul(of_u, both.tril()).triu();
  const bool is_wide = factors.size(-1) > k;
  return matmul(std::get<0>(lu_unpack(factors, b.out(1), false)),
                cat({over_u(over_l(middle)), is_wide ? of_right : of_below}, is_wide ? -1 : -2));
}

// The cofactors are det(A) * inverse(A).mT(). A singular matrix is first moved a little, in a
// direction with no pattern.
Tensor det(const Backward<Det>& b) {
  const Tensor a = b.in(0).to(kFloat64);
  if (a.numel() == 0) return b.zeros(0);
  const Tensor fixed = a.detach(), largest = fixed.abs().amax({-2, -1});
  const Tensor step = where(linalg_det(fixed) == 0, largest.masked_fill(largest == 0, 1) * 1e-9, 0);
  const Tensor moved =
      a + as_diagonal(step.unsqueeze(-1) * arange(2, a.size(-1) + 2, a.options()).sqrt());
  return for_each_element(b.grad() * linalg_det(moved)) * inverse_transposed(moved);
}

// A wide matrix is a square one beside a rest, which is Q times the rest of R.
Tensor qr(const Backward<Qr>& b) {
  const Tensor q = precise(b.out(0)), r = precise(b.out(1)), of_r = precise(b.grad(1));
  const int64_t k = r.size(-2);
  if (k > r.size(-1)) {
    throw Error("linalg_qr",
                "the complete factors of a tall matrix have no gradient; use the mode 'reduced'");
  }
  const Tensor square = r.slice(-1, 0, k), of_rest = of_r.slice(-1, k);
  const Tensor of_q = b.grad(0) + matmul(q, matmul(r.slice(-1, k), of_rest.mT()));
  const Tensor middle = matmul(square, of_r.slice(-1, 0, k).mT()) - matmul(of_q.mT(), q);
  const Tensor of_square =
      linalg_solve_triangular(square.mT(), of_q + matmul(q, mirrored_lower(middle)), false, false);
  return cat({of_square, matmul(q, of_rest)}, -1);
}

// How the gradient of an orthogonal basis turns each of its vectors towards each other one, over
// the gap between their values.
Tensor turns(const Tensor& basis, const Tensor& of_basis, const Tensor& values) {
  const Tensor along = matmul(basis.mT(), of_basis);
  return over(along - along.mT(), values.unsqueeze(-2) - values.unsqueeze(-1));
}

Tensor eigh(const Backward<Eigh>& b) {
  const Tensor v = precise(b.out(1));
  const Tensor middle =
      as_diagonal(b.grad(0)) + turns(v, precise(b.grad(1)), precise(b.out(0))) / 2;
  return matmul(matmul(v, middle), v.mT());
}

// The vectors beyond the number of singular values are arbitrary, and no gradient flows from them.
Tensor svd(const Backward<Svd>& b) {
  const Tensor s = precise(b.out(1)), across = s.unsqueeze(-2);
  const auto thin = [&](const Tensor& basis) { return precise(basis.narrow(-1, 0, s.size(-1))); };
  const Tensor u = thin(b.out(0)), v = thin(b.out(2).mT());
  const Tensor of_u = thin(b.grad(0)), of_v = thin(b.grad(2).mT());
  const Tensor middle = turns(u, of_u, s.square()) * across + as_diagonal(b.grad(1)) +
                        s.unsqueeze(-1) * turns(v, of_v, s.square());
  const auto outside = [&](const Tensor& basis, const Tensor& grad) {
    return over(grad - matmul(basis, matmul(basis.mT(), grad)), across);
  };
  Tensor left = matmul(u, middle);
  if (u.size(-2) > s.size(-1)) left = left + outside(u, of_u);
  const Tensor gradient = matmul(left, v.mT());
  return v.size(-2) > s.size(-1) ? gradient + matmul(u, outside(v, of_v).mT()) : gradient;
}

// The exponential of [[A, G], [0, A]] has the derivative at A, along G, in its upper right corner.
Tensor matrix_exp(const Backward<MatrixExp>& b) {
  const Tensor a = b.in(0).mT();
  const Tensor blocks = cat({cat({a, b.grad()}, -1), cat({zeros_like(a), a}, -1)}, -2);
  return linalg_matrix_exp(blocks).slice(-2, 0, a.size(-1)).slice(-1, a.size(-1));
}

}  // namespace

void install_distances() { derive<VectorNorm>({{in(0) | out(0), vector_norm}}); }

void install_linalg() {
  derive<Solve>(saves_of_system, solve);
  derive<SolveTriangular>(saves_of_system, solve_triangular);
  derive<Cholesky>({{out(0), cholesky}});
  derive<Lu>({{out(0) | out(1), lu}});
  derive<Det>({{in(0), det}});
  derive<Slogdet>(
      {{in(0), [](auto& b) { return for_each_element(b.grad(1)) * inverse_transposed(b.in(0)); }}})
      .constant(out(0));
  derive<Qr>({{out(0) | out(1), qr}});
  derive<Eigh>({{out(0) | out(1), eigh}});
  derive<Svd>({{out(0) | out(1) | out(2), svd}});
  derive<MatrixExp>({{in(0), matrix_exp}});
}

}  // namespace limpid::autograd
