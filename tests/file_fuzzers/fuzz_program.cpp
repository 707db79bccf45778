// Reads any bytes as a saved program. What loads is printed and, if it is small and has no loop
// that might not end, called and differentiated, both as it is and compiled.
#include <limpid/graph/compile.h>
#include <limpid/limpid.h>
#include "graph/ir/control_ops.h"
#include "graph/sizes/family.h"
#include "interop/program/format.h"
#include "interop/program/named_call.h"
#include "interop/safetensors/format.h"

#include <algorithm>

namespace {

using namespace limpid;

constexpr int64_t kMostElements = 1 << 12, kMostBytes = 8 * kMostElements;

// An empty tensor counts by its other sizes, which a loop may still run over.
bool is_small(const Spec& spec) {
  double count = 1;
  for (const int64_t size : spec.sizes) count *= std::max(static_cast<double>(size), 1.0);
  return count <= kMostElements && spec.storage_bytes() <= kMostBytes;
}

bool is_small(const Graph& graph) {
  const auto are_small = [](ir::Values values) {
    return std::ranges::all_of(values, [](auto* value) { return is_small(value->spec()); });
  };
  for (const ir::Node* node : graph.nodes()) {
    if (node->op().is<ops::WhileLoop>() || node->op().is<ops::WhileLoopBackward>()) return false;
    if (!are_small(node->results())) return false;
    for (const Subgraph& subgraph : node->subgraphs()) {
      if (!is_small(*subgraph)) return false;
    }
  }
  return are_small(graph.inputs()) && are_small(graph.constants());
}

bool is_small(const detail::Program& program) {
  using std::ranges::all_of;
  const detail::Plan& plan = program.plan;
  return is_small(program.graph) && is_small(program.backward) &&
         all_of(plan.storages, [](auto& each) { return each.final_bytes <= kMostBytes; }) &&
         all_of(plan.new_storages, [](auto& each) { return each.bytes <= kMostBytes; }) &&
         all_of(plan.outcomes, [](auto& each) { return is_small(each.spec); });
}

template <class Function>
void call_and_read(const detail::NamedCall& call, const Function& function) {
  const std::vector<Tensor> results = function(call.arguments());
  for (const auto& [name, tensor] : call.outputs(results)) {
    if (is_small(tensor.spec())) tensor.template to_vector<double>();
  }
  for (const Tensor& result : results) {
    if (result.defined() && result.requires_grad()) result.backward(ones_like(result), true);
  }
}

// With the checksum put right, as the author of a hostile file would have it.
ExportedProgram load(std::span<const std::byte> bytes) {
  Safetensors contents = detail::read_safetensors(*detail::open_bytes(bytes));
  contents.metadata[detail::kChecksumKey] = detail::program_checksum(contents.tensors);
  return detail::read_program(contents);
}

template <class Body>
void unless_refused(const Body& body) {
  try {
    body();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a good end.
  }
}

// At one end of each range, and in both ways: interpreted, and by a program for those sizes.
void call_at_other_sizes(const ExportedProgram& program, int64_t DynamicSize::*end) {
  std::map<std::string, int64_t> values;
  for (const DynamicSize& size : program.dynamic_sizes()) values[size.name] = size.*end;
  Dims integers;
  const detail::SizeFamily& family = *program.program().family;
  for (const auto size : family.integers) integers.push_back(family.sizes[size].*end);
  Dims point;
  for (const DynamicSize& size : family.sizes) point.push_back(size.*end);
  // An interpreted call may allocate by a formula's value before it meets one that is wrong.
  bool is_modest = true;
  for (const sizes::Formula& formula : family.formulas)
    unless_refused([&] { is_modest &= formula.expression(point).toDouble() <= 256; });
  // If the formulas give no valid program, its own tensors are as good as any.
  ExportedProgram sized = program;
  unless_refused([&] { sized = program.specialize(values); });
  if (!is_small(sized.program())) return;
  const detail::NamedCall call(sized);
  const auto interpreted = [&](const auto& in) { return compile(program)(in, integers); };
  if (is_modest) unless_refused([&] { call_and_read(call, interpreted); });
  unless_refused([&] { call_and_read(call, compile(call.program())); });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  unless_refused([&] {
    const ExportedProgram program = load({data, size});
    program.str();
    program.backward_graph().dot();
    if (!is_small(program.program())) return;
    manual_seed(0);
    const AutoGradMode as_exported(program.grad_enabled());
    if (program.program().family) {
      for (const auto end : {&DynamicSize::min, &DynamicSize::max})
        call_at_other_sizes(program, end);
    }
    const detail::NamedCall call(program);
    unless_refused([&] { call_and_read(call, call.program()); });
    const detail::NamedCall again(load({data, size}));
    call_and_read(again, compile(again.program()));
  });
  return 0;
}
