// All that one run of a program let its author see, and how two runs may differ.
#pragma once

#include <limpid/limpid.h>

namespace limpid::fuzz {

using Tensors = std::vector<Tensor>;

enum class Likeness : std::uint8_t {
  Exact,
  Rounded,   ///< Floats agree to rounding, and all else exactly.
  Captured,  ///< Also, a refused call ends the comparison, and results have versions of their own.
};

class Record {
 public:
  /// Notes the tensors and their gradients: layout, elements, autograd state and aliasing.
  void observe(const Tensors& tensors);
  /// Notes that a call of the function under test was refused, or with no message that it was not.
  void note_call(std::string refusal);
  /// Notes the same of any other statement.
  void note_statement(std::string refusal);
  void note_abandonment(std::string refusal);
  /// Notes a refusal that a capture need not share, and after which nothing else is compared.
  void note_doubt(std::string refusal);

  /// As `observe`, after a call whose arguments had other strides than in an earlier one. A
  /// captured program's results keep their strides, so only their elements are compared, and
  /// nothing later.
  void observe_last(const Tensors& tensors);

  /// Empty if the latest call was not refused.
  std::string last_refusal() const { return events_.empty() ? "" : events_.back().refusal; }

  /// The first way in which this differs from eager mode's record; empty if there is none. It opens
  /// with its kind and a colon.
  std::string difference_from(const Record& eager, Likeness likeness) const;

  bool has_control_flow = false;
  bool has_resized_argument = false;
  /// A plain loop cannot know the results of such a one.
  bool has_loop_without_rows = false;
  /// Whether a call gave more than one result that requires a gradient.
  bool has_several_histories = false;

 private:
  struct Look {
    Spec spec;
    std::vector<double> values;
    /// The first of the observed tensors that is on this storage, and that is this very tensor.
    std::size_t storage = 0, identity = 0;
    int64_t version = 0;
    bool defined = false, requires_grad = false, is_leaf = false;

    std::string difference_from(const Look& eager, Likeness likeness, bool by_value) const;
  };
  struct Event {
    enum Kind : std::uint8_t { Statement, Call, Abandonment, Doubt, Last };
    Kind kind = Statement;
    std::string refusal;
    std::vector<Look> looks;

    bool ends_comparison(const Event& eager, Likeness likeness, bool has_control_flow) const;
  };

  std::vector<Event> events_;
};

/// The operator that a refusal names.
std::string_view refuser(std::string_view refusal);

/// Whether it is of a bad index, which only a run can find.
bool depends_on_data(std::string_view refusal);
/// Whether it may be for a course that a branch or a loop did not take.
bool may_come_of_control_flow(std::string_view refusal);
/// Whether it is one of the things that a capture says it cannot do.
bool is_limit_of_capture(std::string_view refusal);

}  // namespace limpid::fuzz
