// Maps gradients between a view and its base. Internal to the library.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::autograd {

/// The gradient of a view's operand, which has these sizes, given the view's `gradient`.
Tensor view_gradient(const BoundOp& view, const Dims& sizes, const Tensor& gradient);

/// The part of a base that a view covers, found from their two geometries on one storage. Either
/// may overlap itself, and the view may reach outside the base. The gradients may have any strides.
class Region {
 public:
  Region(const Geometry& base, const Geometry& view);

  /// The view's part of a gradient of the base.
  Tensor take(const Tensor& of_base) const;
  /// A gradient of the base, with zeros in the view's part.
  Tensor clear(const Tensor& of_base) const;
  /// What a gradient of the view adds to that of the base.
  Tensor spread(const Tensor& of_view) const;

  /// Whether each dimension of the view runs along one of the base. `take` then gives a view.
  bool is_box() const { return box_; }
  /// For a non-overlapping view: whether it is known to cover the whole base.
  bool is_everything() const { return direct_ && view_.numel() == base_.numel(); }

 private:
  struct ViewStep {
    BoundOp view;
    Dims from;
  };

  bool find_box();
  bool find_window();
  void add_step(BoundOp view);
  Tensor cleared(const Tensor& gradient, std::size_t first_step) const;

  Geometry base_, view_;
  /// Whether `steps_` lead from the base to the view. If not, gradients go through a flat buffer of
  /// `span_` elements that holds both, and the two offsets count from its start.
  bool direct_ = false;
  bool box_ = false;
  std::vector<ViewStep> steps_;
  Dims reached_;
  int64_t span_ = 0;
};

}  // namespace limpid::autograd
