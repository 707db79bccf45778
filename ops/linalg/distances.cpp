// Norms and distances, which all come down to the norm of a vector.
#include <limpid/ops/linalg.h>

#include <limpid/ops/functions.h>
#include <limpid/ops/reductions.h>
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/precision.h"

#include <cmath>

namespace limpid {

using namespace ops;

namespace {

using MaybeDims = std::optional<Dims>;
using MaybeDType = std::optional<DType>;

// `norm` gets the matrices in the last two dimensions.
template <class Norm>
Tensor of_matrices(const Tensor& self, const Dims& dim, bool keepdim, MaybeDType dtype,
                   const Norm& norm) {
  require(self.dim() >= 2 && dim.size() == 2, "expected 2 dimensions of sizes {}, got {}",
          self.sizes(), dim);
  const Spec result = VectorNorm{2, dim, keepdim, dtype}.shape(detail::Borrowed(self));
  const int64_t rows = wrap_dim(dim[0], self.dim()), columns = wrap_dim(dim[1], self.dim());
  const Tensor matrices = self.movedim(rows, -1).movedim(columns - (columns > rows ? 1 : 0), -1);
  return norm(precise(matrices.to(result.dtype))).to(result.dtype).reshape(result.sizes);
}

Tensor matrix_norm(const Tensor& self, const Scalar& ord, const Dims& dim, bool keepdim,
                   MaybeDType dtype) {
  const auto p = ord.to<double>();
  require(std::abs(p) == 1 || std::abs(p) == 2 || std::isinf(p),
          "expected an ord of 1, 2 or infinity, or minus one of those, got {}", ord);
  return of_matrices(self, dim, keepdim, dtype, [&](const Tensor& a) {
    const Tensor sizes =
        std::abs(p) == 2 ? linalg_svdvals(a) : a.abs().sum(std::isinf(p) ? -1 : -2);
    return p < 0 ? sizes.amin(-1) : sizes.size(-1) == 0 ? sizes.sum(-1) : sizes.amax(-1);
  });
}

Tensor named_matrix_norm(const Tensor& self, std::string_view ord, const Dims& dim, bool keepdim,
                         MaybeDType dtype) {
  require(ord == "fro" || ord == "nuc", "expected an ord of 'fro' or 'nuc', got '{}'", ord);
  return of_matrices(self, dim, keepdim, dtype, [&](const Tensor& a) {
    return ord == "nuc" ? linalg_svdvals(a).sum(-1) : linalg_vector_norm(a, 2, Dims{-2, -1});
  });
}

// Whether `linalg_norm` is asked about matrices.
bool has_two(const Tensor& self, const MaybeDims& dim) {
  const int64_t count = dim ? std::ssize(*dim) : self.dim();
  require(count == 1 || count == 2, "expected to reduce 1 or 2 dimensions, got {}", count);
  return count == 2;
}

Tensor any_norm(const Tensor& self, const std::optional<Scalar>& ord, const MaybeDims& dim,
                bool keepdim, MaybeDType dtype) {
  if ((ord || dim) && has_two(self, dim) && ord) {
    return matrix_norm(self, *ord, dim.value_or(Dims{0, 1}), keepdim, dtype);
  }
  return linalg_vector_norm(self, ord.value_or(2), dim, keepdim, dtype);
}

Tensor any_named_norm(const Tensor& self, std::string_view ord, const MaybeDims& dim, bool keepdim,
                      MaybeDType dtype) {
  require(has_two(self, dim), "expected 2 dimensions for the norm '{}', got 1", ord);
  return named_matrix_norm(self, ord, dim.value_or(Dims{0, 1}), keepdim, dtype);
}

// |a - b|^2 = |a|^2 + |b|^2 - 2 a.b needs no tensor of all the differences, but loses digits.
Tensor distances_by_product(const Tensor& a, const Tensor& b) {
  const Tensor a_squares = a.square().sum(-1, true), b_squares = b.square().sum(-1, true);
  const Tensor left = cat({a * -2, a_squares, ones_like(a_squares)}, -1);
  const Tensor squares = matmul(left, cat({b, ones_like(b_squares), b_squares}, -1).mT());
  const Tensor coincide = squares <= 0;
  return squares.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0);
}

}  // namespace

