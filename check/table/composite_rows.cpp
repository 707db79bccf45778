// Rows for the long tail of pointwise, shape, reduction and indexing operators. A composite has no
// loop of its own, so most have small operands whatever the side.
#include "check/table/table.h"

namespace limpid::test::rows {
namespace {

const Recipe kMatrix = any({3, 4}), kRow = any({4}), kBox = any({2, 3, 4}),
             kShare{{3, 4}, 0.1, 0.9};

Recipe whole(const Dims& sizes, double low, double high, DType dtype = kInt64) {
  return {sizes, low, high, dtype};
}

}  // namespace

void Table::special_functions() {
  const Recipe within_one{{n, m}, -0.9, 0.9};
  each({"atan", "sinh", "cosh", "asinh", "exp2", "erfc", "signbit"}, {x});
  each({"tan", "asin", "acos", "atanh"}, {within_one});
  each({"acosh", "log2", "log10"}, {Recipe{{n, m}, 1.1, 4}});
  each({"atan2", "hypot"}, {x, line});
  for (const Recipe& between_poles : {positive({3, 4}), Recipe{{3, 4}, -1.8, -1.2}}) {
    each({"lgamma", "digamma"}, {between_poles});
    for (const int order : {0, 1, 2}) row("polygamma", {order, between_poles});
  }
  row("mvlgamma", {Recipe{{3, 4}, 2, 5}, 3});
  row("erfinv", {Recipe{{3, 4}, -0.95, 0.95}});
  each({"special_ndtri", "special_entr"}, {kShare});
  row("special_ndtr", {kMatrix});
  row("special_log_ndtr", {Recipe{{3, 4}, -16, 4}});
  row("special_xlog1py", {kMatrix, kShare});

  each({"trunc", "frac", "deg2rad", "rad2deg", "sinc", "nan_to_num", "isposinf", "isneginf",
        "isreal"},
       {kMatrix});
  for (const int decimals : {1, -1})
    row("round.decimals", {Recipe{{3, 4}, -30, 30}, decimals}, kReadsPrecision);
  row("logit", {kShare});
  row("logit", {kMatrix, 0.2});
  each({"logical_xor", "fmax", "fmin", "copysign.Tensor", "heaviside", "ldexp.Tensor", "logaddexp",
        "logaddexp2", "rsub.Tensor", "clamp_min.Tensor", "clamp_max.Tensor"},
       {kMatrix, kRow});
  each({"fmod.Tensor", "floor_divide", "xlogy.Tensor"}, {kMatrix, positive({4})});
  each({"fmod.Scalar", "floor_divide.Scalar", "xlogy.Scalar_Other", "copysign.Scalar",
        "float_power.Tensor_Scalar"},
       {kMatrix, 2});
  each({"xlogy.Scalar_Self", "float_power.Scalar", "pow.Scalar", "remainder.Scalar_Tensor"},
       {3, positive({4})});
  row("float_power.Tensor_Tensor", {positive({3, 4}), kRow});
  row("isclose", {kMatrix, kRow, 0.5, 0.5});
  row("div.Scalar_mode", {kMatrix, 2, "trunc"});
  row("lerp.Tensor", {kMatrix, kRow, kShare});
  row("clamp.Tensor", {kMatrix, kRow, kShare});
  row("clamp.Tensor", {kMatrix, None, kRow});
  row("masked_fill.Tensor", {kMatrix, mask({4}), number});
  row("where.ScalarSelf", {mask({4}), 1, kMatrix});
  row("where.ScalarOther", {mask({4}), kMatrix, 1});
  row("where.Scalar", {mask({4}), 1, 2.5});
}

void Table::bits() {
  const Recipe bytes = whole({n, m}, -128, 128, kInt8), counts = whole({m}, -1, 10, kInt8);
  const Recipe words = whole({4}, -1e9, 1e9), few = whole({4}, 0, 70);
  each({"bitwise_and.Tensor", "bitwise_or.Tensor", "bitwise_xor.Tensor",
        "bitwise_left_shift.Tensor", "bitwise_right_shift.Tensor"},
       {bytes, counts});
  each({"bitwise_and.Tensor", "bitwise_or.Tensor", "bitwise_xor.Tensor"},
       {mask({3, 4}), mask({4})});
  each({"bitwise_xor.Tensor", "bitwise_left_shift.Tensor", "bitwise_right_shift.Tensor"},
       {words, few});
  each({"bitwise_and.Scalar", "bitwise_or.Scalar", "bitwise_xor.Scalar",
        "bitwise_left_shift.Tensor_Scalar", "bitwise_right_shift.Tensor_Scalar"},
       {words, 5});
  each({"bitwise_and.Scalar_Tensor", "bitwise_or.Scalar_Tensor", "bitwise_xor.Scalar_Tensor",
        "bitwise_left_shift.Scalar_Tensor", "bitwise_right_shift.Scalar_Tensor"},
       {5, few});
  row("bitwise_not", {words});
  row("bitwise_not", {mask({4})});
}

void Table::activations() {
  row("rrelu", {kMatrix});
  row("rrelu", {kMatrix, 0.1, 0.5, true}, kReadsPrecision);
  each({"hardsigmoid", "hardswish"}, {Recipe{{n, m}, -5, 5}});
  each({"hardtanh", "hardtanh_", "relu6", "relu6_", "elu", "selu", "celu", "softplus", "mish",
        "log_sigmoid", "hardshrink", "softshrink", "glu"},
       {kMatrix});
  each({"elu", "softplus", "threshold"}, {kMatrix, 0.5, 0.25});
  row("prelu", {kBox, any({3})});
}

void Table::shapes() {
  each({"atleast_1d", "atleast_2d", "atleast_3d"}, {number});
  each({"atleast_1d.Sequence", "atleast_2d.Sequence", "atleast_3d.Sequence", "broadcast_tensors",
        "block_diag"},
       {List{kMatrix, kRow, number}});
  each({"ravel", "numpy_T", "mT", "fliplr", "flipud", "rot90", "diagflat", "diag_embed"},
       {kMatrix});
  row("meshgrid.indexing", {List{kRow, any({2}), number}, "xy"});
  row("unflatten.int", {kMatrix, 1, {2, -1}});
  each({"squeeze.dims", "squeeze_copy.dims"}, {any({1, 3, 1}), {0, 1}});
  row("pad_sequence", {List{kMatrix, any({1, 4})}, true, 1.0, "left"});
  row("narrow.Tensor", {kMatrix, 1, below(2, {}), 2}, kSizedByValues);
  row("narrow_copy", {kMatrix, 1, 1, 2});
  row("movedim.intlist", {kBox, {0, 1}, {-1, 0}});
  row("swapaxes", {kBox, 0, 2});
  each({"tensor_split.sections", "hsplit.int", "vsplit.int", "dsplit.int"}, {any({2, 4, 2}), 2});
  each({"tensor_split.indices", "hsplit.array", "vsplit.array", "dsplit.array", "split.sizes"},
       {any({3, 3, 2}), {1, 2}});
  row("tensor_split.tensor_indices_or_sections", {kMatrix, below(3, {2})}, kSizedByValues);
  each({"expand_as", "type_as"}, {kRow, kMatrix});
  row("reshape_as", {kMatrix, any({2, 6})});
  row("view_as", {kMatrix, any({3, 2, 2})});
  each({"hstack", "vstack", "dstack", "column_stack", "cartesian_prod"}, {List{kRow, kRow}});
  row("tile", {kMatrix, {2}});
  row("repeat_interleave.self_int", {kMatrix, 2, 0});
  row("repeat_interleave.self_Tensor", {kMatrix, whole({4}, 2, 3), 1, 8});
  row("repeat_interleave.Tensor", {below(3, {4})}, kSizedByValues);
  row("diag", {kRow, -1});
  row("diag", {kMatrix, 1});
  row("diag_embed", {kMatrix, 1, 2, 0});
}

void Table::statistics() {
  each({"prod", "nansum", "nanmean", "count_nonzero", "aminmax", "trace", "var", "std", "var_mean",
        "std_mean", "var_mean.correction", "std_mean.correction", "median", "nanmedian", "sort",
        "any.dims", "all.dims", "diff"},
       {kMatrix});
  each({"prod.dim_int", "cumprod", "cummax", "cummin", "logcumsumexp", "median.dim",
        "nanmedian.dim", "count_nonzero.dim_IntList", "aminmax"},
       {any({2, 5, 2}), 1});
  each({"prod.dim_int", "cumprod", "cummax", "logcumsumexp", "median.dim"}, {number, 0});
  each({"prod.dim_int", "cumprod", "cummin", "logcumsumexp"}, {any({0, 3}), 0});
  each({"var.dim", "std.dim", "var_mean.dim", "std_mean.dim", "any.dims", "all.dims", "nanmean"},
       {kBox, {0, 2}, false});
  each({"_softmax", "_log_softmax"}, {kMatrix, 1, false});
  row("_safe_softmax", {kMatrix, 1});
  each({"msort", "cov", "corrcoef", "trapezoid.dx", "cumulative_trapezoid.dx"}, {kMatrix});
  row("cov", {kMatrix, 1, whole({4}, 1, 4), positive({4})});
  each({"trapezoid.x", "cumulative_trapezoid.x"}, {kBox, any({3}), 1});
  row("mode", {kMatrix, 0});
  row("mode", {whole({3, 9}, 0, 4)});
  row("histc", {kMatrix, 4, -1, 1}, kNoGradient);
  row("histc", {kMatrix, 3}, kNoGradient);
  row("sum_to_size", {kBox, {3, 1}});
  row("argsort.stable", {kMatrix, true, 0});
  row("kthvalue", {kBox, 2, 1});
  row("diff", {kMatrix, 2, 0, any({1, 4}), kMatrix});
  each({"quantile", "nanquantile"}, {kBox, Recipe{{2}, 0.1, 0.9}, 1, true});
  each({"quantile.scalar", "nanquantile.scalar"}, {kMatrix, 0.3, None, false, "midpoint"});
}

void Table::searching() {
  const Recipe classes = below(3, {2, 4});
  row("searchsorted.Tensor", {kMatrix, any({3, 2})});
  row("searchsorted.Tensor", {kRow, kMatrix, true, false, "right", below(4, {4})});
  each({"searchsorted.Scalar", "isin.Tensor_Scalar"}, {kRow, 1});
  each({"bucketize.Scalar", "isin.Scalar_Tensor"}, {1, kRow});
  each({"bucketize.Tensor", "isin.Tensor_Tensor"}, {kMatrix, kRow});
  row("_unique2", {kMatrix, true, true, true}, kSizedByValues);
  row("unique_dim", {classes, 1, true, true, true}, kSizedByValues);
  row("unique_consecutive", {classes, true, true}, kSizedByValues);
  row("bincount", {below(3, {4}), kRow}, kSizedByValues | kNoGradient);
  row("where", {kMatrix}, kSizedByValues);
  row("one_hot", {classes, 4});
  row("nonzero_static", {mask({3, 4}), 12});
  row("assert_all", {x, whole({m}, 1, 2, kBool), "expected no false element"});
}

void Table::combining_writes() {
  row("take", {kMatrix, whole({2, 2}, -12, 12)});
  row("put", {kMatrix, whole({2, 2}, -12, 12), kRow, true});
  row("take_along_dim", {kBox, below(3, {1, 2, 4}), 1});
  row("masked_scatter", {kMatrix, mask({4}), kBox});
  row("index_fill.int_Tensor", {kMatrix, 1, below(4, {2}), number});
  for (const char* reduce : {"sum", "prod", "mean", "amax", "amin"}) {
    for (const bool include_self : {true, false}) {
      row("scatter_reduce.two", {kMatrix, 0, below(3, {4, 3}), any({5, 4}), reduce, include_self});
    }
  }
  for (const char* reduce : {"prod", "amax", "amin"}) {
    row("scatter_combine", {x, 1, below(m, {n - 1, 4}), any({n - 1, 4}), reduce});
  }
  row("scatter.reduce", {kMatrix, 1, below(4, {3, 2}), kMatrix, "add"});
  row("scatter.value_reduce", {kMatrix, 1, below(4, {3, 2}), 2, "multiply"});
  row("index_reduce", {kMatrix, 0, below(3, {5}), any({5, 4}), "amax", false});
}

void Table::further_factories() {
  each({"hann_window", "hamming_window", "blackman_window", "bartlett_window"}, {6});
  each({"hann_window.periodic", "hamming_window.periodic", "blackman_window.periodic",
        "bartlett_window.periodic"},
       {5, false});
  each({"arange", "eye", "scalar_tensor"}, {3});
  each({"arange.start", "tril_indices", "triu_indices"}, {3, 4});
  row("logspace", {-1, 2, 5});
  row("empty_strided", {{3, 4}, {1, 5}}, kUninitialised);
  row("empty_permuted", {{2, 3, 4}, {2, 0, 1}}, kUninitialised);
  row("empty_like", {kMatrix}, kUninitialised);
  row("new_empty", {kRow, {2, 3}}, kUninitialised);
  row("new_empty_strided", {kRow, {2, 3}, {1, 2}}, kUninitialised);
  each({"new_zeros", "new_ones"}, {kRow, {2, 3}});
  row("new_full", {kRow, {2, 3}, 1});
  row("fill.Tensor", {kMatrix, number});
  for (const char* format : {"channels_last", "contiguous_format"}) {
    each({"clone.memory_format", "contiguous.memory_format"}, {any({2, 3, 2, 2}), format});
  }

  constexpr unsigned kDrawn = kReadsPrecision | kNoGradient;
  row("bernoulli", {kShare}, kDrawn);
  row("bernoulli.p", {kMatrix, 0.3}, kDrawn);
  row("exponential_", {kMatrix}, kDrawn);
  row("normal.Tensor_Tensor", {kRow, kShare}, kDrawn);
  row("normal.Tensor_float", {kRow}, kDrawn);
  row("normal.float_Tensor", {1.0, kShare}, kDrawn);
  row("normal.float_float", {1.0, 2.0, {3, 4}});
  row("randint_like", {kMatrix, 2});
  row("randint_like.low_dtype", {kMatrix, -3, 7, kInt32});
}

}  // namespace limpid::test::rows
