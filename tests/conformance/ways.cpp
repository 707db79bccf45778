#include "ways.h"

#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>

#include <cstdlib>
#include <iostream>
#include <random>

#include "protocol.h"
#include "reference_device.h"

namespace limpid::conformance {
namespace {

/// Stands for a backend that has none of what was to be removed.
class PureBackend : public Mode {
 public:
  explicit PureBackend(Remove remove) : remove_(remove) {}

  Results intercept(const Call& call) override {
    if (call.writes() || (call.is_view() && remove_ == Remove::MutationsAndViews)) {
      abandon(call.str() + " reached the layer beneath the guard");
    }
    seen.insert(call.name());
    return redispatch(call);
  }
  bool holds_tensors() const override { return false; }

  std::set<std::string> seen;

 private:
  Remove remove_;
};

Outcome run_eagerly(const Case& test, const Tensors& inputs) { return {test.program()(inputs)}; }

template <Remove kRemove>
Outcome run_functionalized(const Case& test, const Tensors& inputs) {
  PureBackend backend(kRemove);
  return {functionalize(test.program(), kRemove)(inputs), backend.seen};
}

void collect_names(const Graph& graph, std::set<std::string>& names) {
  for (const ir::Node* node : graph.nodes()) {
    if (!node->op().has(kHigherOrder)) names.insert(node->name());
    for (const Subgraph& subgraph : node->subgraphs()) collect_names(*subgraph, names);
  }
}

/// The case's program, which may run only once.
Program single_use(const Case& test) {
  return [program = test.program(), used = std::make_shared<bool>()](const Tensors& inputs) {
    if (std::exchange(*used, true)) abandon("the function ran again for the real call");
    return program(inputs);
  };
}

/// What a file gives back of the program, which must be all of it.
ExportedProgram reloaded(const ExportedProgram& program) {
  const auto file = std::filesystem::temp_directory_path() /
                    ("limpid-conformance-" + std::to_string(std::random_device()()));
  try {
    save_program(file, program);
    const ExportedProgram loaded = load_program(file);
    remove(file);
    if (loaded.graph().str() != program.graph().str() ||
        loaded.backward_graph().str() != program.backward_graph().str()) {
      abandon("the file changed the program:\n" + program.graph().str() + loaded.graph().str());
    }
    return loaded;
  } catch (const Error& error) {
    remove(file);
    abandon(error.what());
  }
}

ExportedProgram exported(const Case& test, Remove remove) {
  return reloaded(
      export_program(single_use(test), test.make_other_inputs().windows, {.remove = remove}));
}

Outcome run_exported(const Case& test, const Tensors& inputs) {
  const ExportedProgram programs[]{exported(test, Remove::Mutations),
                                   exported(test, Remove::MutationsAndViews)};
  const auto answer_of = [&](const ExportedProgram& program) {
    return answer(test, {[&](const Case&, const Tensors& own) { return Outcome{program(own)}; }});
  };
  const std::string first = answer_of(programs[0]), second = answer_of(programs[1]);
  const bool both_refuse = first.starts_with("{\"error\"") && second.starts_with("{\"error\"");
  if (first != second && !both_refuse) abandon("the exports differ:\n" + first + "\n" + second);
  std::set<std::string> names;
  for (const ExportedProgram& program : programs) {
    collect_names(program.graph(), names);
    collect_names(program.backward_graph(), names);
  }
  return {programs[0](inputs), names};
}

Outcome run_frozen(const Case& test, const Tensors& inputs) {
  const auto frozen = compile(single_use(test), {.frozen = true});
  try {
    frozen(test.make_other_inputs().windows);
  } catch (const Error&) {
    if (frozen.captures() == 0) throw;  // Else it was the other data that was refused.
  }
  return {frozen(inputs)};
}

// By the third call every record has its program. The generator goes back to where it was.
Outcome run_compiled(const Case& test, const Tensors& inputs) {
  const auto compiled = compile(test.program());
  const Tensor state = generator_state().clone();
  for (int call = 0; call < 2; ++call) {
    try {
      compiled(test.make_other_inputs().windows);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the other data may be refused.
    }
  }
  generator_state().copy_(state);
  return {compiled(inputs)};
}

Outcome run_lazily(const Case& test, const Tensors& inputs) {
  Outcome outcome = run_eagerly(test, inputs);
  synchronize();
  return outcome;
}

Device lazy_device() {
  return register_device("lazy", std::make_shared<reference::Backend>(), {.lazy = true});
}

const std::pair<std::string_view, Way> kWays[]{
    {"eager", {run_eagerly}},
    {"mutations", {run_functionalized<Remove::Mutations>}},
    {"mutations_and_views", {run_functionalized<Remove::MutationsAndViews>}},
    {"exported", {run_exported}},
    {"frozen", {run_frozen}},
    {"compiled", {run_compiled}},
    {"device", {run_eagerly, reference::device}},
    {"lazy_device", {run_lazily, lazy_device}},
};

}  // namespace

std::string answer(const Case& test, const Way& way) {
  const Inputs inputs = test.make_inputs();
  Outcome outcome;
  try {
    outcome = way.run(test, inputs.windows);
    if (inputs.has_gradients) run_backward(inputs, outcome.outputs);
  } catch (const Error& error) {
    return spell_refusal(error);
  }
  return spell_answer(inputs, outcome);
}

Way chosen_way(int argc, char** argv) {
  std::string names;
  for (const auto& [name, way] : kWays) {
    if (argc == 2 && name == argv[1]) return way;
    names.append(names.empty() ? "" : "|").append(name);
  }
  abandon("usage: " + std::string(argv[0]) + " " + names + " < cases.jsonl");
}

void abandon(const std::string& fault) {
  std::cout.flush();
  std::cerr << fault << '\n';
  std::_Exit(EXIT_FAILURE);
}

}  // namespace limpid::conformance
