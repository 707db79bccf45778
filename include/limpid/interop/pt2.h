// Runs what PyTorch's `torch.export.save` wrote; see docs/pt2.md.
//
//   const Pt2Program model = load_pt2("model.pt2");
//   const Tensor logits = model(tokens, mask)[0];
//
// The program is an ordinary function that calls operators, so guards, autograd, `compile` and
// `export_program` apply to it as to any other.
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/dispatch/argument.h>

#include <filesystem>

namespace limpid {

class ExportedProgram;

namespace pt2 {
struct Model;
}

/// Cheap to copy. Copies share the state, and threads may call at once unless the program writes
/// it.
class Pt2Program {
 public:
  explicit Pt2Program(std::shared_ptr<const pt2::Model> model) : model_(std::move(model)) {}

  /// Takes the inputs in the order of `input_names`, and gives the results in the order in which
  /// PyTorch flattens them. Plain arguments that the export fixed may be passed in their places, or
  /// all be left out. Throws if an input's dtype or sizes are not what the export allows.
  Arguments call(const Arguments& inputs) const;

  /// The same for tensors. A 0-dim tensor stands for a number, and an undefined one for None.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;
  template <std::convertible_to<Argument>... Inputs>
  std::vector<Tensor> operator()(const Inputs&... inputs) const {
    return as_tensors(call({Argument(inputs)...}));
  }

  /// The live parameters, buffers and constants, by PyTorch's names. Tied names have one tensor.
  NamedTensors state() const;
  /// Parts of the state. A parameter requires a gradient if it did in PyTorch.
  NamedTensors parameters() const;
  NamedTensors buffers() const;

  /// The same program with a copy of the state on that device, where its inputs must be too. Tied
  /// names stay tied. This one does not change.
  [[nodiscard]] Pt2Program to(Device device) const;

  /// Of the inputs that the export did not fix.
  std::vector<std::string> input_names() const;
  /// Zeros of the sizes that the program was exported with.
  std::vector<Tensor> example_inputs() const;

  /// One program for inference, with this one's state and dynamic sizes; see limpid/graph/export.h.
  /// A size with no upper bound goes up to `max_size`, or to its example if that is larger. A range
  /// is narrowed where the model refuses its ends, and sizes that it needs equal become one.
  ExportedProgram exported(int64_t max_size = 1024) const;

  /// The inputs with their sizes and ranges, then the nodes.
  std::string str() const;

 private:
  static std::vector<Tensor> as_tensors(const Arguments& results);

  std::shared_ptr<const pt2::Model> model_;
};

std::ostream& operator<<(std::ostream& stream, const Pt2Program& program);

/// The program has tensors of its own, and no further need of the file. Any custom operator in it
/// must be registered first. Nothing is unpickled, and a damaged file is refused.
Pt2Program load_pt2(const std::filesystem::path& path);

}  // namespace limpid
