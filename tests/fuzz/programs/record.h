// All that one run of a program let its author see, and how two runs may differ.
#pragma once

#include <limpid/limpid.h>

namespace limpid::fuzz {

using Tensors = std::vector<Tensor>;

enum class Likeness : std::uint8_t {
  Exact,
  Rounded,   ///< Floats agree to rounding, and all else exactly.
  Captured,  ///< Also, all that docs/graphs.md allows a program to do otherwise.
};

/// What comes of comparing two runs.
struct Verdict {
  /// The first difference, which opens with its kind and a colon. Empty if there is none.
  std::string difference;
  /// Why the rest could not be compared. Empty if all of it was.
  std::string_view early_end;
  /// Whether some values agreed only as closely as the nudged runs do.
  bool is_sensitive = false;
  /// Whether a call ran eagerly in place of a capture that was rightly refused.
  bool has_eager_call = false;
};

class Record {
 public:
  /// Notes the tensors and their gradients: layout, elements, autograd state and aliasing.
  void observe(const Tensors& tensors);
  /// As `observe`, for the results of a call whose arguments had other strides than in an earlier
  /// one. A captured program's results keep the strides that they had then.
  void observe_after_other_strides(const Tensors& tensors);
  /// Notes that a call of the function under test was refused, or with no message that it was not.
  void note_call(std::string refusal);
  /// Notes the same of any other statement.
  void note_statement(std::string refusal);
  void note_abandonment(std::string refusal);
  /// Notes a refusal that a capture need not share.
  void note_doubt(std::string refusal);
  /// Forgets what a refused capture has noted, since the record had this `length`. The call that is
  /// noted next ran eagerly in its place.
  void note_refused_capture(std::size_t length, std::string refusal);

  std::size_t length() const { return events_.size(); }
  /// Empty if the latest call was not refused.
  std::string last_refusal() const { return events_.empty() ? "" : events_.back().refusal; }

  /// `nudged` are runs like `eager` in which operators round otherwise; see nudging.h.
  Verdict compared_with(const Record& eager, Likeness likeness,
                        std::span<const Record> nudged = {}) const;

  bool has_control_flow = false;
  bool has_resized_argument = false;
  /// A plain loop cannot know the results of such a one.
  bool has_loop_without_rows = false;
  /// Whether a call gave more than one result that requires a gradient.
  bool has_several_histories = false;
  bool is_on_lazy_device = false;

 private:
  struct Look {
    Spec spec;
    std::vector<double> values;
    /// The first of the observed tensors that is on this storage, and that is this very tensor.
    std::size_t storage = 0, identity = 0;
    int64_t version = 0;
    bool defined = false, requires_grad = false, is_leaf = false;
  };
  struct RefusedCapture {
    std::string refusal;
    bool is_doubted = false;
  };
  struct Event {
    enum Kind : std::uint8_t { Statement, Call, Abandonment, Doubt, OtherStrides };
    Kind kind = Statement;
    std::string refusal;
    std::vector<Look> looks;
    std::optional<RefusedCapture> capture;
  };
  class Comparison;

  std::vector<Event> events_;
  std::optional<RefusedCapture> capture_;
};

/// The largest magnitude but for infinities and NaN, or 0.
double largest_finite(const std::vector<double>& values);

/// The operator that a refusal names.
std::string_view refuser(std::string_view refusal);

/// Whether it is of a bad value, such as an index, which only a run can find.
bool depends_on_data(std::string_view refusal);
/// Adds one to those that it knows.
void note_dependence_on_data(std::string refusal);
/// Whether it may be for a course that a branch or a loop did not take.
bool may_come_of_control_flow(std::string_view refusal);
/// Whether it is one of the things that a capture says it cannot do.
bool is_limit_of_capture(std::string_view refusal);

}  // namespace limpid::fuzz
