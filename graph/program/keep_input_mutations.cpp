// Moves a program's write-backs into its graph.
#include <limpid/ops/copies.h>
#include "graph/passes/storages.h"
#include "graph/program/program.h"

namespace limpid {

void detail::keep_input_mutations(Program& program) {
  Graph& graph = program.graph;
  ir::StorageSet written;
  for (const auto& each : program.plan.write_backs) {
    written.insert(ir::storage_of(graph.inputs()[each.input]));
  }
  // An output must not change with the input that it is a view of.
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    ir::Value* output = graph.outputs()[i];
    if (output == nullptr || !written.contains(ir::storage_of(output))) continue;
    graph.set_output(i, graph.add(ops::Clone{}, {output})->result());
  }
  for (const auto& [output, input] : program.plan.write_backs) {
    ir::Value* const operands[]{graph.inputs()[input], graph.outputs()[output]};
    ir::Node* copy = graph.insert(ops::Copy{}, Form::InPlace, operands);
    copy->grad_enabled = program.plan.grad_enabled;
    graph.set_output(output, copy->result());
  }
}

}  // namespace limpid
