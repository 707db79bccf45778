// The targets that are no operators of limpid's: those that give or take plain numbers, and the
// spellings that only an exported program uses.
#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/registry.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "interop/pt2/binding.h"

#include <algorithm>

namespace limpid::pt2 {
namespace {

using In = const Arguments&;

Tensor self(In in) { return in[0].to<Tensor>(); }

Arguments assert_scalar(In in) {
  if (!in[0].to<Scalar>().toBool())
    fail("a condition of the export does not hold: {}", in[1].to<std::string>());
  return {};
}

// Where the value is not known, as in a capture, there is nothing to check.
Arguments assert_tensor(In in) {
  if (self(in).is_meta() || detail::thread_state.is_active(Key::Capture)) return {};
  return assert_scalar({self(in).item(), in[1]});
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

// Every device is the CPU here. As in PyTorch, a format matters only to images and volumes.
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
  {"torch.sym_ite(bool b, Scalar t, Scalar f)", [](In in) -> Arguments { return {in[in[0].to<bool>() ? 1 : 2]}; }},

  {"_assert_scalar(Scalar self, str assert_msg)", assert_scalar},
  {"_assert_async(Tensor self, str assert_msg='a tensor is zero')", assert_tensor},
  {"_assert_async.msg(Tensor self, str assert_msg)", assert_tensor},
  {"_assert_tensor_metadata(Tensor a, int[]? size, int[]? stride, dtype? dtype)", assert_metadata},
  {"sym_constrain_range(Scalar size, int? min, int? max)", assert_range},
  {"sym_constrain_range_for_size(Scalar size, int? min=0, int? max)", assert_range},

  {"to.dtype(Tensor self, dtype dtype, bool copy=False, str? memory_format)", convert, Node::PassesOn},
  {"to.device(Tensor self, dtype dtype, bool copy=False, str? memory_format)", convert, Node::PassesOn},
  {"to.dtype_layout(Tensor self, dtype? dtype, bool copy=False, str? memory_format)", convert, Node::PassesOn},
  {"_to_copy(Tensor self, dtype? dtype, bool copy=True, str? memory_format)", convert},
  {"embedding(Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False)", embed},
  {"avg_pool2d_backward(Tensor grad_output, Tensor self, int[] kernel_size, int[] stride, int[] padding,"
   " bool ceil_mode, bool count_include_pad, int? divisor_override)", unpool_means},
  // A write to the result must not change the program's constant.
  {"lift_fresh_copy(Tensor self)",          [](In in) -> Arguments { return {self(in).clone()}; }},
  {"lift_fresh(Tensor self)",               [](In in) -> Arguments { return {self(in).clone()}; }},
  {"detach_(Tensor self)",                  [](In in) -> Arguments { return {self(in).detach()}; }, Node::PassesOn},
  {"_unsafe_view(Tensor self, int[] size)", [](In in) -> Arguments { return {self(in).reshape(in[1].to<Dims>())}; }},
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
