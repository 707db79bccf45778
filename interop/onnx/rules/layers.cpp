// The rules of matrix products, layer norm and attention.
#include "core/dimension_order.h"
#include "interop/onnx/translate.h"
#include "ops/nn/norms.h"

namespace limpid::to_onnx {
namespace {

using S = const Site&;
using V = const Value&;

// ---- Products ----------------------------------------------------------------------------------

Value product_of(S s) {
  const Value a = s[0], b = s[1];
  return matmul(a.rank() == 1 ? along(a, 1, 2) : a, b.rank() == 1 ? along(b, 0, 2) : b);
}

// A factor of 0 leaves its term out, with any NaN in it.
Value product_and_sum(S s) {
  if (!s.has_changing_numbers()) return decomposed(s)[0];
  const auto term = [&](V x, const char* name) {
    const Value factor = s.builder.number(s.attribute(name).to<Scalar>(), x.dtype),
                all = x * factor;
    return where(equal(factor, 0), 0, all);
  };
  const Value left = s[1], product = term(matmul(left, s[2]), "alpha");
  return product + term(s[0], "beta");
}

// ---- Layer norm --------------------------------------------------------------------------------

Value layer_norm(S s) {
  const auto& op = s.op<ops::LayerNorm>();
  const Value x = widened(s.in[0]), weight = widened(s.in[1]), bias = widened(s.in[2]);
  const int64_t first = x.rank() - op.dims;
  // LayerNormalization keeps its statistics, and its epsilon, in float32.
  const Dims group = dims_from(first, x.rank());
  if (!op.center || for_summing(x, group).dtype != kFloat32) return decomposed(s)[0];
  const Value scale = weight ? weight : filled(s.builder, x.sizes.slice(first), 1, x.dtype);
  return emit("LayerNormalization", {x, scale, bias}, x.sizes,
              {{"axis", first}, {"epsilon", static_cast<float>(op.eps)}});
}

// ---- Attention ---------------------------------------------------------------------------------

class Attention {
 public:
  explicit Attention(S s)
      : s_(s),
        query_(s[0]),
        key_(for_each_head(s[1])),
        value_(for_each_head(s[2])),
        scale_(s.attribute("scale").to<double>()) {}

  Value result() const { return matmul(weights(), value_); }

 private:
  // How many heads of the query share one of the key.
  int64_t group() const { return s_.in[0].rank() > 2 ? s_.in[0].size(-3) / s_.in[1].size(-3) : 1; }

  Value for_each_head(V shared) const {
    if (group() == 1) return shared;
    return take(shared, shared.rank() - 3, range(s_.builder, s_.in[0].size(-3)) / group());
  }

  Value weights() const {
    Value scores = matmul(query_ * scale_, transposed(key_));
    if (scores.numel() == 0) return scores;
    const int64_t last = scores.rank() - 1;
    if (s_.attribute("is_causal").to<bool>()) {
      const Value later =
          range(s_.builder, scores.size(-1)) > along(range(s_.builder, scores.size(-2)), 0, 2);
      scores = where(later, -kInfinity, scores);
    }
    if (const Value& mask = s_.in[3]) {
      scores =
          mask.dtype == kBool ? where(mask, scores, -kInfinity) : scores + cast(mask, scores.dtype);
    }
    // A query that sees no key gives zeros.
    return where(any(~equal(scores, -kInfinity), last),
                 emit("Softmax", {scores}, scores.sizes, {{"axis", last}}), 0);
  }

  S s_;
  Value query_, key_, value_;
  double scale_;
};

constexpr Rule kRules[]{
    {"matmul", product_of},
    {"addmm", product_and_sum},
    {"layer_norm_forward", layer_norm},
    {"solve solve_triangular linalg_cholesky_ex linalg_det linalg_slogdet lu_factors qr_factors "
     "eigh_lower svd_factors linalg_matrix_exp",
     "ONNX cannot factorise a matrix; compute this outside and pass it as an input"},
    {"quantize", "ONNX cannot search for scales; call quantize before the export"},
    {"attention", [](S s) { return Attention(s).result(); }},
};

}  // namespace

Rules layer_rules() { return kRules; }

}  // namespace limpid::to_onnx
