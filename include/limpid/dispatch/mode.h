// User-defined interceptors, like TorchDispatchMode. They sit beneath Autograd and Functionalize,
// so they see exactly the calls that a backend would.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid {

/// Sees each call on its thread while it lives, before any older mode does. Modes must be destroyed
/// in reverse order of construction, as local variables are.
class Mode {
 public:
  Mode();
  Mode(const Mode&) = delete;
  Mode& operator=(const Mode&) = delete;
  virtual ~Mode();

  /// Returns the call's results. `redispatch(call)` and any operator called here skip this mode.
  virtual Results intercept(const Call& call) = 0;

  /// Return false if the mode never reads elements or keeps a tensor: kernels beneath it can then
  /// still reuse buffers.
  virtual bool holds_tensors() const { return true; }

  /// The mode beneath this one, or null.
  Mode* next() const { return next_; }

 private:
  Mode* next_;
};

/// Records the calls that reach it.
class OpLog : public Mode {
 public:
  Results intercept(const Call& call) override;
  bool holds_tensors() const override { return false; }

  /// Such as "add.Scalar".
  const std::vector<std::string>& names() const { return names_; }
  /// Such as "add.Scalar(float32[3], 1, 1)".
  const std::vector<std::string>& calls() const { return calls_; }
  void clear();

 private:
  std::vector<std::string> names_;
  std::vector<std::string> calls_;
};

}  // namespace limpid
