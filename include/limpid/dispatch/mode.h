// Interceptors that users write. They sit beneath Autograd and Functionalize, so they see just the
// calls that a backend would.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid {

/// Sees each call on its thread from its construction to its destruction, before any older mode.
/// Modes end in the reverse order of their beginning, as local variables do.
class Mode {
 public:
  Mode();
  Mode(const Mode&) = delete;
  Mode& operator=(const Mode&) = delete;
  virtual ~Mode();

  /// Gives the call's results. `redispatch(call)`, like any operator called here, goes beneath.
  virtual Results intercept(const Call& call) = 0;

  /// A mode that never looks at elements, nor keeps a tensor, may answer false: kernels can then
  /// go on reusing buffers beneath it.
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
