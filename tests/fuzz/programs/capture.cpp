// A trial's function as a captured program: exported, saved and loaded again, or frozen.
#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>
#include "graph/program/program.h"
#include "support/scratch_folder.h"

#include "trial.h"

namespace limpid::fuzz {
namespace {

/// Thrown for a capture that is refused, and so has changed nothing.
struct Refusal {
  std::string words;
};

Record look_at_held(const detail::Program& program) {
  Tensors tensors;
  for (const detail::Program::Held& held : program.held) tensors.push_back(held.tensor);
  Record record;
  record.observe(tensors);
  return record;
}

// A loaded program has its own copies of the tensors that the function closes over. The script
// goes on with the originals, so these are put back once the copies have been checked.
ExportedProgram reloaded(const ExportedProgram& original) try {
  static const test::ScratchFolder folder;
  save_program(folder / "program", original);
  detail::Program loaded = load_program(folder / "program").program();
  const Verdict verdict =
      look_at_held(loaded).compared_with(look_at_held(original.program()), Likeness::Captured);
  if (!verdict.difference.empty()) throw std::logic_error("in the file, " + verdict.difference);
  loaded.held = original.program().held;
  return ExportedProgram(std::move(loaded));
} catch (const Error& error) {
  throw std::logic_error(error.what());
}

ExportedProgram export_for(const Function& function, const Tensors& examples, Way way) try {
  return export_program(function, examples,
                        {.remove = way.remove(),
                         .keep_input_mutations = way.has(Way::kKeepsInputMutations),
                         .partitioner = way.partitioner()});
} catch (const std::logic_error&) {
  throw;
} catch (const std::exception& error) {
  throw Refusal{error.what()};
}

// A program is kept for as long as it accepts the inputs, so its checks are on trial too.
Function exported(const Function& function, Way way) {
  return [=, program = std::optional<ExportedProgram>()](const Tensors& in) mutable {
    try {
      if (program) return (*program)(in);
    } catch (const Error& error) {
      if (refuser(error.what()) != "ExportedProgram") throw;
    }
    program = export_for(function, in, way);
    if (way.kind == Way::Saved) program = reloaded(*program);
    if (way.has(Way::kIsCompiled)) program = compile(*program);
    return (*program)(in);
  };
}

Function frozen(const Function& function, Way way) {
  const auto has_run = std::make_shared<bool>();
  const Function noting = [=](const Tensors& in) { return *has_run = true, function(in); };
  return [has_run, compiled = compile(noting, way.compile_options())](const Tensors& in) {
    const std::size_t captures = compiled.captures();
    *has_run = false;
    try {
      return compiled(in);
    } catch (const std::logic_error&) {
      throw;
    } catch (const std::exception& error) {
      if (*has_run && compiled.captures() == captures) throw Refusal{error.what()};
      throw;
    }
  };
}

}  // namespace

Function Trial::captured(const Function& function) {
  const Function program = (way_.kind == Way::Frozen ? frozen : exported)(function, way_);
  return [this, function, program](const Tensors& in) {
    const std::size_t length = record.length();
    try {
      return program(in);
    } catch (const Refusal& refusal) {
      record.note_refused_capture(length, refusal.words);
    }
    return function(in);
  };
}

}  // namespace limpid::fuzz
