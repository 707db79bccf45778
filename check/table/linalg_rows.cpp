// The rows of the contractions, the norms and linear algebra.
#include <limits>

#include "check/table/table.h"

namespace limpid::test::rows {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// With a large diagonal: far from singular, and positive definite whichever triangle is read.
Recipe regular(const Dims& sizes) {
  return {sizes, -1, 1, {}, false, [](const Tensor& x) {
            return x +
                   eye(x.size(-2), x.size(-1), kFloat64) * (arange(x.size(-1)) + x.size(-1) + 1);
          }};
}

}  // namespace

void Table::contractions() {
  const Recipe a = any({3, 4}), left = any({2, 3, 4}), right = any({2, 4, 5}), four = any({4}),
               three = any({3});
  row("addmv", {three, a, four, 2, 3});
  row("addr", {a, three, four, 2, 3});
  row("baddbmm", {any({2, 3, 5}), left, right, 2, 3});
  row("baddbmm", {number, left, right, 0});
  row("addbmm", {any({3, 5}), left, right, 2, 3});
  each({"outer", "ger", "vdot"}, {four, four});
  each({"inner", "kron"}, {left, a});
  const Recipe ends{{2}, 0, 1, kInt32, false, [](const Tensor&) { return tensor({1.0, 3.0}); }};
  row("_grouped_mm", {any({4, 4}), right, ends}, kSizedByValues);
  row("linalg_matmul", {a, right});
  row("linalg_vecdot", {left, four});
  row("bilinear", {any({2, 3}), any({2, 4}), any({5, 3, 4}), any({5})});
  row("tensordot", {left, right, {2, 0}, {1, 0}});
  each({"cross", "linalg_cross"}, {any({2, 3}), any({1, 3})});
  row("linalg_multi_dot", {List{three, a, any({4, 2}), any({2, 5})}});
  row("einsum", {"bij,bjk->kib", List{left, right}});
  row("einsum", {"...j,j", List{left, four}});
  row("einsum", {"iji->j", List{any({3, 2, 3})}});
  row("einsum", {"i,j->ji", List{three, four}});
  row("einsum", {"i,bij,bjk->k", List{three, left, right}, {1, 2, 0, 1}});
}

void Table::distances() {
  const Recipe a = any({4, 3}), batch = any({2, 5, 3});
  row("linalg_vector_norm", {x});
  for (const double p : {0.0, 1.0, 3.0, -1.5, kInfinity, -kInfinity}) {
    row("linalg_vector_norm", {batch, p, {0, 2}, p > 1});
  }
  row("linalg_vector_norm", {a, 2, 1, false, kFloat64});
  for (const double p : {1.0, 2.0, -kInfinity}) row("linalg_matrix_norm", {batch, p, {2, 0}, true});
  each({"linalg_matrix_norm.str_ord", "linalg_norm.ord_str"}, {a, "nuc"});
  row("linalg_matrix_norm.str_ord", {batch});
  each({"linalg_norm", "norm.Scalar"}, {a, 1});
  row("norm.ScalarOpt_dtype", {a, None, kFloat64});
  row("norm.ScalarOpt_dim", {a, 3, 0});
  row("norm.ScalarOpt_dim_dtype", {a, 2, 1, true, kFloat64});
  row("renorm", {a, 2, 0, 2});
  each({"dist", "pairwise_distance", "cosine_similarity"}, {a, any({3})});
  row("cdist", {batch, a, 2.0, 1});
  row("_cdist_forward", {batch, a, 1.5});
  each({"pdist", "_pdist_forward"}, {a});
}

void Table::linalg() {
  const Recipe a = regular({2, 3, 3}), sides = any({2, 3, 2}), tall = regular({4, 3}),
               wide = regular({2, 2, 4});
  row("solve", {a, sides, true});
  row("solve", {regular({n, 5, 5}), any({n, 5, 1}), false});
  row("linalg_solve", {a, any({3})});
  row("linalg_solve_ex", {a, any({4, 3}), false});
  row("solve_triangular", {a, sides, true, false});
  row("linalg_solve_triangular", {a, any({4, 3}), true, false, true});
  each({"linalg_inv", "linalg_inv_ex", "inverse", "cholesky_inverse", "linalg_det", "det",
        "linalg_slogdet", "slogdet", "logdet"},
       {a});
  row("linalg_det", {any({2, 0, 0})});
  row("cholesky_solve", {sides, a, true});
  each({"linalg_matrix_exp", "matrix_exp"}, {any({2, 3, 3})});
  row("linalg_matrix_power", {a, -2});
  row("matrix_power", {a, 3});
  for (const Recipe& matrices : {tall, wide}) {
    each({"qr_factors", "svd_factors"}, {matrices, false});
    each({"linalg_svdvals", "pinverse", "linalg_pinv.atol_rtol_float",
          "linalg_matrix_rank.atol_rtol_float"},
         {matrices});
  }
  const Recipe pivots{{2, 3}, 1, 4, kInt32};
  for (const Recipe& matrices : {tall, wide, any({2, 3, 3})}) row("lu_factors", {matrices, true});
  each({"linalg_lu", "linalg_lu_factor", "linalg_lu_factor_ex", "linalg_cond", "linalg_vander"},
       {tall});
  row("lu_unpack", {a, pivots});
  for (const bool adjoint : {false, true})
    row("linalg_lu_solve", {a, pivots, sides, true, adjoint});
  row("linalg_lstsq", {tall, any({4, 2}), None, "gelsd"});
  row("linalg_cond", {a, 1});
  row("linalg_cond.p_str", {a, "fro"});
  row("linalg_pinv", {a, 1e-6, true});
  row("linalg_qr", {wide, "complete"});
  row("linalg_qr", {tall, "r"});
  row("linalg_svd", {a});
  row("svd_factors", {tall, true}, kNoGradient);
  // These read one triangle but give a symmetric gradient, which linalg_test.cpp checks.
  for (const char* name :
       {"linalg_cholesky_ex", "linalg_cholesky", "eigh_lower", "linalg_eigvalsh"}) {
    row(name, {a}, kNoGradient);
  }
  row("cholesky", {a, true}, kNoGradient);
  row("linalg_eigh", {a, "U"}, kNoGradient);
}

}  // namespace limpid::test::rows
