// Programs with dynamic sizes; see docs/dynamic-sizes.md. Internal to the library.
//
// Such a program is an ordinary one, for one set of sizes, and formulas for those of its numbers
// that change. A call reads its sizes from its arguments, and runs the program with those
// numbers.
#pragma once

#include "core/mutex.h"
#include "graph/program/program.h"
#include "graph/sizes/expression.h"

#include <algorithm>
#include <deque>

namespace limpid::sizes {
class Interpretation;
}

namespace limpid::detail {

struct SizeFamily {
  /// A dimension of an argument's tensor, and the size that it is.
  struct Dimension {
    Plan::Index argument, dim, size;
  };

  std::vector<DynamicSize> sizes;
  std::vector<Dimension> dimensions;
  /// The size that each dynamic integer is. The plan's `structure` has a "?" for each.
  std::vector<Plan::Index> integers;
  /// The sizes of the program that holds this.
  sizes::Point point;
  std::vector<sizes::Formula> formulas;

  /// The sizes of a call. Throws if one is out of its range, or given twice with two values.
  sizes::Point point_of(const Plan& plan, Operands tensors, const Dims& given) const;
  /// Throws unless each size has a value, within its range.
  sizes::Point point_of(const std::map<std::string, int64_t>& values) const;
  /// Throws unless this makes sense for the plan. The formulas' values are checked when they are
  /// used.
  void verify(const Plan& plan) const;
};

/// Throws unless the program's family fits its plan, and has at most one formula for each number.
void verify_family(const Program& program);

/// As `verify`, for graphs that have just been built.
void verify_plan(const Program& program);

/// The name of the tensor at a position among the arguments.
const std::string& argument_name(const Plan& plan, Plan::Index argument);

/// The integers that a call's structure has where the plan's has a "?". None if they differ
/// otherwise.
std::optional<Dims> match_structure(std::string_view pattern, std::string_view structure);

/// For a program with a family: the one for other sizes, which has none.
Program specialize(const Program& program, const sizes::Point& point);

/// One program for all of the family's sizes, from one for each. It fills in the formulas.
Program generalize(SizeFamily family, const std::function<Program(const sizes::Point&)>& make);

/// `capture` takes a function's arguments and new values for its integers.
Program capture_with_dynamic_sizes(
    const Exportable& function, const ExportOptions& options,
    const std::function<Program(const FlatFunction&, const Leaves&)>& capture);

/// The dynamic sizes, signatures and graphs of any program.
std::string to_text(const Program& program);

/// Makes a dynamic program's calls. Threads may share it.
///
/// Decoding meets new sizes at every token, so a small call is interpreted until its sizes have
/// come often enough to repay a program of their own. To keep every program would cost more, in
/// fresh memory, than to make them. So only the latest few are kept, and those whose sizes have
/// come back.
class Specializations {
 public:
  /// How a call may run before its sizes have a program.
  enum class Interpreting : std::uint8_t { Never, Purely, InPlace };

  explicit Specializations(const Program& general);
  ~Specializations();

  /// Only before the first call.
  void interpret(Interpreting how);
  /// Makes the call and returns null, or else returns the program that is to make it.
  std::shared_ptr<const RunnableProgram> call_or_get(const RunnableProgram& general,
                                                     const sizes::Point& point, Operands arguments,
                                                     Results& results);
  std::shared_ptr<const RunnableProgram> get(const RunnableProgram& general,
                                             const sizes::Point& point);

 private:
  using Kept = std::shared_ptr<const RunnableProgram>;
  struct Entry {
    /// Null if there has been none, or it has been dropped.
    Kept program;
    /// The calls since it last had a program.
    int calls = 0;
    bool has_had_one = false;
  };
  struct Before {
    bool operator()(const sizes::Point& a, const sizes::Point& b) const {
      return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
    }
  };

  Entry& entry_for(const sizes::Point& point);

  Interpreting interpreting_;
  Mutex mutex_;
  std::map<sizes::Point, Entry, Before> entries_;
  /// The sizes of the programs that were made for one call, and for more, from the oldest on.
  std::deque<sizes::Point> new_, recurring_;
  std::vector<std::unique_ptr<sizes::Interpretation>> idle_;
};

}  // namespace limpid::detail
