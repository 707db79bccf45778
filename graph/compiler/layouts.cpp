#include "graph/compiler/layouts.h"

#include <limpid/ops/conv_pool.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/manipulation.h>
#include <limpid/ops/norms.h>
#include <limpid/ops/reductions.h>
#include "core/layouts.h"
#include "graph/compiler/executor/product_steps.h"
#include "graph/compiler/readers.h"

namespace limpid::exec {
namespace {

using ir::is_any;
using ir::Node;
using ir::Value;

// Whether it reads and writes images of any strides.
bool passes_layout_on(const Node& node) {
  return (node.op().has(kPointwise) && !node.op().has(kRandom) && !node.op().writes_operands) ||
         is_any<ops::Clone, ops::Cat, ops::MaxPool2d, ops::AvgPool2d, ops::AdaptiveAvgPool2d,
                ops::BatchNormTraining>(node);
}

bool is_whole_batch(const Value* value) {
  const Spec& spec = value->spec();
  return spec.rank() == 4 && spec.dtype == kFloat32 && spec.numel() > 0 && spec.is_contiguous() &&
         ir::bytes_of(value) == storage_of(value)->size();
}

// The storages that must keep the layout of their values.
ir::StorageSet pinned_storages(const Graph& graph) {
  ir::StorageSet pinned = ir::storages_of(graph.inputs());
  pinned.merge(ir::storages_of(graph.constants()));
  pinned.merge(ir::storages_of(graph.outputs()));
  for (const Node* node : graph.nodes()) {
    if (passes_layout_on(*node)) continue;
    const bool convolves = is_plain_convolution(*node);
    const bool reads_any = convolves || is_any<ops::Sum, ops::Mean>(*node);
    pinned.merge(ir::storages_of(node->operands().subspan(reads_any ? 1 : 0)));
    if (!convolves) pinned.merge(ir::storages_of(node->results()));
  }
  return pinned;
}

}  // namespace

Spec channels_last(const Spec& images) {
  const Dims& n = images.sizes;
  return {{n, {n[2] * n[3] * n[1], 1, n[3] * n[1], n[1]}}, images.dtype};
}

bool is_channels_last(const Spec& spec) {
  if (spec.rank() != 4) return false;
  Spec dense = channels_last(spec);
  dense.offset = spec.offset;
  return same_elements(spec, dense);
}

ir::StorageSet choose_channels_last(const Graph& graph) {
  ir::StorageSet chosen, pinned;
  for (const Node* node : graph.nodes()) {
    if (!is_plain_convolution(*node) &&
        !(ir::any_lies_in(node->operands(), chosen) && passes_layout_on(*node))) {
      continue;
    }
    if (pinned.empty()) pinned = pinned_storages(graph);
    // A node that writes in place has the layout that its storage was made with.
    const Value* result = node->result();
    if (!ir::any_lies_in(node->operands(), {storage_of(result)}) && is_whole_batch(result) &&
        !pinned.contains(storage_of(result))) {
      chosen.insert(storage_of(result));
    }
  }
  return chosen;
}

}  // namespace limpid::exec
