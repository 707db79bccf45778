// One run of a script in one way. A script is ordinary code that goes through its Trial for what
// differs between the ways, so that eager mode can run it with no guard and no graph at all.
#pragma once

#include "record.h"

namespace limpid::fuzz {

/// The ways are numbered, so that a failure can name its own.
struct Way {
  enum Kind : std::uint8_t { Eager, Functionalized, Exported, Compiled };
  Kind kind = Eager;
  /// Bits that choose among the kind's options; see `wrap`.
  unsigned options = 0;

  bool is_captured() const { return kind >= Exported; }
  /// As C++.
  std::string str() const;
};

using Function = std::function<Tensors(const Tensors&)>;
using Block = std::function<void()>;

class Trial {
 public:
  explicit Trial(Way way) : way_(way) {}

  /// The function under test, as this way runs it. A call that is refused is noted, and gives no
  /// tensors.
  Function wrap(const Function& function);
  void observe(const Tensors& tensors) { record.observe(tensors); }

  /// Runs a block that may be refused. The result says whether, as a graph can return it.
  Tensor attempt(const Block& block);
  static void with_grad(bool enabled, const Block& block);
  void guarded(Remove remove, const Block& block) const;
  void reapplying(bool reapply, const Block& block) const;
  void suspended(const Block& block);

  Record record;

 private:
  Function functionalized(const Function& function);
  Function exported(const Function& function) const;

  Way way_;
  bool is_in_call_ = false, is_suspended_ = false;
};

using Script = std::function<void(Trial&)>;

Record run(const Script& script, Way way);

/// How the way differs from eager mode on this script; empty if it does not.
std::string difference(const Script& script, Way way);

/// Gives each variable one of the tensors, as far as they last.
template <class... Variables>
void unpack(const Tensors& tensors, Variables&... variables) {
  std::size_t next = 0;
  ((variables = next < tensors.size() ? tensors[next++] : Tensor()), ...);
}

}  // namespace limpid::fuzz
