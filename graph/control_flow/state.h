// What the bodies of one control-flow call read and write, as the operands of one pure node.
// Internal to the library.
//
// The operands are in this order: carried values, outer tensors that a body writes, tensors that
// give rows, and outer tensors that are only read. The first two kinds are the state.
#pragma once

#include "graph/control_flow/body_tracer.h"

namespace limpid::detail {

class ControlState {
 public:
  /// `named` are the tensors that messages refer to by position. Refuses a write that cannot be
  /// carried.
  ControlState(std::span<const Body* const> bodies, Operands named);

  const std::vector<Tensor>& operands() const { return operands_; }
  std::size_t carried() const { return carried_; }
  /// How many operands are state, and how many give rows.
  std::size_t size() const { return size_; }
  std::size_t scanned() const { return scanned_; }

  /// The body as a function of all the operands, or rows of them. The new values of the written
  /// outer tensors are inserted among its outputs, after the first `before` results.
  BodyGraphs arrange(const Body& body, std::size_t before) const;

  /// Whether a backward pass may use the operand itself: the plain code would have saved it.
  bool can_be_saved(std::size_t i) const { return uses_[i].saved && !uses_[i].written; }
  bool is_written(std::size_t i) const { return uses_[i].written; }

  /// Writes each operand for which `values` has a tensor, or else throws and writes none.
  void write_back(const std::vector<Tensor>& values) const;

 private:
  void require_apart(Operands named) const;

  std::vector<Tensor> operands_;
  /// For each operand, its ports from all the bodies, merged.
  std::vector<Port> uses_;
  std::unordered_map<const Port*, std::size_t> positions_;
  std::size_t carried_ = 0, size_ = 0, scanned_ = 0;
};

}  // namespace limpid::detail
