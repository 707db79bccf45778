#include "graph/compiler/readers.h"

#include "core/layouts.h"

namespace limpid::ir {
namespace {

// Whether the written elements are known to be inside `outer`: they, or a tensor that they are a
// view or an update of, are exactly its elements.
bool lies_within(const Value* target, const Spec& region, const Spec& outer) {
  constexpr int kFarthest = 256;
  if (same_elements(region, outer)) return true;
  const StorageId storage = storage_of(target);
  for (int steps = 0; steps < kFarthest && storage_of(target) == storage; ++steps) {
    if (same_elements(target->spec(), outer)) return true;
    const Node* producer = target->producer();
    if (producer == nullptr || producer->operands().empty() || producer->op().writes_operands)
      break;
    target = producer->operand(0);
  }
  return false;
}

}  // namespace

std::optional<Spec> scattered_region(const Node& node) {
  if (!has_fixed_region(node)) return std::nullopt;
  const BoundOp view = node.op().region(node.bound().attributes());
  Spec region = node.operand(0)->spec();
  view.op().view(view.attributes(), region);
  return region;
}

void Readers::add(Values values) {
  for (Value* value : values) live_[storage_of(value)].push_back({value});
}

std::vector<Readers::Read> Readers::needing(const Node& writer, const Value* target,
                                            const Spec& region) {
  const auto is_later = [&](const Use& use) {
    return use.node == nullptr || writer.precedes(*use.node);
  };
  const auto is_passed = [&](const Use& use) { return use.node != &writer && !is_later(use); };
  std::vector<Live>& live = live_[storage_of(target)];
  for (Live& each : live) {
    while (!each.uses().empty() && is_passed(each.uses().front())) ++each.passed;
  }
  std::erase_if(live, [](const Live& each) { return each.uses().empty(); });
  std::vector<Read> reads;
  for (std::vector<Live> waiting = live; !waiting.empty();) {
    Value* value = waiting.back().value;
    const std::span<const Use> uses = waiting.back().uses();
    waiting.pop_back();
    if (!overlap(value->spec(), region)) continue;
    for (const Use& use : uses) {
      if (!is_later(use)) continue;
      const Node* node = use.node;
      if (node != nullptr && node->form() == Form::View &&
          storage_of(node->result()) == storage_of(value)) {
        waiting.push_back({node->result()});
        continue;
      }
      // In select_scatter(x, add(select(x), 1)), the scatter needs all of x but that row.
      if (node != nullptr && use.index == 0) {
        const std::optional<Spec> replaced = scattered_region(*node);
        if (replaced && lies_within(target, region, *replaced) && !value->spec().overlaps_itself())
          continue;
      }
      reads.push_back({value, node});
    }
  }
  return reads;
}

}  // namespace limpid::ir
