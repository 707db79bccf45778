// Captures a branch or a loop's body. Internal to the library.
//
// Each tensor that comes from outside is a port: an input of the graph, with a stand-in on its own
// storage. The control-flow operator checks whether ports overlap.
#pragma once

#include "graph/capture/tracer.h"

#include <deque>

namespace limpid::detail {

/// A pure function, and what it takes to differentiate it.
struct BodyGraphs {
  Graph forward;
  /// Takes the inputs and a tangent for each output, and gives each input's gradient, if any.
  Graph pullback;
  /// For each output: the inputs that it has history from, and the error, if any, of a backward
  /// pass that starts there.
  std::vector<std::vector<std::size_t>> sources;
  std::vector<std::string> refusals;
};

struct Port {
  enum class Kind : std::uint8_t {
    Carried,
    Row,
    Outer,   ///< An operand, or a tensor that the body closes over.
    Shadow,  ///< The initial value of a carried one, which the first iteration writes.
    Flag,    ///< True until the body has run once. It has no tensor yet.
  };
  Kind kind;
  Tensor outside;
  /// Whether it is written, whether autograd sees that, and whether autograd saves it.
  bool written = false, tracked = false, saved = false;

  bool is_parameter() const { return kind == Kind::Carried || kind == Kind::Row; }
};

/// The graphs' inputs are the ports. The outputs are the results, then the new value of each
/// written port that is no parameter.
struct Body {
  BodyGraphs graphs;
  std::vector<Port> ports;
  std::size_t results = 0;
};

class BodyTracer final : public Tracer {
 public:
  /// Whether the body repeats, and if so whether other bodies run in between. A written tensor may
  /// have gained a history by the time it is read again.
  enum class Repeats : std::uint8_t { Never, Alone, WithOthers };

  /// `operands` are the operator's, which messages refer to by position.
  BodyTracer(std::string_view op, Repeats repeats, Operands operands, EscapeCheck& escapes);
  ~BodyTracer() override;

  /// These come first, in the order of the ports.
  Tensor add_carried(const Tensor& initial);
  Tensor add_row(const Tensor& rows);

  const Port& port(std::size_t i) const { return ports_[i].port; }
  std::size_t port_count() const { return ports_.size(); }
  Tensor stand_in(std::size_t i) const { return ports_[i].stand_in; }
  bool is_written(std::size_t i) const;
  /// Applies the first iteration's write to carried value `i` to the initial tensor.
  void pass_on_first_write(std::size_t i);

  Body finish(const std::vector<Tensor>& results);

  void note_addressed(const Tensor& tensor) override;
  std::string name_of(const Tensor& tensor) const override;

 private:
  struct Inside {
    Port port;
    Tensor stand_in;
    autograd::Edge history;
    /// Set once its `grad` has been read.
    std::optional<Tensor> gradient;
  };

  Tensor adopt(const Tensor& outside) override;
  Results run(const Call& call) override;
  Tensor add_port(Port::Kind kind, const Tensor& outside, const Spec& spec);
  const Inside* port_on(const Tensor& tensor) const;
  bool is_tracked(std::size_t i) const;
  void add_pullback(BodyGraphs& graphs, const std::vector<Tensor>& outputs);

  std::string_view op_;
  Repeats repeats_;
  std::vector<Tensor> operands_;
  std::deque<Inside> ports_;
  std::vector<ir::Value*> inputs_;
  std::unordered_map<const Storage*, std::size_t> ports_by_storage_;
  const bool differentiates_;
};

/// "operand 1, a float32[3]", for a tensor as the code around the operator sees it.
std::string describe(const Tensor& tensor, Operands operands, const Tracer* around);

}  // namespace limpid::detail