Spec VectorNorm::shape(Operands in) const {
  const DType from = in[0].dtype(), to = dtype.value_or(from);
  require(is_floating(from), "expected floating point, got {}; convert with to", from);
  require(promote_types(from, to) == to, "expected a dtype that holds {}, got {}", from, to);
  const Dims sizes = Sum{dim.value_or(Dims()), keepdim, to}.shape(in).sizes;
  const auto p = ord.to<double>();
  require(in[0].numel() > 0 || product(sizes) == 0 || (p >= 0 && !std::isinf(p)),
          "the norm {} of no elements has no value; got sizes {}", ord, in[0].sizes());
  return {sizes, to};
}

Tensor VectorNorm::decompose(Operands in) const {
  const Spec result = shape(in);
  const Tensor x = precise(in[0].to(result.dtype));
  const Dims dims = dim.value_or(Dims());
  const auto p = ord.to<double>();
  const auto norms = [&] {
    if (p == 0 || x.numel() == 0) return (x != 0).sum(dims, keepdim);
    if (p == 1) return x.abs().sum(dims, keepdim);
    if (p == 2) return x.square().sum(dims, keepdim).sqrt();
    if (std::isinf(p)) return p > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
    return x.abs().pow(p).sum(dims, keepdim).pow(1 / p);
  };
  return norms().to(result.dtype);
}

Tensor linalg_vector_norm(const Tensor& self, const Scalar& ord, const MaybeDims& dim, bool keepdim,
                          MaybeDType dtype) {
  return call(VectorNorm{ord, dim, keepdim, dtype}, self);
}

Tensor linalg_matrix_norm(const Tensor& self, const Scalar& ord, const Dims& dim, bool keepdim,
                          MaybeDType dtype) {
  return with_op_name("linalg_matrix_norm",
                      [&] { return matrix_norm(self, ord, dim, keepdim, dtype); });
}
Tensor linalg_matrix_norm(const Tensor& self, std::string_view ord, const Dims& dim, bool keepdim,
                          MaybeDType dtype) {
  return with_op_name("linalg_matrix_norm",
                      [&] { return named_matrix_norm(self, ord, dim, keepdim, dtype); });
}
Tensor linalg_norm(const Tensor& self, const std::optional<Scalar>& ord, const MaybeDims& dim,
                   bool keepdim, MaybeDType dtype) {
  return with_op_name("linalg_norm", [&] { return any_norm(self, ord, dim, keepdim, dtype); });
}
Tensor linalg_norm(const Tensor& self, std::string_view ord, const MaybeDims& dim, bool keepdim,
                   MaybeDType dtype) {
  return with_op_name("linalg_norm",
                      [&] { return any_named_norm(self, ord, dim, keepdim, dtype); });
}
Tensor norm(const Tensor& self, const std::optional<Scalar>& p, const Dims& dim, bool keepdim,
            MaybeDType dtype) {
  return with_op_name("norm",
                      [&] { return linalg_vector_norm(self, p.value_or(2), dim, keepdim, dtype); });
}
Tensor norm(const Tensor& self, const Scalar& p) { return norm(self, p, Dims()); }
Tensor norm(const Tensor& self, const std::optional<Scalar>& p, DType dtype) {
  return norm(self, p, Dims(), false, dtype);
}

Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return with_op_name("renorm", [&] {
    require(self.dim() >= 2, "expected at least 2 dimensions, got sizes {}", self.sizes());
    require(p.to<double>() > 0 && maxnorm.to<double>() >= 0,
            "expected a positive p and a maxnorm that is not negative, got {} and {}", p, maxnorm);
    Dims others;
    for (int64_t d = 0; d < self.dim(); ++d) {
      if (d != wrap_dim(dim, self.dim())) others.push_back(d);
    }
    const Tensor x = precise(self), norms = linalg_vector_norm(x, p, others, true);
    return (x * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)).to(self.dtype());
  });
}

const Tensor& Tensor::renorm_(const Scalar& p, int64_t dim, const Scalar& maxnorm) const {
  return update("renorm_", *this, requires_grad(),
                [&](const Tensor& old) { return old.renorm(p, dim, maxnorm); });
}

Tensor dist(const Tensor& self, const Tensor& other, const Scalar& p) {
  return with_op_name("dist", [&] { return linalg_vector_norm(self - other, p); });
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  return with_op_name("pairwise_distance",
                      [&] { return linalg_vector_norm(x1 - x2 + eps, p, -1, keepdim); });
}

