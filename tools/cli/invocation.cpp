#include "tools/cli/invocation.h"

#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>
#include "graph/sizes/family.h"
#include "interop/program/named_call.h"

#include <fstream>
#include <iostream>
#include <set>
#include <sstream>

namespace limpid::command {
namespace {

NamedTensors read_values(const Paths& paths, const std::set<std::string>& wanted) {
  NamedTensors values;
  for (const std::string& path : paths) {
    const Safetensors file = load_safetensors(path, {.skip_unsupported = true});
    for (const auto& [name, tensor] : file.tensors) {
      if (wanted.contains(name)) continue;
      std::cerr << "limpid: the program has no input `" << name << "`; passing over it\n";
    }
    for (const std::string& name : wanted) {
      if (file.tensors.contains(name) || file.unsupported.contains(name))
        values[name] = file.at(name);
    }
  }
  return values;
}

void replace(const std::string& name, const Tensor& state, const Tensor& value) {
  if (value.dtype() != state.dtype() || value.sizes() != state.sizes()) {
    std::ostringstream message;
    message << "expected \"" << name << "\" to be a " << state.dtype() << state.sizes()
            << ", got a " << value.dtype() << value.sizes();
    throw Error("--inputs", message.str());
  }
  if (!state.equal(value)) state.detach().copy_(value);
}

Tensors read_arguments(const Pt2Program& program, const Paths& inputs, IfAbsent if_absent) {
  const std::vector<std::string> input_names = program.input_names();
  const NamedTensors state = program.state();
  std::set<std::string> names(input_names.begin(), input_names.end());
  for (std::size_t i = 0; i < input_names.size(); ++i) names.insert(std::to_string(i));
  for (const auto& [name, tensor] : state) names.insert(name);
  NamedTensors values = read_values(inputs, names);

  Tensors arguments =
      if_absent == IfAbsent::UseZeros ? program.example_inputs() : Tensors(input_names.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (const auto placed = values.extract(std::to_string(i))) arguments[i] = placed.mapped();
    if (const auto named = values.extract(input_names[i])) arguments[i] = named.mapped();
    if (!arguments[i].defined())
      throw Error("--inputs", "expected a tensor named \"" + input_names[i] + '"');
  }
  for (const auto& [name, value] : values) replace(name, state.at(name), value);
  return arguments;
}

ExportedProgram load_saved(const Source& source) {
  const NamedPrograms programs = load_all(source.file);
  if (source.name.empty() && programs.size() == 1) return programs.begin()->second;
  if (programs.contains(source.name)) return programs.at(source.name);
  std::string names;
  for (const auto& [name, program] : programs) names += (names.empty() ? "" : ", ") + name;
  throw Error("--program", "expected the name of one of the file's programs: " + names);
}

std::vector<std::string> integer_names(const ExportedProgram& program) {
  std::vector<std::string> names;
  if (const auto& family = program.program().family) {
    for (const auto size : family->integers) names.push_back(family->sizes[size].name);
  }
  return names;
}

NamedTensors read_values(const Paths& paths, const ExportedProgram& program) {
  const std::vector<std::string> integers = integer_names(program);
  std::set<std::string> names(integers.begin(), integers.end());
  const detail::NamedCall example(program);
  for (const auto& input : example.inputs()) names.insert(input.name);
  return read_values(paths, names);
}

ExportedProgram sized_for(const ExportedProgram& program, const NamedTensors& values) {
  return with_op_name("--inputs", [&] { return detail::specialize_for(program, values); });
}

void prepare_saved(Invocation& invocation, const Source& source, IfAbsent if_absent) {
  const ExportedProgram saved = load_saved(source);
  NamedTensors values = read_values(source.inputs, saved);
  for (const std::string& name : integer_names(saved)) {
    if (if_absent == IfAbsent::Refuse && !values.contains(name))
      throw Error("--inputs", "expected an integer named \"" + name + '"');
  }
  const detail::NamedCall call(sized_for(saved, values));
  for (const auto& input : call.inputs()) {
    if (if_absent == IfAbsent::UseZeros && !input.is_state)
      values.emplace(input.name, input.tensor.detach().clone());
    invocation.variables.push_back(input.tensor);
  }
  with_op_name("--inputs", [&] { call.fill(values); });
  invocation.eager = [call] { return call.program()(call.arguments()); };
  invocation.compiled = [call, program = compile(call.program())] {
    return program(call.arguments());
  };
  invocation.grad_enabled = call.program().grad_enabled();
  invocation.outputs = [call](const Tensors& results) { return call.outputs(results); };
}

void prepare_pt2(Invocation& invocation, const Source& source, IfAbsent if_absent) {
  const Pt2Program program = load_pt2(source.file);
  const Tensors arguments = read_arguments(program, source.inputs, if_absent);
  invocation.eager = [=] { return program(arguments); };
  invocation.compiled = [arguments, function = compile(program)] { return function(arguments); };

  NamedTensors named = program.state();
  const NamedTensors parameters = program.parameters();
  for (std::size_t i = 0; const std::string& name : program.input_names())
    named[name] = arguments[i++];
  std::map<std::string, int64_t> versions;
  for (const auto& [name, tensor] : named) {
    versions[name] = tensor._version();
    if (!parameters.contains(name)) invocation.variables.push_back(tensor);
  }
  invocation.outputs = [named, versions](const Tensors& results) {
    NamedTensors outputs = named;
    std::erase_if(outputs, [&](const auto& entry) {
      return entry.second._version() == versions.at(entry.first);
    });
    for (std::size_t i = 0; i < results.size(); ++i) {
      const std::string name = "output" + std::to_string(i);
      if (results[i].defined() && !outputs.emplace(name, results[i]).second) {
        throw Error("--outputs",
                    "two outputs are named \"" + name + "\"; export the model with other names");
      }
    }
    return outputs;
  };
}

}  // namespace

bool is_pt2(const std::string& file) {
  if (file.ends_with(".pt2")) return true;
  std::string start(4, ' ');
  if (std::error_code absent; std::filesystem::is_regular_file(file, absent)) {
    std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  }
  return start == "PK\3\4";  // Any zip archive, so that the loader says what it is.
}

NamedPrograms load_all(const std::string& file) {
  return with_op_name("load_program", [&] { return load_programs(file); });
}

ExportedProgram load_snapshot(const Source& source) {
  const bool is_fixed = source.has_example_sizes || !source.inputs.empty();
  if (!is_pt2(source.file)) {
    const ExportedProgram saved = load_saved(source);
    if (!source.inputs.empty() && saved.dynamic_sizes().empty())
      throw Error("--inputs", "a saved program has its sizes already; leave this out");
    return is_fixed ? sized_for(saved, read_values(source.inputs, saved)) : saved;
  }
  const Pt2Program program = load_pt2(source.file);
  if (!is_fixed) return program.exported(source.max_size);
  const NoGradGuard inference;
  return export_program(program, read_arguments(program, source.inputs, IfAbsent::UseZeros),
                        {.parameters = program.parameters(),
                         .buffers = program.buffers(),
                         .input_names = program.input_names()});
}

Invocation::Invocation(const Source& source, IfAbsent if_absent) {
  (is_pt2(source.file) ? prepare_pt2 : prepare_saved)(*this, source, if_absent);
}

}  // namespace limpid::command
