#include "graph/compiler/row_blocks.h"

#include <limpid/kernels/threads.h>
#include <limpid/ops/norms.h>
#include <limpid/ops/reductions.h>
#include <limpid/ops/views.h>
#include "core/layouts.h"
#include "graph/compiler/readers.h"
#include "graph/ir/control_ops.h"

#include <map>

namespace limpid::ir {
namespace {

/// A thread's share of a block's largest tensor, and how many blocks make a loop worthwhile.
constexpr int64_t kBlockBytes = 1 << 17, kFewestBlocks = 16;

// How many leading dimensions of its first operand a reduction or a norm treats apart, or else 0.
int64_t independent_dims(const Node& node) {
  using namespace ops;
  if (const auto* norm = node.as<LayerNorm>()) return node.operand(0)->spec().rank() - norm->dims;
  Dims dims;
  if (is_any<Softmax, LogSoftmax, SoftmaxBackward, LogSoftmaxBackward>(node)) {
    dims.push_back(node.attribute("dim").to<int64_t>());
  } else if (is_any<Sum, Mean, Var, Std, Amax, Amin, Logsumexp>(node)) {
    dims = node.attribute("dim").to<std::optional<Dims>>().value_or(Dims());
  }
  const int64_t rank = dims.empty() ? 0 : node.operand(0)->spec().rank();
  int64_t first = rank;
  for (const int64_t dim : dims) first = std::min(first, dim < 0 ? dim + rank : dim);
  return std::max<int64_t>(first, 0);
}

class Blocker {
 public:
  Blocker(Graph& graph, std::span<const Destination> destinations, int64_t fewest_blocks)
      : graph_(graph), large_(fewest_blocks * block_bytes_) {
    for (const Destination& each : destinations) states_.insert(graph.outputs()[each.output]);
  }

  void run() {
    bool follows_product = false;
    for (Node* node : graph_.nodes()) {
      if (node->form() == Form::View && !made_.contains(node->operand(0))) continue;
      if (!members_.empty() && !admits(*node)) close();
      // What follows a product is fused with that.
      follows_product =
          node->op().has(kExpensive) || (follows_product && node->op().has(kPointwise));
      if (follows_product || (members_.empty() && !open(*node))) continue;
      members_.push_back(node);
      made_.insert(node->result());
    }
    close();
  }

 private:
  // The rows are the indices of the first dimension that has several.
  bool open(const Node& node) {
    if (node.results().size() != 1) return false;
    const Value* largest =
        node.op().has(kPointwise) || independent_dims(node) == 0 ? node.result() : node.operand(0);
    if (bytes_of(largest) < large_) return false;
    const Dims& sizes = largest->spec().sizes;
    dim_ = std::ranges::find_if(sizes, [](int64_t size) { return size > 1; }) - sizes.begin();
    rows_ = sizes[dim_];
    const int64_t most = std::max<int64_t>(block_bytes_ / (bytes_of(largest) / rows_), 1);
    for (height_ = most; rows_ % height_ != 0;) --height_;
    return height_ * 4 >= most && admits(node);
  }

  // Where an operand has the rows, or a negative number if it is the same for all.
  int64_t rows_in(const Node& node, const Value* operand) const {
    if (node.as<ops::LayerNorm>() != nullptr && operand != node.operand(0)) return -1;
    const Spec& spec = operand->spec();
    const int64_t dim =
        dim_ - (node.op().has(kPointwise) ? node.result()->spec().rank() - spec.rank() : 0);
    return dim >= 0 && spec.sizes[dim] == rows_ ? dim : -1;
  }

  bool admits(const Node& node) const {
    const bool is_pointwise = node.op().has(kPointwise) && !node.op().has(kRandom);
    if ((!is_pointwise && independent_dims(node) <= dim_) || node.changing || node.has_effect() ||
        node.results().size() != 1 || states_.contains(node.result())) {
      return false;
    }
    const Spec& result = node.result()->spec();
    const auto is_scattered = [](const Use& use) {
      return use.node != nullptr && use.node->op().has(kUpdate) && use.node->op().region != nullptr;
    };
    const auto has_other_rows = [&](const Value* operand) {
      return made_.contains(operand) && rows_in(node, operand) != dim_;
    };
    return result.rank() > dim_ && result.sizes[dim_] == rows_ &&
           product(result.sizes.slice(0, dim_)) == 1 && result.numel() > 0 &&
           result.is_contiguous() && std::ranges::none_of(node.result()->uses(), is_scattered) &&
           std::ranges::none_of(node.operands(), has_other_rows);
  }

