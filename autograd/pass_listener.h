// Lets a higher layer follow a call of `backward`. Internal to the library.
//
// A pass normally adds to the leaves' `grad` last of all. One that has a listener adds to each as
// soon as its gradient is whole.
#pragma once

#include "autograd/node.h"

#include <atomic>
#include <memory>
#include <unordered_map>

namespace limpid::autograd {

/// If the pass throws, its listener is destroyed without a call of `finish`.
class PassListener {
 public:
  virtual ~PassListener() = default;
  /// The pass will not change this leaf's `grad` again. It may not be called for every leaf.
  virtual void on_leaf_done(const Node& leaf) = 0;
  virtual void finish() = 0;
};

/// The leaves that a pass reaches, each with the number of edges that lead to it.
using Leaves = std::unordered_map<const Node*, int>;

/// If set, it is called before each pass on any thread. It returns null to leave the pass alone.
extern constinit std::atomic<std::unique_ptr<PassListener> (*)(const Leaves&)> listen_to_pass;

}  // namespace limpid::autograd
