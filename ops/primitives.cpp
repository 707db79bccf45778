// The calls that all others decompose into. docs/primitives.md has the same table in words.
#include <limpid/dispatch/device.h>
#include <limpid/dispatch/registry.h>
#include <limpid/ops/decompositions.h>
#include <limpid/ops/factories.h>
#include <limpid/ops/gathers.h>
#include <limpid/ops/manipulation.h>
#include <limpid/ops/pointwise.h>
#include <limpid/ops/reductions.h>
#include <limpid/ops/scatters.h>
#include "dispatch/forms.h"

#include <algorithm>
#include <unordered_map>

namespace limpid {
namespace {

using namespace ops;
using C = const Call&;

// ---- Dtypes ------------------------------------------------------------------------------------

bool any_dtype(DType) { return true; }
bool floats(DType dtype) { return dtype == kFloat32 || dtype == kFloat64; }
bool longs(DType dtype) { return dtype == kInt64; }
bool numbers(DType dtype) { return floats(dtype) || longs(dtype); }

// ---- Normal forms ------------------------------------------------------------------------------

bool always(C) { return true; }

bool of_one_dtype(Operands in) {
  return std::ranges::all_of(in, [&](const Tensor& x) { return x.dtype() == in[0].dtype(); });
}

bool of_one_size(Operands in) {
  const Dims& sizes = std::ranges::max_element(in, {}, &Tensor::dim)->sizes();
  return std::ranges::all_of(in,
                             [&](const Tensor& x) { return x.dim() == 0 || x.sizes() == sizes; });
}

bool elementwise(C call) { return of_one_dtype(call.operands) && of_one_size(call.operands); }

template <class Op>
bool unscaled(C call) {
  return call.as<Op>()->alpha.toDouble() == 1 && elementwise(call);
}

bool truncating(C call) {
  return call.as<DivMode>()->rounding_mode == "trunc" && elementwise(call);
}

bool choosing(C call) {
  return call.operands[0].dtype() == kBool && of_one_dtype(call.operands.subspan(1)) &&
         of_one_size(call.operands);
}

bool counting(C call) {
  const Arange& op = *call.as<Arange>();
  return op.start == Scalar(0) && op.step == Scalar(1) && op.is_integral() &&
         op.dtype.value_or(kInt64) == kInt64;
}

bool is_dim(int64_t dim, C call) { return dim >= 0 && dim < call.operands[0].dim(); }
bool is_one_dim(const Dims& dims, C call) { return dims.size() == 1 && is_dim(dims[0], call); }

bool summing(C call) {
  const Sum& op = *call.as<Sum>();
  return op.dim && is_one_dim(*op.dim, call) && !op.dtype;
}

bool maximising(C call) { return is_one_dim(call.as<Amax>()->dim, call); }
bool scanning(C call) { return is_dim(call.as<Cumsum>()->dim, call) && !call.as<Cumsum>()->dtype; }
bool sorting(C call) { return is_dim(call.as<Argtopk>()->dim, call); }

bool batched(C call) {
  const Tensor &a = call.operands[0], &b = call.operands[1];
  return a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0);
}

bool permuting(C call) {
  return std::ranges::all_of(call.as<Permute>()->dims, [](int64_t dim) { return dim >= 0; });
}

bool of_same_rank(C call) { return std::ssize(call.as<Expand>()->size) == call.operands[0].dim(); }

template <class Op>
bool slicing(C call) {
  const Op& op = *call.as<Op>();
  return is_dim(op.dim, call) && op.start && op.end && *op.start >= 0 && *op.start < *op.end &&
         *op.end <= call.operands[0].size(op.dim) && op.step <= *op.end - *op.start &&
         of_one_dtype(call.operands);
}

bool joining(C call) { return call.as<Cat>()->dim >= 0 && of_one_dtype(call.operands); }

bool listing(C call) {
  const Tensor& index = call.operands[1];
  return is_dim(call.as<IndexSelect>()->dim, call) && index.dim() == 1 && index.dtype() == kInt64;
}

template <class Op>
bool indexing(C call) {
  const int64_t dim = call.as<Op>()->dim;
  const Tensor& index = call.operands[1];
  if (!is_dim(dim, call) || index.dim() == 0 || index.dtype() != kInt64) return false;
  Dims sizes = call.operands[0].sizes();
  sizes[dim] = index.size(dim);
  return index.sizes() == sizes && call.operands.back().sizes() == sizes;
}

// ---- The table ---------------------------------------------------------------------------------

struct Primitive {
  const char* name;
  /// What the dtype of the first operand may be.
  bool (*takes)(DType);
  bool (*is_normal)(C);
};

// clang-format off
constexpr Primitive kPrimitives[]{
    {"full",               any_dtype,  always},
    {"arange.start_step",  any_dtype,  counting},
    {"_to_copy",           any_dtype,  always},

    {"sqrt",               floats,     always},
    {"exp",                floats,     always},
    {"log",                floats,     always},
    {"sin",                floats,     always},
    {"cos",                floats,     always},
    {"tanh",               floats,     always},
    {"atan",               floats,     always},
    {"erf",                floats,     always},
    {"floor",              floats,     always},

    {"add.Tensor",         numbers,    unscaled<Add>},
    {"sub.Tensor",         numbers,    unscaled<Sub>},
    {"mul.Tensor",         numbers,    elementwise},
    {"maximum",            numbers,    elementwise},
    {"eq.Tensor",          numbers,    elementwise},
    {"lt.Tensor",          numbers,    elementwise},
    {"div.Tensor",         floats,     elementwise},
    {"remainder.Tensor",   floats,     elementwise},
    {"pow.Tensor_Tensor",  floats,     elementwise},
    {"div.Tensor_mode",    longs,      truncating},
    {"bitwise_and.Tensor", is_integer, elementwise},
    {"where.self",         any_dtype,  choosing},

    {"sum.dim_IntList",    numbers,    summing},
    {"amax",               numbers,    maximising},
    {"cumsum",             numbers,    scanning},
    {"argtopk",            numbers,    sorting},
    {"matmul",             numbers,    batched},

    {"view_copy",          any_dtype,  always},
    {"permute_copy",       any_dtype,  permuting},
    {"expand_copy",        any_dtype,  of_same_rank},
    {"slice_copy.Tensor",  any_dtype,  slicing<Slice>},
    {"slice_scatter",      any_dtype,  slicing<SliceScatter>},
    {"cat",                any_dtype,  joining},

    {"index_select",       any_dtype,  listing},
    {"gather",             any_dtype,  indexing<Gather>},
    {"scatter.src",        any_dtype,  indexing<Scatter>},
    {"scatter_add",        numbers,    indexing<ScatterAdd>},
};
// clang-format on

const Primitive* primitive_for(const Operator* op) {
  static const auto* const table = [] {
    auto* made = new std::unordered_map<const Operator*, const Primitive*>;
    for (const Primitive& each : kPrimitives) made->emplace(find_operator(each.name)->op, &each);
    return made;
  }();
  const auto found = table->find(op);
  return found != table->end() ? found->second : nullptr;
}

int64_t result_count(C call) {
  if (call.op->has(kView)) return detail::view_copy_spec(call).numel();
  Specs specs;
  detail::infer(call, specs);
  return specs[0].numel();
}

}  // namespace

bool is_primitive(const Call& call) {
  const Primitive* primitive = call.form == Form::Fresh ? primitive_for(call.op) : nullptr;
  const auto is_empty = [](const Tensor& x) { return x.numel() == 0; };
  return primitive != nullptr && std::ranges::none_of(call.operands, is_empty) &&
         (call.operands.empty() || primitive->takes(call.operands[0].dtype())) &&
         primitive->is_normal(call) && result_count(call) > 0;
}

std::vector<const Operator*> primitive_operators() {
  std::vector<const Operator*> all;
  for (const Primitive& each : kPrimitives) all.push_back(find_operator(each.name)->op);
  return all;
}

}  // namespace limpid
