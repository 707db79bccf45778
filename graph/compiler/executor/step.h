// What an executor runs, with all that can be known ahead of time resolved. Internal to the
// library.
//
// A view is no step: it is a place in a buffer. Buffers are numbered, and only a run knows where
// each lies.
#pragma once

#include <limpid/graph/graph.h>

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

  /// The node that an error is laid on, or null.
  const ir::Node* node = nullptr;
  /// All that it reads or writes.
  std::vector<std::uint32_t> buffers;
};

}  // namespace limpid::exec
