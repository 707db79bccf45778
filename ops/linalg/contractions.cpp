// The products that are a matmul or a mul with something done before or after.
#include <limpid/ops/functions.h>
#include "core/layouts.h"
#include "ops/composite.h"
#include "ops/precision.h"

#include <algorithm>

namespace limpid {

using namespace ops;

namespace {

// A factor, as a number that leaves the dtype as it is.
Scalar factor_for(const Scalar& factor, DType dtype) {
  if (is_floating(dtype)) return factor;
  return dtype == kBool ? Scalar(factor.to<bool>()) : Scalar(factor.to<int64_t>());
}

// beta * self + alpha * product, in the dtype given.
Tensor added(const Tensor& self, const Tensor& product, const Scalar& beta, const Scalar& alpha,
             DType dtype) {
  require(broadcasts_to(self.sizes(), product.sizes()),
          "cannot add sizes {} to a product of sizes {}", self.sizes(), product.sizes());
  const Tensor scaled = alpha.to<double>() == 1 ? product : product * factor_for(alpha, dtype);
  if (beta.to<double>() == 0) return scaled.to(dtype);
  return scaled.add(self, factor_for(beta, dtype)).to(dtype);
}

void require_batches(const Tensor& batch1, const Tensor& batch2) {
  require(batch1.dim() == 3 && batch2.dim() == 3 && batch1.size(0) == batch2.size(0) &&
              batch1.size(2) == batch2.size(1),
          "expected sizes [batch, n, k] and [batch, k, m], got {} and {}", batch1.sizes(),
          batch2.sizes());
}

// The dimensions that `summed` leaves, and then those; or the other way round.
Dims with_the_rest(const Tensor& tensor, const Dims& summed, bool summed_first) {
  Dims rest, wrapped;
  for (const int64_t dim : summed) wrapped.push_back(wrap_dim(dim, tensor.dim()));
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (std::ranges::count(wrapped, d) == 0) rest.push_back(d);
  }
  require(std::ssize(rest) + std::ssize(summed) == tensor.dim(),
          "expected different dimensions of sizes {}, got {}", tensor.sizes(), summed);
  (summed_first ? wrapped : rest).append(summed_first ? rest : wrapped);
  return summed_first ? wrapped : rest;
}

// Where best to cut each stretch of a chain of matrices, by dynamic programming.
class Chain {
 public:
  explicit Chain(const std::vector<Tensor>& matrices)
      : matrices_(matrices), best_(matrices.size(), std::vector<Cut>(matrices.size())) {
    for (std::size_t last = 1; last < matrices.size(); ++last) {
      for (std::size_t first = last; first-- > 0;) {
        const double corners = 1.0 * matrices[first].size(0) * matrices[last].size(1);
        Cut& best = best_[first][last];
        for (std::size_t at = first; at < last; ++at) {
          const double cost =
              best_[first][at].cost + best_[at + 1][last].cost + corners * matrices[at].size(1);
          if (at == first || cost < best.cost) best = {cost, at};
        }
      }
    }
  }

  Tensor product(std::size_t first, std::size_t last) const {
    if (first == last) return matrices_[first];
    const std::size_t at = best_[first][last].after;
    const Tensor left = product(first, at);
    return mm(left, product(at + 1, last));
  }

 private:
  struct Cut {
    double cost = 0;
    std::size_t after = 0;
  };

  const std::vector<Tensor>& matrices_;
  std::vector<std::vector<Cut>> best_;
};

}  // namespace

Tensor addmv(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta,
             const Scalar& alpha) {
  return with_op_name("addmv", [&] {
    require_one_dtype(self, {mat, vec});
    return added(self, mv(precise(mat), precise(vec)), beta, alpha, self.dtype());
  });
}

Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
            const Scalar& alpha) {
  return with_op_name("addr", [&] {
    const DType dtype = promote_types(self.dtype(), promote_types(vec1.dtype(), vec2.dtype()));
    return added(self, outer(precise(vec1.to(dtype)), vec2), beta, alpha, dtype);
  });
}

Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
               const Scalar& alpha) {
  return with_op_name("baddbmm", [&] {
    require_one_dtype(self, {batch1, batch2});
    return added(self, bmm(precise(batch1), precise(batch2)), beta, alpha, self.dtype());
  });
}

Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
              const Scalar& alpha) {
  return with_op_name("addbmm", [&] {
    require_batches(batch1, batch2);
    return addmm(self, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha);
  });
}

