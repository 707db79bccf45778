// How the primitives and the heavy operators run on all rows of a `vmap` at once.
#include <limpid/ops/conv_pool.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/gathers.h>
#include "core/check.h"
#include "core/dimension_order.h"
#include "dispatch/handlers.h"
#include "graph/ir/control_ops.h"
#include "graph/transforms/batching.h"

#include <algorithm>
#include <unordered_map>

namespace limpid::batching {
namespace {

using B = const Batch&;
using Tensors = std::vector<Tensor>;

Results all_operands(B b) {
  Results operands;
  for (std::size_t i = 0; i < b.call.operands.size(); ++i) operands.push_back(b.all(i));
  return operands;
}

Results again(B b, Operands operands) {
  return redispatch({b.call.op, b.call.attributes, operands});
}

/// The same call with each attribute put through `change(name, attribute)`.
template <class Change>
Results again(B b, Operands operands, const Change& change) {
  const Operator& op = *b.call.op;
  Arguments attributes = op.encode(b.call.attributes);
  for (auto attribute = attributes.begin();
       const Schema::Parameter& parameter : op.schema.parameters) {
    if (!parameter.is_tensor) change(parameter.name, *attribute++);
  }
  return redispatch({&op, op.decode(attributes).attributes(), operands});
}

/// From [rows, ...] to [rows, 1, ..., 1, ...], with `rank` dimensions after the first.
Tensor aligned(const Tensor& rows, int64_t rank) {
  if (!rows.defined() || rows.dim() > rank) return rows;
  Dims sizes = prefixed(rows.size(0), Dims::filled(rank + 1 - rows.dim(), 1));
  sizes.append(rows.sizes().slice(1));
  return rows.reshape(sizes);
}

// ---- Operators that take more leading dimensions -----------------------------------------------

// A 0-dim operand counts for less in type promotion, so it must not gain a dimension among other
// dtypes.
Results pointwise(B b) {
  const auto is_number = [](const Tensor& x) { return x.defined() && x.dtype() != kBool; };
  const auto first = std::ranges::find_if(b.call.operands, is_number);
  const bool is_mixed = std::ranges::any_of(b.call.operands, [&](const Tensor& x) {
    return is_number(x) && x.dtype() != first->dtype();
  });
  const bool copies = b.call.op->has(kIgnoresSelf);
  Results operands;
  for (std::size_t i = 0; i < b.call.operands.size(); ++i) {
    if (b.maps(i) && b[i].dim() == 0 && is_mixed && !copies) return {};
    const bool is_shared =
        !b.maps(i) && b[i].defined() && (i > 0 || (is_mixed && !copies && b[i].dim() == 0));
    operands.push_back(is_shared ? b[i] : aligned(b.all(i), b.results[0].rank()));
  }
  if (std::ranges::none_of(b.call.operands, is_mapped))
    operands[0] = aligned(b.all(0), b.results[0].rank());
  return again(b, operands);
}

Results leading(B b) { return again(b, all_operands(b)); }

// For an operator that names dimensions. No dimensions means all of them.
Results shifting(B b) {
  const int64_t rank = b[0].dim();
  const auto has_rank = [&](const Tensor& x) { return x.dim() == rank; };
  const bool is_scatter = b.call.op->region != nullptr;
  if (rank == 0 || !(is_scatter || std::ranges::all_of(b.call.operands, has_rank))) return {};
  return again(b, all_operands(b), [&](const std::string& name, Argument& attribute) {
    if (!name.starts_with("dim")) return;
    if (std::holds_alternative<Scalar>(attribute.value())) {
      attribute = wrap_dim(attribute.to<int64_t>(), rank) + 1;
      return;
    }
    Dims dims = attribute.is_none() ? Dims() : attribute.to<Dims>();
    if (dims.empty() && name == "dim") dims = all_dims(rank);
    for (int64_t& dim : dims) dim = wrap_dim(dim, rank) + 1;
    attribute = dims;
  });
}

Results arg_extreme(B b) {
  if (!b.call.op->encode(b.call.attributes)[0].is_none()) return shifting(b);
  return again(b, Results{b.all(0).reshape({b.rows(), b[0].numel()})},
               [](const std::string& name, Argument& attribute) {
                 if (name == "dim") attribute = 1;
               });
}

// For a layer whose weights, operands `first` to `last`, are the same in each row.
template <std::size_t kFirst, std::size_t kLast>
Results sharing(B b) {
  Results operands;
  for (std::size_t i = 0; i < b.call.operands.size(); ++i) {
    const bool is_weight = i >= kFirst && i <= kLast;
    if (is_weight && b.maps(i)) return {};
    operands.push_back(is_weight ? b[i] : b.all(i));
  }
  return again(b, operands);
}

Results linear(B b) {
  // Its bias may broadcast against the rows of the result, and with it against ours.
  return b[2].defined() && b[2].dim() > 1 ? Results() : sharing<1, 2>(b);
}

Results attention(B b) {
  Results operands = all_operands(b);
  operands[3] = aligned(operands[3], b[0].dim());
  return again(b, operands);
}

Results assert_all(B b) { return again(b, Results{b.all(0), b.maps(1) ? b.all(1) : b[1]}); }

Results random(B b) {
  return again(b, b.call.operands, [&](const std::string& name, Argument& attribute) {
    if (name == "size") attribute = prefixed(b.rows(), attribute.to<Dims>());
  });
}

// ---- Products and look-ups ---------------------------------------------------------------------

bool may_sum(B b) { return b.wants_sum && same(levels_of(b[0]), levels_of(b[1])); }

Results matmul(B b) {
  if (may_sum(b) && b[0].dim() == 2 && b[1].dim() == 2) {
    b.is_summed = true;
    return {
        limpid::matmul(b.all(0).transpose(0, 1).flatten(1), b.all(1).flatten(0, 1)).contiguous()};
  }
  if (!b.maps(1) && b[1].dim() <= 2) return {limpid::matmul(b.all(0), b[1])};
  if (!b.maps(0) && b[0].dim() == 2 && b[1].dim() == 1) return {limpid::matmul(b.all(1), b[0].t())};
  const int64_t rank = std::max({b[0].dim(), b[1].dim(), int64_t{2}});
  const Tensor left = aligned(b.all(0), rank),
               right = aligned(b[1].dim() == 1 ? b.all(1).unsqueeze(-1) : b.all(1), rank);
  // An outer product, as in a gradient for each sample.
  if (left.size(-1) == 1 && left.is_floating_point()) return {left * right};
  return {limpid::matmul(left, right)};
}

Results index_select(B b) {
  if (b[0].dim() == 0) return {};
  const int64_t dim = wrap_dim(b.call.as<ops::IndexSelect>()->dim, b[0].dim());
  if (!b.maps(1)) return {b.all(0).index_select(dim + 1, b[1])};
  if (!b.maps(0)) {
    return {b[0].index_select(dim, b.all(1).flatten())
                .unflatten(dim, {b.rows(), b[1].numel()})
                .movedim(dim, 0)};
  }
  Dims along = prefixed(b.rows(), Dims::filled(b[0].dim(), 1));
  along[dim + 1] = b[1].numel();
  const Tensor index =
      b.all(1).to(kInt64).reshape(along).expand(prefixed(b.rows(), b.results[0].sizes));
  return {b.all(0).gather(dim + 1, index)};
}

// ---- Images ------------------------------------------------------------------------------------

/// From [rows, (images,) channels, height, width] to a batch of images.
Tensor as_images(const Tensor& rows) { return rows.flatten(0, -4); }

/// The same with the rows as groups of channels.
Tensor as_groups(const Tensor& rows) { return aligned(rows, 4).transpose(0, 1).flatten(1, 2); }
Tensor from_groups(B b, const Tensor& images) {
  return images.unflatten(1, {b.rows(), -1}).transpose(0, 1);
}

/// The sizes of one row's image or images, as a batch of `count` times as many.
Dims batch_sizes(const Dims& sizes, int64_t count) {
  return prefixed((sizes.size() == 4 ? sizes[0] : 1) * count, sizes.slice(sizes.size() - 3));
}

Results pooling(B b) {
  return again(b, Results{as_images(b.all(0))}, [&](const std::string& name, Argument& attribute) {
    if (name == "input_size") attribute = batch_sizes(attribute.to<Dims>(), b.rows());
  });
}

Results convolution(B b) {
  if (b[0].numel() == 0 || b[1].numel() == 0) return {};
  ops::Conv2d op = *b.call.as<ops::Conv2d>();
  if (!b.maps(1) && !b.maps(2)) return {call(op, as_images(b.all(0)), b[1], b[2])};
  op.groups *= b.rows();
  const Tensor bias = b[2].defined() ? b.all(2).flatten() : Tensor();
  return {from_groups(b, call(op, as_groups(b.all(0)), b.all(1).flatten(0, 1), bias))};
}

Results convolution_input_gradient(B b) {
  if (b[0].numel() == 0 || b[1].numel() == 0) return {};
  ops::Conv2dBackwardInput op = *b.call.as<ops::Conv2dBackwardInput>();
  op.input_size = batch_sizes(op.input_size, b.maps(1) ? 1 : b.rows());
  if (!b.maps(1)) return {call(op, as_images(b.all(0)), b[1])};
  op.groups *= b.rows();
  op.input_size[1] *= b.rows();
  return {from_groups(b, call(op, as_groups(b.all(0)), b.all(1).flatten(0, 1)))};
}

Results convolution_weight_gradient(B b) {
  if (b[0].numel() == 0 || b[1].numel() == 0) return {};
  ops::Conv2dBackwardWeight op = *b.call.as<ops::Conv2dBackwardWeight>();
  b.is_summed = may_sum(b);
  if (b.is_summed) return {call(op, as_images(b.all(0)), as_images(b.all(1)))};
  op.groups *= b.rows();
  op.weight_size[0] *= b.rows();
  return {call(op, as_groups(b.all(0)), as_groups(b.all(1)))};
}

// ---- Control flow ------------------------------------------------------------------------------

/// The outputs of a graph for the rows that `index` lists. The first inputs are those rows of
/// `state`.
Tensors run_rows(B b, const Graph& graph, const Tensor& index, Operands state, Operands rest) {
  // The new level stands for all that are open.
  const detail::Setting<const detail::VmapFrame*> alone(detail::thread_state.vmap, nullptr);
  const detail::VmapFrame frame(index.numel());
  const Levels levels = with({}, frame.level);
  Tensors inputs;
  const auto add = [&](const Tensor& rows) {
    inputs.push_back(
        from_rows(rows.index_select(0, index), levels, {rows.sizes().slice(1), rows.dtype()}));
  };
  for (const Tensor& rows : state) add(rows);
  for (const Tensor& operand : rest)
    is_mapped(operand) ? add(rows_of(operand, b.levels)) : inputs.push_back(operand);
  Tensors outputs;
  {
    const detail::Setting<KeySet> again(detail::thread_state.excluded,
                                        detail::thread_state.excluded - Key::Batch);
    outputs = graph.run(std::move(inputs));
  }
  for (Tensor& output : outputs) output = rows_of(output, levels);
  return outputs;
}

// Which rows go on is data, which a capture does not have.
bool is_known(B b) {
  return !detail::thread_state.included.has(Key::Meta) &&
         std::ranges::none_of(b.call.operands, &Tensor::is_meta);
}

Results cond(B b) {
  if (!is_known(b)) return {};
  const auto& op = *b.call.as<ops::Cond>();
  const Tensor pred = b.all(0).flatten();
  Results results;
  for (const Spec& spec : b.results)
    results.push_back(pred.new_empty(prefixed(b.rows(), spec.sizes), spec.dtype));
  for (const bool taken : {true, false}) {
    const Tensor index = (pred == taken).nonzero().flatten();
    if (index.numel() == 0) continue;
    const Tensors outputs =
        run_rows(b, taken ? *op.if_true : *op.if_false, index, {}, b.call.operands.subspan(1));
    for (std::size_t i = 0; i < outputs.size(); ++i) results[i].index_copy_(0, index, outputs[i]);
  }
  return results;
}

Results while_loop(B b) {
  if (!is_known(b)) return {};
  const auto& op = *b.call.as<ops::WhileLoop>();
  Results state;
  for (int64_t i = 0; i < op.carried; ++i) state.push_back(alias_copy(b.all(i)));
  Tensor index = arange(b.rows(), b.all(0).device());
  // Returns the first output.
  const auto advance = [&](const Graph& graph) {
    const Tensors outputs = run_rows(b, graph, index, state, b.call.operands.subspan(op.carried));
    for (std::size_t i = 0; i < state.size(); ++i)
      state[i].index_copy_(0, index, outputs[outputs.size() - state.size() + i]);
    return outputs.empty() ? Tensor() : outputs[0];
  };
  while ((index = index.masked_select(advance(*op.test).flatten())).numel() > 0) advance(*op.body);
  return state;
}

struct Entry {
  /// The operators' names, with spaces between.
  std::string_view names;
  Results (*run)(B);
};

constexpr Entry kRules[]{
    {"tril triu constant_pad_nd solve solve_triangular linalg_cholesky_ex lu_factors linalg_det "
     "linalg_slogdet qr_factors eigh_lower svd_factors linalg_matrix_exp",
     leading},
    {"sum.dim_IntList mean.dim var.correction std.correction amax amin logsumexp "
     "linalg_vector_norm cumsum softmax.int log_softmax.int softmax_backward log_softmax_backward "
     "argtopk cat flip gather scatter.src scatter.value scatter_add select_scatter slice_scatter "
     "diagonal_scatter _nansum float_product running_product running_arg_extreme",
     shifting},
    {"argmax argmin", arg_extreme},
    {"full_like", pointwise},
    {"layer_norm_forward", sharing<1, 2>},
    {"linear", linear},
    {"quantized_linear", sharing<1, 3>},
    {"dequantize", sharing<0, 1>},
    {"attention attention_backward", attention},
    {"assert_all", assert_all},
    {"rand.generator randn.generator bernoulli.generator randint.generator", random},
    {"matmul", matmul},
    {"index_select", index_select},
    {"max_pool2d max_pool2d_indices avg_pool2d avg_pool2d_backward adaptive_avg_pool2d "
     "adaptive_avg_pool2d_backward",
     pooling},
    {"conv2d", convolution},
    {"conv2d_backward_input", convolution_input_gradient},
    {"conv2d_backward_weight", convolution_weight_gradient},
    {"cond", cond},
    {"while_loop", while_loop},
};

}  // namespace

Results apply_rule(const Batch& batch) {
  static const auto& rules = *[] {
    auto* made = new std::unordered_map<std::string_view, Results (*)(B)>;
    for (const auto& [names, run] : kRules) {
      for (std::size_t start = 0, end = 0; start < names.size(); start = end + 1) {
        end = std::min(names.find(' ', start), names.size());
        made->emplace(names.substr(start, end - start), run);
      }
    }
    return made;
  }();
  const auto found = rules.find(batch.call.op->schema.name);
  if (found != rules.end()) return found->second(batch);
  return batch.call.op->has(kPointwise) ? pointwise(batch) : Results();
}

}  // namespace limpid::batching
