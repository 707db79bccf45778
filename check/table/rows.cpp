// Every operator has a row here, and one more for each path through its kernel or derivative.
#include <array>

#include "check/table/table.h"

namespace limpid::test {
namespace rows {

void Table::views() {
  each({"alias", "t", "contiguous", "diagonal", "unbind.int", "unbind_copy.int"}, {x});
  row("detach", {x}, kNoGradient);
  row("view", {cube, {-1, m}}, kReadsLayout);
  row("view.dtype", {positive({n, 8}), kInt32}, kReadsLayout | kNoGradient);
  row("transpose.int", {cube, 0, -1});
  row("permute", {cube, {2, 0, 1}});
  row("select.int", {cube, 1, -2});
  row("slice.Tensor", {x, 1, 1, None, 2});
  row("expand", {column, {2, -1, m}});
  row("squeeze", {any({1, n, 1})});
  row("squeeze.dim", {column, 1});
  row("unsqueeze", {x, 1});
  row("diagonal", {cube, 1, -2, -1});
  row("unfold", {x, 1, 3, 2});
  row("window", {any({n * m}), {n, 3}, {2, 1}, 1});
  row("as_strided", {x, {n, 3}, {2, 1}, 1}, kReadsLayout);
  row("resize_", {x, {n + 1, m}}, kReadsLayout | kNoGradient);
  row("set_.source_Tensor", {line, x}, kNoGradient);
  each({"split.Tensor", "split_copy.Tensor", "chunk"}, {x, n - 1, 1});
  each({"split_with_sizes", "split_with_sizes_copy"}, {x, {2, 0, n}, 1});
  row("reshape", {cube, {m, -1}});
  row("flatten.using_ints", {cube, 1});
  row("narrow", {x, 1, 1, n});
  row("movedim.int", {cube, 0, 2});
}

void Table::copies() {
  each({"clone", "zero_"}, {x});
  each({"_to_copy", "to.dtype"}, {x, kFloat64});
  row("_to_copy", {x, kInt32});
  row("copy", {x, line});
  row("copy", {x, x});
  row("fill.Scalar", {x, 3});
  row("fill_.Tensor", {x, number});
  row("select_scatter", {cube, x, 0, 1});
  row("slice_scatter", {cube, any({2, n, 2}), 2, 1, 5, 2});
  row("diagonal_scatter", {x, any({n}), 1});
  row("unfold_scatter", {x, any({n, (m + 1) / 3, 2}), 1, 2, 3});
  row("window_scatter", {any({n * m}), any({n, 2}), {n, 2}, {3, 1}, 1});
  row("as_strided_scatter", {x, any({n, 2}), {n, 2}, {3, 1}, 1}, kReadsLayout);
}

void Table::factories() {
  row("empty", {{n, m}}, kUninitialised);
  each({"zeros", "ones"}, {{n, m}, kInt32});
  row("full", {{n, m}, 1.5});
  row("arange.start_step", {1, n * m, 0.75});
  row("arange.start_step", {n * m, -3, -1});
  row("linspace", {-1, 2, n * m});
  row("eye.m", {n, m});
  each({"zeros_like", "ones_like"}, {x});
  row("full_like", {x, 2});
}

void Table::pointwise() {
  each({"neg",  "abs",    "sign",        "floor",   "ceil",  "round",   "exp",        "expm1",
        "sin",  "cos",    "tanh",        "sigmoid", "erf",   "relu",    "leaky_relu", "gelu",
        "silu", "square", "logical_not", "isnan",   "isinf", "isfinite"},
       {x});
  each({"reciprocal", "sqrt", "rsqrt", "log", "log1p"}, {above_zero});
  row("gelu", {x, "tanh"});
  each({"add.Tensor", "mul.Tensor", "maximum", "minimum", "eq.Tensor", "ne.Tensor", "lt.Tensor",
        "le.Tensor", "gt.Tensor", "ge.Tensor", "logical_and", "logical_or", "tanh_backward",
        "sigmoid_backward", "silu_backward", "gelu_backward"},
       {x, x});
  each({"add.Tensor", "sub.Tensor"}, {x, line, 2});
  each({"sub.Tensor", "mul.Tensor"}, {column, line});
  row("mul.Tensor", {x, number});
  row("mul.Tensor", {nothing, line});
  row("add.Tensor", {x, below(5, {m})});
  each({"div.Tensor", "remainder.Tensor"}, {x, above_zero});
  for (const Term& mode : std::array<Term, 3>{None, "trunc", "floor"}) {
    row("div.Tensor_mode", {x, positive({m}), mode});
  }
  row("pow.Tensor_Tensor", {above_zero, above_zero});
  for (const double power : {2.0, 3.0, 0.5, -0.5, -1.0, 1.7}) {
    row("pow.Tensor_Scalar", {above_zero, power});
  }
  each({"add.Scalar", "sub.Scalar", "rsub.Scalar"}, {x, 3, 2});
  each({"mul.Scalar", "div.Scalar", "remainder.Scalar", "pow.Tensor_Scalar"}, {x, 3});
  each({"eq.Scalar", "ne.Scalar", "lt.Scalar", "le.Scalar", "gt.Scalar", "ge.Scalar", "clamp_min",
        "clamp_max"},
       {x, 1});
  row("clamp", {x, 0, 1});
  each({"addcmul", "addcdiv"}, {x, line, above_zero, 2});
  for (const double weight : {0.25, 0.75}) row("lerp.Scalar", {x, x, weight});
  row("_lerp", {x, x, line});
  row("_huber", {x, line, 0.75, 2});
  row("_huber_backward", {x, x, line, 0.75, 2});
  row("hardswish_backward", {x, Recipe{{n, m}, -5, 5}});
  row("hardtanh_backward", {x, x, -0.25, 0.75});
  each({"_prelu_kernel", "_logistic_loss"}, {x, line});
  each({"_elu", "_softplus", "_nan_to_num"}, {x, 0.5, 0.25});
  row("where.self", {mask({n, m}), x, line});
  row("masked_fill.Scalar", {x, mask({m}), 3});
  each({"threshold_backward", "leaky_relu_backward"}, {x, x, 0.25});
  row("gelu_backward", {x, x, "tanh"});
}

void Table::reductions() {
  each({"sum", "mean", "var.correction", "std.correction", "max", "min", "argmax", "argmin", "any",
        "all", "argsort"},
       {x});
  for (const int64_t dim : {0, 1, -1}) {
    each({"sum.dim_IntList", "mean.dim", "var.correction", "amax", "amin", "argmax", "argmin",
          "logsumexp", "cumsum", "softmax.int", "log_softmax.int"},
         {cube, dim});
    each({"softmax_backward", "log_softmax_backward"}, {cube, cube, dim});
    row("float_product", {cube, dim, dim == 0});
    row("running_product", {cube, dim});
    row("running_arg_extreme", {cube, dim, dim == 0});
  }
  each({"sum.dim_IntList", "_nansum", "mean.dim", "amax", "logsumexp"}, {cube, {0, 2}, true});
  each({"max.dim", "min.dim", "any.dim", "all.dim"}, {x, 0, true});
  each({"sum.dim_IntList", "cumsum", "softmax.int"}, {nothing, 0});
  each({"sum.dim_IntList", "amin", "cumsum", "log_softmax.int"}, {number, 0});
  each({"cumsum", "softmax.int", "logsumexp"}, {any({n * m}), 0});
  each({"cumsum", "softmax.int"}, {x, 1, kFloat64});
  row("sum", {x, kFloat64});
  each({"var.correction", "std.correction"}, {cube, {0, 2}, 0, true});
  row("sort.stable", {x, true, 0, true});
  row("topk", {x, 2});
  row("argtopk", {x, n - 1, 0, false});
}

void Table::indexing() {
  const Recipe some_rows = below(n, {n + 1}), some_columns = below(m, {n + 1});
  const Recipe from_either_end{{n + 1}, -static_cast<double>(m), static_cast<double>(m), kInt64};
  row("index_select", {x, 0, some_rows});
  row("index_select", {x, 1, some_columns});
  row("index_add", {x, 0, some_rows, any({n + 1, m}), 2});
  row("index_add", {x, 1, some_columns, any({n, n + 1})});
  row("index_copy", {x, 0, below(n, {1}), any({1, m})});
  row("index_copy", {x, 1, some_columns, any({n, n + 1})}, kNoGradient);
  row("index_fill.int_Scalar", {x, 1, from_either_end, 3});
  row("gather", {x, 0, below(n, {n + 1, m - 1})});
  row("gather", {x, 1, below(m, {n, n})});
  row("scatter.src", {x, 1, below(m, {n, 1}), column});
  row("scatter.src", {x, 0, below(n, {n, m}), x}, kNoGradient);
  row("scatter.value", {x, 1, below(m, {n, 2}), 3});
  row("scatter_add", {x, 0, below(n, {n, m}), x});
  row("scatter_add", {x, 1, below(m, {n, m}), x});
  row("embedding", {x, below(n, {2, n})});
  row("embedding", {x, below(n, {2, n}), 1}, kNoGradient);
  each({"index", "index.Tensor"}, {cube, List{None, below(n, {n, 1}), from_either_end}});
  row("index", {cube, List{below(2, {n + 1}), None, some_columns}});
  row("index.Tensor", {cube, List{None, mask({n, m})}}, kSizedByValues);
  row("index_put", {x, List{some_rows}, any({n + 1, m}), true});
  row("index_put", {x, List{below(n, {1})}, line});
  row("index_put", {x, List{None, from_either_end}, any({n, n + 1})}, kNoGradient);
  row("index_put", {x, List{mask({n, m})}, number});
  row("index_put", {cube, List{None, mask({n})}, line, true});
  row("index_sum", {x, List{mask({n})}, {m}});
  row("masked_select", {x, mask({m})}, kSizedByValues);
  row("nonzero", {mask({n, m})}, kSizedByValues);
  row("nonzero", {x}, kSizedByValues);
}

void Table::joining() {
  row("cat", {List{x, nothing, any({1, m})}});
  row("cat", {List{column, x, any({0}), below(5, {n, 2})}, 1});
  row("stack", {List{x, x}, -1});
  row("repeat", {x, {2, 1, 2}});
  each({"flip", "roll"}, {cube, {-1}});
  row("flip", {cube, {0, 1}});
  row("roll", {cube, {1, -2}, {1, 2}});
  each({"tril", "triu"}, {cube, 1});
  each({"tril", "triu"}, {x, -1});
  row("constant_pad_nd", {cube, {2, -1, 0, 1}, 3});
}

void Table::random() {
  const Recipe state = below(1000, {2});
  const Dims sizes{n, m};
  each({"rand", "randn"}, {sizes});
  row("randint", {7, sizes});
  row("randint.low", {-3, 7, sizes});
  row("randperm", {n * m});
  for (const char* name : {"rand_like", "randn_like", "uniform_", "normal_", "bernoulli_.float"}) {
    row(name, {x}, kReadsPrecision);
  }
  row("dropout", {x, 0.25, true});
  row("multinomial", {above_zero, 2}, kReadsPrecision);
  each({"rand.generator", "randn.generator"}, {state, sizes, 1.0, 2.0, kFloat64});
  row("bernoulli.generator", {state, sizes, 0.3, kFloat32});
  row("randint.generator", {state, 2, 9, sizes, kInt32});
  row("randperm.generator", {state, n, kInt64});
  row("multinomial.generator", {state, above_zero, n, true}, kReadsPrecision);
}

void Table::norms() {
  const Recipe channel = any({n}), mean = constant(channel), spread = constant(positive({n}));
  row("layer_norm", {cube, {m}, line, line});
  row("layer_norm", {cube, {n, m}});
  row("rms_norm", {cube, {m}, line, 1e-3});
  for (const bool center : {true, false}) {
    row("layer_norm_forward", {cube, line, None, 1, 1e-3, center});
    row("layer_norm_backward", {cube, line, cube, 1, 1e-3, center});
  }
  for (const bool training : {true, false}) {
    row("batch_norm", {cube, channel, channel, mean, spread, training, 0.1, 1e-5});
  }
  row("batch_norm", {any({m, n}), None, None, None, None, true, 0.1, 1e-5});
  // Their statistics belong to the input, so their derivatives are checked through batch_norm's.
  row("batch_norm_training", {cube, channel, None, mean, spread, 0.1, 1e-5}, kNoGradient);
  row("batch_norm_backward", {cube, channel, cube, mean, spread, 1e-5}, kNoGradient);
}

void Table::losses() {
  const Recipe target = below(m, {n}), weight = constant(positive({m}));
  for (const int64_t reduction : {Reduction::None, Reduction::Mean, Reduction::Sum}) {
    row("mse_loss", {x, x, reduction});
    each({"nll_loss", "nll_loss_forward"}, {x, target, weight, reduction, 1});
    row("cross_entropy_loss", {x, target, weight, reduction, 1, 0.1});
    row("nll_loss_backward",
        {reduction == Reduction::None ? any({n}) : number, target, weight, constant(positive({})),
         m, reduction, 1},
        reduction == Reduction::Mean ? kNoGradient : kNoQuirk);  // A mean's total is the target's.
  }
  row("cross_entropy_loss", {cube, below(n, {2, m})});
  row("cross_entropy_loss", {x, Recipe{{n, m}, 0, 1}});
}

void Table::products() {
  const Recipe y = any({m, n + 1}), batch = any({2, m, n + 1});
  row("dot", {any({n * m}), any({n * m})});
  each({"mv", "matmul"}, {x, line});
  each({"mm", "matmul"}, {x, y});
  each({"bmm", "matmul"}, {cube, batch});
  row("matmul", {line, y});
  row("matmul", {line, batch});
  row("matmul", {cube, line});
  row("matmul", {cube, y});
  row("matmul", {x, batch});
  row("matmul", {any({2, 1, 3, m}), batch});
  row("matmul", {any({n, 0}), nothing});
  row("matmul", {any({3, 3 * m}), any({3 * m, n / 4 + 2})});
  row("matmul", {any({2, 5, 2 * m}), any({2 * m, 3})});
  row("addmm", {column, x, any({m, 1}), 2, 3});
  row("addmm", {any({n, n + 1}), x, y, 2, 3});
  row("addmm", {any({n + 1}), x, y});
  row("linear", {cube, x, any({n})});
  row("linear", {any({2, m}), x});
  row("linear", {cube, line});
  row("linear", {line, x, any({n})});
  row("linear", {cube, x, any({2, 1, n})});
}

void Table::images() {
  const int64_t h = n / 4 + 4, w = h + 1, c = n / 20 + 2;
  const Recipe images = any({2, c, h, w}), image = any({c, h, w}), filters = any({c + 1, c, 3, 3});
  const Recipe convolved = any({2, c + 1, h, w});
  row("conv2d", {images, filters, any({c + 1}), 1, 1});
  row("conv2d", {image, filters, any({c + 1}), {2, 1}, {1, 2}, {1, 2}});
  row("conv2d", {images, any({c, c, 1, 1})});
  row("conv2d", {images, any({2 * c, 1, 3, 2}), None, 2, 1, 1, c});
  row("conv2d_backward_input", {convolved, filters, images.sizes, 1, 1, 1, 1});
  row("conv2d_backward_weight", {convolved, images, filters.sizes, 1, 1, 1, 1});

  const Recipe halved = any({2, c, (h + 1) / 2, (w + 1) / 2}), thirds = any({2, c, 3, 2});
  row("conv2d_backward_input", {halved, any({c, 1, 3, 3}), images.sizes, 2, 1, 1, c});
  row("conv2d_backward_weight", {halved, images, {c, 1, 3, 3}, 2, 1, 1, c});
  each({"max_pool2d", "max_pool2d_indices", "avg_pool2d"}, {images, 2});
  each({"max_pool2d", "max_pool2d_indices"}, {image, {3, 2}, {2, 1}, 1, {1, 2}, true});
  row("avg_pool2d", {image, 3, 2, 1, true, false});
  row("avg_pool2d_backward", {halved, images.sizes, 3, 2, 1, false, true, 5});
  row("adaptive_avg_pool2d", {images, {3, 2}});
  row("adaptive_avg_pool2d", {image, 1});
  row("adaptive_avg_pool2d_backward", {thirds, images.sizes});
}

void Table::attention() {
  const int64_t width = n / 16 + 2;
  const double scale = 1.5 / static_cast<double>(width);
  const Recipe query = any({1, 4, n, width}), result = any({1, 4, n, width + 1});
  const Recipe key = any({1, 2, m, width}), value = any({1, 2, m, width + 1});
  row("attention", {query, key, value, None, true, scale});
  row("attention", {query, key, value, mask({n, m}), false, scale});
  row("attention", {query, key, value, any({4, 1, m}), false, scale});
  row("attention", {query, key, value, mask({n, 1}), false, scale});
  row("attention_backward", {query, key, value, None, result, true, scale});
  row("attention_backward", {query, key, value, x, result, false, scale});
  row("scaled_dot_product_attention", {any({n, width}), any({m, width}), any({2, m, 3})});
  row("scaled_dot_product_attention", {query, key, value, None, 0.0, true, None, true});
  row("scaled_dot_product_attention", {query, key, value, mask({n, m}), 0.25, false, scale, true});
}

}  // namespace rows

std::vector<Sample> samples(int64_t n) { return rows::Table(n).rows; }

}  // namespace limpid::test