// No gradient needs the old `self`, so it is not copied.
const Tensor& Tensor::addmv_(const Tensor& mat, const Tensor& vec, const Scalar& beta,
                             const Scalar& alpha) const {
  return update("addmv_", *this, false,
                [&](const Tensor& old) { return old.addmv(mat, vec, beta, alpha); });
}
const Tensor& Tensor::addr_(const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
                            const Scalar& alpha) const {
  return update("addr_", *this, false,
                [&](const Tensor& old) { return old.addr(vec1, vec2, beta, alpha); });
}
const Tensor& Tensor::baddbmm_(const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
                               const Scalar& alpha) const {
  return update("baddbmm_", *this, false,
                [&](const Tensor& old) { return old.baddbmm(batch1, batch2, beta, alpha); });
}
const Tensor& Tensor::addbmm_(const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
                              const Scalar& alpha) const {
  return update("addbmm_", *this, false,
                [&](const Tensor& old) { return old.addbmm(batch1, batch2, beta, alpha); });
}

Tensor ger(const Tensor& self, const Tensor& vec2) {
  return with_op_name("ger", [&] { return outer(self, vec2); });
}

Tensor vdot(const Tensor& self, const Tensor& other) {
  return with_op_name("vdot", [&] { return dot(self, other); });
}

Tensor linalg_matmul(const Tensor& self, const Tensor& other) {
  return with_op_name("linalg_matmul", [&] { return matmul(self, other); });
}

Tensor inner(const Tensor& self, const Tensor& other) {
  return with_op_name("inner", [&] {
    if (self.dim() == 0 || other.dim() == 0) return self * other;
    require(self.size(-1) == other.size(-1), "expected rows of one length, got sizes {} and {}",
            self.sizes(), other.sizes());
    return tensordot(self, other, -1, -1);
  });
}

Tensor kron(const Tensor& self, const Tensor& other) {
  return with_op_name("kron", [&] {
    Dims coarse, fine, sizes;
    for (int64_t d = std::max(self.dim(), other.dim()); d > 0; --d) {
      const int64_t a = d <= self.dim() ? self.size(-d) : 1;
      const int64_t b = d <= other.dim() ? other.size(-d) : 1;
      coarse.append(Dims{a, 1});
      fine.append(Dims{1, b});
      sizes.push_back(checked_product(a, b));
    }
    return (self.view(coarse) * other.view(fine)).contiguous().view(sizes);
  });
}

Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const Tensor& bias) {
  return with_op_name("bilinear", [&] {
    require(weight.dim() == 3 && input1.dim() > 0,
            "expected sizes [..., in1] and a weight of sizes [out, in1, in2], got {} and {}",
            input1.sizes(), weight.sizes());
    Dims second = input1.sizes();
    second.back() = weight.size(2);
    require(input1.size(-1) == weight.size(1) && input2.sizes() == second,
            "inputs of sizes {} and {} do not fit a weight of sizes {}", input1.sizes(),
            input2.sizes(), weight.sizes());
    require_one_dtype(input1, {input2, weight, bias});
    const Tensor maps = tensordot(precise(input1), precise(weight), -1, 1);
    const Tensor result = matmul(maps, precise(input2).unsqueeze(-1)).squeeze(-1);
    return (bias.defined() ? added(bias, result, 1, 1, result.dtype()) : result).to(input1.dtype());
  });
}

Tensor tensordot(const Tensor& self, const Tensor& other, const Dims& dims_self,
                 const Dims& dims_other) {
  return with_op_name("tensordot", [&] {
    require(dims_self.size() == dims_other.size(),
            "expected as many dimensions of each operand, got {} and {}", dims_self, dims_other);
    const Tensor a = self.permute(with_the_rest(self, dims_self, false));
    const Tensor b = other.permute(with_the_rest(other, dims_other, true));
    const std::size_t summed = dims_self.size(), kept = a.dim() - summed;
    const Dims shared = broadcast_sizes(a.sizes().slice(kept), b.sizes().slice(0, summed));
    const Dims rows = a.sizes().slice(0, kept), columns = b.sizes().slice(summed);
    const auto joined = [](Dims first, const Dims& second) {
      first.append(second);
      return first;
    };
    const Tensor left = a.expand(joined(rows, shared)).reshape({product(rows), product(shared)});
    const Tensor right =
        b.expand(joined(shared, columns)).reshape({product(shared), product(columns)});
    return mm(left, right).view(joined(rows, columns));
  });
}

Tensor linalg_cross(const Tensor& self, const Tensor& other, int64_t dim) {
  return with_op_name("linalg_cross", [&] {
    require(self.dim() == other.dim() && self.size(dim) == 3 && other.size(dim) == 3,
            "expected operands of one rank with a size of 3 in dimension {}, got sizes {} and {}",
            dim, self.sizes(), other.sizes());
    require_one_dtype(self, {other});
    const Tensor a = precise(self), b = precise(other);
    return (a * b.roll(-1, dim) - a.roll(-1, dim) * b).roll(-1, dim).to(self.dtype());
  });
}

