// One call of a program on tensors that come by name, in any layout, as those of a file do.
// Internal to the library.
#pragma once

#include <limpid/core/named_tensors.h>
#include "graph/program/program.h"

namespace limpid::detail {

/// The program for the sizes of these inputs. A dynamic integer is a tensor of one element, under
/// its size's name. A size that none of them gives is the example's.
ExportedProgram specialize_for(const ExportedProgram& program, const NamedTensors& inputs);

class NamedCall {
 public:
  struct Input {
    std::string name;
    Tensor tensor;
    /// Whether it is the program's own, and so has values already.
    bool is_state;
  };

  /// Makes tensors of zeros, with the strides and the sharing that the program's examples had. Any
  /// dynamic sizes are fixed at the examples'.
  explicit NamedCall(const ExportedProgram& program);

  /// The same program with the same state, but content with arguments that need no gradient.
  const ExportedProgram& program() const { return program_; }
  const std::vector<Tensor>& arguments() const { return arguments_; }
  const std::vector<Input>& inputs() const { return inputs_; }

  /// Copies in a value for each input. One for the state may be absent, and other names are passed
  /// over.
  void fill(const NamedTensors& values) const;

  /// After the call: its results as "output0" and so on, the inputs that it changed, and the
  /// gradients that it set.
  NamedTensors outputs(const std::vector<Tensor>& results) const;

 private:
  void find_state();
  void make_the_rest();
  void name_inputs();

  ExportedProgram program_;
  std::vector<Tensor> slots_, arguments_;
  std::vector<bool> is_state_;
  std::vector<Input> inputs_;
  std::vector<Plan::Index> slots_of_inputs_;
};

}  // namespace limpid::detail