  void close() {
    const auto reduces = [](const Node* node) { return !node->op().has(kPointwise); };
    const auto passes_much_on = [&](const Node* node) {
      return std::ranges::any_of(node->operands(), [&](const Value* operand) {
        return made_.contains(operand) && bytes_of(operand) >= large_;
      });
    };
    if (std::ranges::any_of(members_, reduces) && std::ranges::any_of(members_, passes_much_on))
      make_loop();
    members_.clear();
    made_.clear();
  }

  // Adds the body's inputs that have rows, or the others, and the loop's operands for them.
  void add_inputs(bool with_rows, Graph& body, std::vector<Value*>& operands) {
    for (const Node* node : members_) {
      for (Value* operand : node->operands()) {
        if (operand == nullptr || made_.contains(operand)) continue;
        const int64_t dim = rows_in(*node, operand);
        Value*& inside = inside_[{operand, dim >= 0}];
        if ((dim >= 0) != with_rows || inside != nullptr) continue;
        Dims sizes = operand->spec().sizes, blocks{rows_ / height_};
        if (with_rows) sizes[dim] = height_;
        blocks.append(sizes);
        inside = body.add_input(Spec(sizes, operand->spec().dtype));
        operands.push_back(with_rows
                               ? graph_.add(ops::View{blocks}, {operand}, members_.back())->result()
                               : operand);
      }
    }
  }

  void make_loop() {
    Graph body;
    std::vector<Value*> operands, results;
    add_inputs(true, body, operands);
    const int64_t scanned = std::ssize(operands);
    if (scanned == 0) return inside_.clear();
    add_inputs(false, body, operands);
    for (const Node* node : members_) {
      std::vector<Value*> inner;
      for (const Value* operand : node->operands()) {
        inner.push_back(operand != nullptr ? inside_[{operand, rows_in(*node, operand) >= 0}]
                                           : nullptr);
      }
      Value* result = inside_[{node->result(), true}] = body.insert_like(*node, inner)->result();
      if (std::ranges::all_of(node->result()->uses(), [&](const Use& use) {
            return use.node != nullptr && std::ranges::count(members_, use.node) > 0;
          })) {
        continue;
      }
      body.add_output(result);
      results.push_back(node->result());
    }
    inside_.clear();
    Blocker(body, {}, 3).run();  // A single row may still be large.
    Node* loop =
        graph_.insert(ops::Scan{std::make_shared<const Graph>(std::move(body)), 0, scanned, false},
                      Form::Fresh, operands, members_.back());
    for (std::size_t i = 0; i < results.size(); ++i) {
      Node* whole =
          graph_.add(ops::View{results[i]->spec().sizes}, {loop->result(i)}, members_.back());
      graph_.replace_uses(results[i], whole->result());
    }
    for (std::size_t i = members_.size(); i-- > 0;) graph_.erase(members_[i]);
    graph_.update_meta();
  }

  Graph& graph_;
  const int64_t block_bytes_ = kBlockBytes * get_num_threads(), large_;
  std::unordered_set<const Value*> states_;

  /// The run so far, and its results. Its blocks take `height_` of the `rows_` along `dim_`.
  std::vector<Node*> members_;
  std::unordered_set<const Value*> made_;
  int64_t dim_ = 0, rows_ = 0, height_ = 0;
  /// The body's value for each of the run's, whole or as a block.
  std::map<std::pair<const Value*, bool>, Value*> inside_;
};

}  // namespace

void run_in_row_blocks(Graph& graph, std::span<const Destination> destinations) {
  Blocker(graph, destinations, kFewestBlocks).run();
}

}  // namespace limpid::ir
