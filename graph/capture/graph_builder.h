// The mode that turns the calls which reach it into graph nodes. A value is identified by its Meta
// tensor.
#pragma once

#include <limpid/dispatch/mode.h>
#include <limpid/graph/graph.h>

#include <unordered_map>

namespace limpid::detail {

/// The label of the nodes that this thread captures, or null.
extern thread_local std::shared_ptr<const std::string> current_label;

class GraphBuilder final : public Mode {
 public:
  Results intercept(const Call& call) override;
  /// The tensor that stands for the value in calls.
  const Tensor& admit(ir::Value* value);
  /// Null for an undefined tensor. Throws if it stands for no value.
  ir::Value* find(const Tensor& tensor) const;

  Graph graph;

 private:
  std::unordered_map<const TensorImpl*, ir::Value*> values_;
};

}  // namespace limpid::detail
