#include "graph/ir/call_ops.h"

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "kernels/loops/copy.h"

namespace limpid {

Specs ops::results_of(const Subgraph& body, Operands in) {
  require(body != nullptr, "expected a subgraph");
  require(in.size() == body->inputs().size(), "expected {} operands for the subgraph, got {}",
          body->inputs().size(), in.size());
  for (const ir::Value* input : body->inputs()) {
    const Spec &expected = input->spec(), &given = in[input->index()].spec();
    require(given.dtype == expected.dtype && given.sizes == expected.sizes,
            "expected operand {} to be a {}, got a {}", input->index(), expected, given);
  }
  Specs results;
  for (const ir::Value* output : body->outputs()) {
    require(output != nullptr, "expected a value in each of the subgraph's outputs");
    results.emplace_back(output->spec().sizes, output->spec().dtype);
  }
  return results;
}

Specs ops::CallGraph::shape(Operands in) const { return results_of(body, in); }
Specs ops::WithGradMode::shape(Operands in) const { return results_of(body, in); }

namespace {

template <class Op>
void run_body(const Op& op, Operands in, Operands out) {
  const std::vector<Tensor> results = op.body->run({in.begin(), in.end()});
  for (std::size_t i = 0; i < out.size(); ++i) kernels::copy(out[i], results[i]);
}

}  // namespace

void declare_graph_calls() {
  declare<ops::CallGraph, ops::WithGradMode>();
  kernels::set_kernel<ops::CallGraph>(run_body<ops::CallGraph>);
  kernels::set_kernel<ops::WithGradMode>(run_body<ops::WithGradMode>);
}

}  // namespace limpid
