// One step of an executor, with everything resolved that can be known ahead of time. Internal to
// the library.
//
// A view needs no step: it is a Place in a buffer. Buffers are numbered, and only a Run knows their
// addresses.
#pragma once

#include <limpid/graph/graph.h>
#include "kernels/loops/loop_nest.h"

namespace limpid::exec {

struct Place {
  std::uint32_t buffer;
  Spec spec;
};

/// The memory of one run.
class Run;

/// Where each buffer's element 0 is.
using Bases = std::byte* const*;

class Step {
 public:
  virtual ~Step() = default;
  virtual void run(Run& run) const = 0;

  /// The node that an error is reported against, or null.
  const ir::Node* node = nullptr;
  /// Every buffer that it reads or writes.
  std::vector<std::uint32_t> buffers;
};

template <class Body>
std::unique_ptr<Step> step_of(Body body) {
  struct Made final : Step {
    explicit Made(Body&& body) : body(std::move(body)) {}
    void run(Run& run) const override { body(run); }
    Body body;
  };
  return std::make_unique<Made>(std::move(body));
}

using kernels::layout_of;

}  // namespace limpid::exec