Tensor cdist(const Tensor& x1, const Tensor& x2, double p, std::optional<int64_t> compute_mode) {
  return with_op_name("cdist", [&] {
    require(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
            "expected matrices with rows of one length, got sizes {} and {}", x1.sizes(),
            x2.sizes());
    require(p >= 0, "expected a p that is not negative, got {}", p);
    const int64_t mode = compute_mode.value_or(0);
    require(mode >= 0 && mode <= 2, "expected a compute_mode of 0, 1 or 2, got {}", mode);
    require_one_dtype(x1, {x2});
    const Tensor a = precise_floats(x1), b = precise(x2);
    if (p == 2 && (mode == 1 || (mode == 0 && std::max(a.size(-2), b.size(-2)) > 25))) {
      return distances_by_product(a, b).to(x1.dtype());
    }
    return linalg_vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), a.size(-1) == 0 ? 1 : p, -1)
        .to(x1.dtype());
  });
}

Tensor pdist(const Tensor& self, double p) {
  return with_op_name("pdist", [&] {
    require(self.dim() == 2, "expected a matrix, got sizes {}", self.sizes());
    const Tensor x = precise_floats(self);
    std::vector<Tensor> lists{x.new_zeros(0)};
    for (int64_t i = 0; i < x.size(0); ++i) {
      lists.push_back(cdist(x.narrow(0, i, 1), x.slice(0, i + 1), p, 2).squeeze(0));
    }
    return cat(lists).to(self.dtype());
  });
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  return with_op_name("cosine_similarity", [&] {
    const DType dtype = promote_types(x1.dtype(), x2.dtype());
    const Dims sizes = broadcast_sizes(x1.sizes(), x2.sizes());
    const auto direction = [&](const Tensor& x) {
      const Tensor vectors = precise(x.to(dtype)).expand(sizes);
      return vectors / linalg_vector_norm(vectors, 2, dim, true).clamp_min(eps);
    };
    const Tensor first = direction(x1);
    return (first * direction(x2)).sum(dim).to(dtype);
  });
}

void declare_distances() {
  using Order = const std::optional<Scalar>&;
  declare<VectorNorm>();
  const std::string rest = ", bool keepdim=False, dtype? dtype=None) -> Tensor | out";
  declare_composite("linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1]" + rest,
                    matrix_norm);
  declare_composite(
      "linalg_matrix_norm.str_ord(Tensor self, str ord='fro', int[] dim=[-2, -1]" + rest,
      named_matrix_norm);
  declare_composite("linalg_norm(Tensor self, Scalar? ord=None, int[]? dim=None" + rest, any_norm);
  declare_composite("linalg_norm.ord_str(Tensor self, str ord, int[]? dim=None" + rest,
                    any_named_norm);
  declare_composite(
      "norm.Scalar(Tensor self, Scalar p=2) -> Tensor",
      +[](const Tensor& self, const Scalar& p) { return norm(self, p); });
  declare_composite(
      "norm.ScalarOpt_dtype(Tensor self, Scalar? p, dtype dtype) -> Tensor",
      +[](const Tensor& self, Order p, DType dtype) { return norm(self, p, dtype); });
  declare_composite(
      "norm.ScalarOpt_dim(Tensor self, Scalar? p, int[] dim, bool keepdim=False) -> Tensor",
      +[](const Tensor& self, Order p, const Dims& dim, bool keepdim) {
        return norm(self, p, dim, keepdim);
      });
  declare_composite(
      "norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[] dim, bool keepdim, dtype dtype) "
      "-> Tensor",
      +[](const Tensor& self, Order p, const Dims& dim, bool keepdim, DType dtype) {
        return norm(self, p, dim, keepdim, dtype);
      });
  declare_composite(
      "renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor | inplace out", renorm);
  declare_composite("dist(Tensor self, Tensor other, Scalar p=2) -> Tensor", dist);
  declare_composite(
      "pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False) "
      "-> Tensor",
      pairwise_distance);
  for (const char* name : {"cdist", "_cdist_forward"}) {
    declare_composite(
        text("{}(Tensor x1, Tensor x2, float p=2.0, int? compute_mode=None) -> Tensor", name),
        cdist);
  }
  for (const char* name : {"pdist", "_pdist_forward"}) {
    declare_composite(text("{}(Tensor self, float p=2.0) -> Tensor", name), pdist);
  }
  declare_composite("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
                    cosine_similarity);
}

}  // namespace limpid
