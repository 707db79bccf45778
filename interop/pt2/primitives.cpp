// The targets that are no operators of limpid's: those that give or take plain numbers, and the
// spellings that only an exported program uses.
#include <limpid/dispatch/registry.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "interop/pt2/binding.h"
#include "ops/value_checks.h"

#include <algorithm>

namespace limpid::pt2 {
namespace {

using In = const Arguments&;

Tensor self(In in) { return in[0].to<Tensor>(); }

Arguments results_of(std::string_view name, In in) {
  const std::vector<Tensor> results = call_by_name(name, in);
  return {results.begin(), results.end()};
}

Arguments assert_scalar(In in) {
  if (!in[0].to<Scalar>().toBool())
    fail("a condition of the export does not hold: {}", in[1].to<std::string>());
  return {};
}

// The check is an operator, so that a compiled or exported program makes it too.
Arguments assert_true(const Tensor& condition, const std::string& what) {
  with_op_name("pt2", [&] { assert_all(condition, condition, what); });
  return {};
}

Arguments assert_tensor(In in) {
  return assert_true(self(in) != 0,
                     "a condition of the export does not hold: " + in[1].to<std::string>());
}

Arguments assert_factorised(In in) {
  return assert_true(self(in) == 0, in[1].to<std::string>() +
                                        " met a matrix that is singular, or not positive definite");
}

// The export leaves out a conversion that did nothing, and asserts this instead. Strides are
// limpid's own, so they are not compared.
Arguments assert_metadata(In in) {
  const Spec spec = self(in).spec();
  const DType dtype = in[3].to<std::optional<DType>>().value_or(spec.dtype);
  const Dims sizes = in[1].to<std::optional<Dims>>().value_or(spec.sizes);
  if (dtype != spec.dtype || sizes != spec.sizes)
    fail("expected a {}{}, as in the export, got a {}", dtype, sizes, spec);
  return {};
}

Arguments assert_range(In in) {
  const auto size = in[0].to<int64_t>();
  const auto min = in[1].to<std::optional<int64_t>>(), max = in[2].to<std::optional<int64_t>>();
  require(size >= min.value_or(size) && size <= max.value_or(size),
          "expected a number from {} to {}, got {}", min.value_or(INT64_MIN),
          max.value_or(INT64_MAX), size);
  return {};
}

// The devices that the file names do not count. As in PyTorch, a format matters only to images and
// volumes.
Arguments convert(In in) {
  const Tensor result = self(in).to(in[1].to<std::optional<DType>>().value_or(self(in).dtype()),
                                    false, in[2].to<bool>());
  if (in[3].is_none() || in[3] == "preserve_format" || (result.dim() != 4 && result.dim() != 5))
    return {result};
  return {call_by_name("contiguous.memory_format", {result, in[3]})[0]};
}

Arguments embed(In in) {
  return {embedding(self(in), in[1].to<Tensor>(), in[2].to<int64_t>(), in[3].to<bool>())};
}

// limpid's operator of this name takes the sizes of the input, where ATen's takes the input.
Arguments unpool_means(In in) {
  return {avg_pool2d_backward(self(in), in[1].to<Tensor>(), in[2].to<Dims>(), in[3].to<Dims>(),
                              in[4].to<Dims>(), in[5].to<bool>(), in[6].to<bool>(),
                              in[7].to<std::optional<int64_t>>())};
}

// The factors between the solution and the info are for PyTorch's own backward pass.
Arguments solve(In in) {
  const Arguments results = results_of("linalg_solve_ex", in);
  return {results[0], {}, {}, results[1]};
}

// Each of three operands lacks the dimensions of its list, and their product is summed over a
// fourth.
Arguments trilinear(In in) {
  const int64_t rank = self(in).dim() + std::ssize(in[3].to<Dims>());
  require(rank <= 26, "expected at most 26 dimensions, got {}", rank);
  const auto letters_without = [&](const Argument& list) {
    std::string letters;
    for (int64_t d = 0; d < rank; ++d) {
      if (std::ranges::count(list.to<Dims>(), d) == 0) letters += static_cast<char>('a' + d);
    }
    return letters;
  };
  return {einsum(text("{},{},{}->{}", letters_without(in[3]), letters_without(in[4]),
                      letters_without(in[5]), letters_without(in[6])),
                 {self(in), in[1].to<Tensor>(), in[2].to<Tensor>()})};
}

Arguments has_format(In in) {
  const Tensor dense = call_by_name("contiguous.memory_format", in)[0];
  return {dense.is_alias_of(self(in))};
}

struct Primitive {
  std::string_view schema;
  Arguments (*function)(In);
  Node::Strides strides = Node::Ignores;
};

// clang-format off
const Primitive kPrimitives[]{
  {"sym_size.int(Tensor self, int dim)",   [](In in) -> Arguments { return {self(in).size(in[1].to<int64_t>())}; }},
  {"sym_numel(Tensor self)",               [](In in) -> Arguments { return {self(in).numel()}; }},
  {"sym_stride.int(Tensor self, int dim)", [](In in) -> Arguments { return {self(in).stride(in[1].to<int64_t>())}; }, Node::Reads},
  {"sym_storage_offset(Tensor self)",      [](In in) -> Arguments { return {self(in).storage_offset()}; }, Node::Reads},
  {"item(Tensor self)",                    [](In in) -> Arguments { return {self(in).item()}; }},
  {"_local_scalar_dense(Tensor self)",     [](In in) -> Arguments { return {self(in).item()}; }},
  {"is_nonzero(Tensor self)",              [](In in) -> Arguments { return {self(in).item().toBool()}; }},
  {"equal(Tensor self, Tensor other)",     [](In in) -> Arguments { return {self(in).equal(in[1].to<Tensor>())}; }},
  {"allclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False)",
   [](In in) -> Arguments { return {self(in).allclose(in[1].to<Tensor>(), in[2].to<double>(), in[3].to<double>(), in[4].to<bool>())}; }},
  {"sym_is_contiguous(Tensor self, str memory_format='contiguous_format')", has_format, Node::Reads},
  {"torch.sym_ite(bool b, Scalar t, Scalar f)", [](In in) -> Arguments { return {in[in[0].to<bool>() ? 1 : 2]}; }},

  {"_assert_scalar(Scalar self, str assert_msg)", assert_scalar},
  {"_assert_async(Tensor self, str assert_msg='a tensor is zero')", assert_tensor},
  {"_assert_async.msg(Tensor self, str assert_msg)", assert_tensor},
  {"_assert_tensor_metadata(Tensor a, int[]? size, int[]? stride, dtype? dtype)", assert_metadata},
  {"_linalg_check_errors(Tensor info, str api_name, bool is_matrix)", assert_factorised},
  {"sym_constrain_range(Scalar size, int? min, int? max)", assert_range},
  {"sym_constrain_range_for_size(Scalar size, int? min=0, int? max)", assert_range},

  {"to.dtype(Tensor self, dtype dtype, bool copy=False, str? memory_format)", convert, Node::PassesOn},
  {"to.device(Tensor self, dtype dtype, bool copy=False, str? memory_format)", convert, Node::PassesOn},
  {"to.dtype_layout(Tensor self, dtype? dtype, bool copy=False, str? memory_format)", convert, Node::PassesOn},
  {"to.other(Tensor self, Tensor other, bool copy=False, str? memory_format)",
   [](In in) { return convert({in[0], in[1].to<Tensor>().dtype(), in[2], in[3]}); }, Node::PassesOn},
  {"_to_copy(Tensor self, dtype? dtype, bool copy=True, str? memory_format)", convert},
  {"embedding(Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False)", embed},
  {"avg_pool2d_backward(Tensor grad_output, Tensor self, int[] kernel_size, int[] stride, int[] padding,"
   " bool ceil_mode, bool count_include_pad, int? divisor_override)", unpool_means},
  // A write to the result must not change the program's constant.
  {"lift_fresh_copy(Tensor self)",          [](In in) -> Arguments { return {self(in).clone()}; }},
  {"lift_fresh(Tensor self)",               [](In in) -> Arguments { return {self(in).clone()}; }},
  {"detach_(Tensor self)",                  [](In in) -> Arguments { return {self(in).detach()}; }, Node::PassesOn},
  {"_unsafe_view(Tensor self, int[] size)", [](In in) -> Arguments { return {self(in).reshape(in[1].to<Dims>())}; }},
  {"squeeze_.dims(Tensor self, int[] dim)", [](In in) { return results_of("squeeze.dims", in); }, Node::PassesOn},
  {"swapaxes_(Tensor self, int axis0, int axis1)", [](In in) { return results_of("transpose_", in); }, Node::PassesOn},
  {"zero(Tensor self)",                     [](In in) -> Arguments { return {fill(self(in), 0)}; }},
  {"fill_diagonal_(Tensor self, Scalar fill_value)", [](In in) -> Arguments { return {self(in).fill_diagonal_(in[1].to<Scalar>())}; }, Node::PassesOn},
  {"nonzero_numpy(Tensor self)",            [](In in) { return results_of("where", in); }},
  {"linalg_matrix_rank.atol_rtol_tensor(Tensor input, bool hermitian=False)",
   [](In in) -> Arguments { return {linalg_matrix_rank(self(in), {}, {}, in[1].to<bool>())}; }},
  {"linalg_diagonal(Tensor A, int offset=0, int dim1=-2, int dim2=-1)", [](In in) { return results_of("diagonal", in); }, Node::PassesOn},
  {"transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs)", [](In in) { return results_of("_grouped_mm", in); }},

  // What run_decompositions() makes of some operators, less the results that only PyTorch's backward
  // pass reads.
  {"_linalg_det(Tensor A)",     [](In in) { return results_of("linalg_det", in); }},
  {"_linalg_slogdet(Tensor A)", [](In in) { return results_of("linalg_slogdet", in); }},
  {"_linalg_solve_ex(Tensor A, Tensor B, bool left=True, bool check_errors=False)", solve},
  {"_linalg_eigh(Tensor A, str UPLO='L', bool compute_v=True)", [](In in) { return results_of("linalg_eigh", {in[0], in[1]}); }},
  {"_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, str? driver)", [](In in) { return results_of("linalg_svd", {in[0], in[1]}); }},
  {"_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] sumdim, int unroll_dim=1)", trilinear},
  {"embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type)",
   [](In in) { return results_of("embedding_renorm_", {self(in).clone(), in[1], in[2], in[3]}); }},
  {"_weight_norm_interface(Tensor v, Tensor g, int dim=0)", [](In in) { return results_of("_weight_norm", in); }},
  {"rrelu_with_noise_functional(Tensor self, Tensor noise, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False)",
   [](In in) { return results_of("rrelu", {in[0], in[2], in[3], in[4]}); }},
};
// clang-format on

bool bind_arithmetic(Node& node) {
  const bool is_python = node.name.starts_with("_operator.") || node.name.starts_with("math.") ||
                         node.name.starts_with("torch.") || node.name.starts_with("builtins.");
  const NumberFunction* function = is_python ? find_number_function(node.name) : nullptr;
  if (function == nullptr) return false;
  if (node.operands.size() == 1 && node.operands[0].kind == Operand::Integers) {  // torch.sym_sum
    node.operands = std::vector(node.operands[0].items);
  }
  node.function = [function](In in) {
    detail::SmallVector<Scalar, 2> numbers;
    for (const Argument& operand : in) numbers.push_back(operand.to<Scalar>());
    return Arguments{(*function)({numbers.data(), numbers.size()})};
  };
  return true;
}

}  // namespace

bool bind_primitive(Node& node) {
  for (const Primitive& primitive : kPrimitives) {
    if (primitive.schema.substr(0, primitive.schema.find('(')) != node.name) continue;
    arrange_operands(node, Schema(primitive.schema));
    node.function = primitive.function;
    node.strides = primitive.strides;
    return true;
  }
  return bind_arithmetic(node);
}

}  // namespace limpid::pt2
