// One run of a script in one way. A script is ordinary code that goes through its Trial for what
// differs between the ways, so that eager mode can run it with no guard and no graph at all.
#pragma once

#include <limpid/graph/compile_guard.h>

#include "record.h"

namespace limpid::fuzz {

/// The ways are numbered, so that a failure can name its own.
struct Way {
  /// Plain is eager mode with C++'s own loops and `if` for the library's.
  enum Kind : std::uint8_t {
    Plain,
    Eager,
    Functionalized,
    Compiled,
    OnDevice,
    Exported,
    Saved,
    Frozen
  };
  enum Option : unsigned {
    kRemovesViews = 1,
    // Functionalized
    kScramblesLayouts = 2,
    // OnDevice
    kIsLazy = 2,
    // Exported and Saved
    kKeepsInputMutations = 2,
    kIsCompiled = 8,
    // Exported, Saved and Frozen
    kSavesEverything = 4,
    // Compiled
    kHasBackend = 4,
    // Compiled and Frozen
    kNoSimplifying = 2,
    kNoReinplacing = 8,
    kNoFusing = 16,
  };

  Kind kind = Eager;
  unsigned options = 0;

  bool has(Option option) const { return (options & option) != 0; }
  Remove remove() const {
    return has(kRemovesViews) ? Remove::MutationsAndViews : Remove::Mutations;
  }
  Partitioner partitioner() const { return has(kSavesEverything) ? save_everything : min_cut; }
  CompileOptions compile_options() const;
  bool is_captured() const { return kind >= Exported; }
  /// What it is compared with, and how closely.
  Way model() const { return {kind == Eager ? Plain : Eager}; }
  Likeness likeness() const {
    if (is_captured()) return Likeness::Captured;
    return kind == Functionalized ? Likeness::Exact : Likeness::Rounded;
  }
  /// As C++.
  std::string str() const;
};

using Function = std::function<Tensors(const Tensors&)>;
using Block = std::function<void()>;

/// Ends a script whose control flow was refused.
struct Abandonment : std::runtime_error {
  using runtime_error::runtime_error;
};

class Trial {
 public:
  explicit Trial(Way way) : way_(way) {}

  /// The function under test, as this way runs it. A call that is refused is noted, and gives no
  /// tensors.
  Function wrap(const Function& function);
  void observe(const Tensors& tensors) { record.observe(tensors); }

  // C++ state, which an exported or frozen function would not follow.

  /// How many calls of the function under test have ended.
  int64_t count() const { return calls_; }
  /// A place in a dimension, which moves with `count`.
  int64_t position(int64_t size) const { return count() % std::max<int64_t>(size, 1); }
  /// Puts the tensor in a variable that outlives the call, and gives what was there if it has the
  /// same sizes.
  Tensor swap_kept(const Tensor& tensor);
  /// Runs the block on every other call, or if the tensor's sum is positive.
  void alternately(const Block& block) const;
  static void if_positive(const Tensor& tensor, const Block& block);
  /// The elements above 0, whose number depends on the data.
  static Tensor positives(const Tensor& tensor);

  /// Runs a block that may be refused. The result says whether, as a graph can return it.
  Tensor attempt(const Block& block);
  /// In the function under test, the gradient can be differentiated again.
  Tensor gradient(const Tensor& loss, const Tensor& input);
  static void with_grad(bool enabled, const Block& block);
  void guarded(Remove remove, const Block& block) const;
  void reapplying(bool reapply, const Block& block) const;
  void suspended(const Block& block);

  // Control flow (control.cpp). A body takes and returns the carried tensors first.

  Tensors cond(const Tensor& pred, const Function& if_true, const Function& if_false,
               const Tensors& operands);
  Tensors map(const Function& body, const Tensor& xs, const Tensor& operand);
  Tensors scan(const Function& body, const Tensors& carried, const Tensor& xs);
  /// `test` is run for its writes alone.
  Tensors while_loop(int64_t times, const Function& test, const Function& body,
                     const Tensors& carried);

  Record record;

 private:
  Function functionalized(const Function& function);
  /// Exported, saved or frozen (capture.cpp). Where the capture is refused, the call is eager.
  Function captured(const Function& function);
  /// Whether an argument had the same sizes and other strides in an earlier call.
  bool note_layouts(const Tensors& arguments);
  Tensors control(const std::function<Tensors()>& plain, const std::function<Tensors()>& own);

  Way way_;
  int calls_ = 0;
  Tensor kept_;
  std::vector<std::pair<std::size_t, Spec>> layouts_;
  bool is_in_call_ = false, is_in_body_ = false, is_suspended_ = false;
};

using Script = std::function<void(Trial&)>;

Record run(const Script& script, Way way);

/// Compares the way with `model`, which is the script's record in the way's model.
Verdict judge(const Script& script, Way way, const Record& model);

/// How the way differs from its model on this script; empty if it does not.
std::string difference(const Script& script, Way way);

/// Gives each variable one of the tensors, as far as they last.
template <class... Variables>
void unpack(const Tensors& tensors, Variables&... variables) {
  std::size_t next = 0;
  ((variables = next < tensors.size() ? tensors[next++] : Tensor()), ...);
}

}  // namespace limpid::fuzz