Tensor cross(const Tensor& self, const Tensor& other, std::optional<int64_t> dim) {
  return with_op_name("cross", [&] {
    const int64_t first = std::ranges::find(self.sizes(), 3) - self.sizes().begin();
    require(dim || first < self.dim(), "expected a dimension of size 3, got sizes {}",
            self.sizes());
    return linalg_cross(self, other, dim.value_or(first));
  });
}

Tensor linalg_vecdot(const Tensor& x, const Tensor& y, int64_t dim) {
  return with_op_name("linalg_vecdot", [&] {
    require_one_dtype(x, {y});
    return (precise_floats(x) * precise(y)).sum(dim).to(x.dtype());
  });
}

Tensor linalg_multi_dot(const std::vector<Tensor>& tensors) {
  return with_op_name("linalg_multi_dot", [&] {
    require(tensors.size() >= 2, "expected at least 2 tensors, got {}", tensors.size());
    require_one_dtype(tensors[0], tensors);
    std::vector<Tensor> matrices = tensors;
    const bool from_row = tensors.front().dim() == 1, to_column = tensors.back().dim() == 1;
    if (from_row) matrices.front() = tensors.front().unsqueeze(0);
    if (to_column) matrices.back() = tensors.back().unsqueeze(1);
    for (Tensor& matrix : matrices) {
      require(matrix.dim() == 2, "expected matrices, or a vector at either end, got sizes {}",
              matrix.sizes());
      matrix = precise(matrix);
    }
    Tensor result = Chain(matrices).product(0, matrices.size() - 1).to(tensors[0].dtype());
    if (to_column) result = result.squeeze(1);
    return from_row ? result.squeeze(0) : result;
  });
}

Tensor _grouped_mm(const Tensor& self, const Tensor& mat2, const Tensor& offs) {
  return with_op_name("_grouped_mm", [&] {
    if (!offs.defined()) return bmm(self, mat2);
    require(self.dim() == 2 && mat2.dim() == 3 && offs.sizes() == mat2.size(0) &&
                is_integer(offs.dtype()),
            "expected rows, a matrix for each group and an integer end for each, got {}, {} and {}",
            self.spec(), mat2.spec(), offs.spec());
    std::vector<Tensor> parts;
    int64_t start = 0;
    for (const int64_t end : offs.to_vector<int64_t>()) {
      require(end >= start && end <= self.size(0), "expected an end from {} to {}, got {}", start,
              self.size(0), end);
      parts.push_back(mm(self.slice(0, start, end), mat2[std::ssize(parts)]));
      start = end;
    }
    parts.push_back(self.new_zeros({self.size(0) - start, mat2.size(2)}));
    return cat(parts);
  });
}

void declare_contractions() {
  const std::string factors = ", Scalar beta=1, Scalar alpha=1) -> Tensor | inplace out";
  declare_composite("addmv(Tensor self, Tensor mat, Tensor vec" + factors, addmv);
  declare_composite("addr(Tensor self, Tensor vec1, Tensor vec2" + factors, addr);
  declare_composite("baddbmm(Tensor self, Tensor batch1, Tensor batch2" + factors, baddbmm);
  declare_composite("addbmm(Tensor self, Tensor batch1, Tensor batch2" + factors, addbmm);
  declare_composite("outer(Tensor self, Tensor vec2) -> Tensor | out", outer);
  declare_composite("ger(Tensor self, Tensor vec2) -> Tensor | out", ger);
  declare_composite("vdot(Tensor self, Tensor other) -> Tensor | out", vdot);
  declare_composite("inner(Tensor self, Tensor other) -> Tensor | out", inner);
  declare_composite("kron(Tensor self, Tensor other) -> Tensor | out", kron);
  declare_composite(
      "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
      bilinear);
  declare_composite(
      "tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor | out",
      tensordot);
  declare_composite("_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None) -> Tensor",
                    _grouped_mm);
  declare_composite("einsum(str equation, Tensor[] tensors, int[]? path=None) -> Tensor", einsum);
  declare_composite("cross(Tensor self, Tensor other, int? dim=None) -> Tensor | out", cross);
  declare_composite("linalg_cross(Tensor self, Tensor other, int dim=-1) -> Tensor | out",
                    linalg_cross);
  declare_composite("linalg_vecdot(Tensor x, Tensor y, int dim=-1) -> Tensor | out", linalg_vecdot);
  declare_composite("linalg_matmul(Tensor self, Tensor other) -> Tensor | out", linalg_matmul);
  declare_composite("linalg_multi_dot(Tensor[] tensors) -> Tensor | out", linalg_multi_dot);
}

}  // namespace limpid
