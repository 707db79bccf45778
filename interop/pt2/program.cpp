#include <limpid/interop/pt2.h>

#include <limpid/dispatch/keys.h>
#include "interop/io/file_errors.h"
#include "interop/pt2/archive.h"

#include <ostream>

namespace limpid {
namespace {

using Input = pt2::Model::Input;

NamedTensors tensors_of(const pt2::Model& model, std::optional<Input::Kind> kind) {
  NamedTensors named;
  for (const Input& input : model.inputs) {
    if (input.tensor.defined() && input.kind == kind.value_or(input.kind))
      named.emplace(input.name, input.tensor);
  }
  return named;
}

// A decomposed program is pure, and gives the new values of what the module wrote. The state gets
// no history, which would grow from call to call.
void write_back(const pt2::Model& model, const Arguments& inputs, Arguments& outputs) {
  for (const auto& [output, input] : model.mutations) {
    const Tensor target = inputs[input].to<Tensor>();
    const AutoGradMode mode(GradMode::is_enabled() && model.inputs[input].kind == Input::User &&
                            !(target.requires_grad() && target.is_leaf()));
    target.copy_(outputs[output].to<Tensor>());
  }
}

}  // namespace

Arguments Pt2Program::call(const Arguments& inputs) const {
  const Arguments given = with_op_name("pt2", [&] { return model_->user_inputs.checked(inputs); });
  Arguments all;
  all.reserve(model_->inputs.size());
  auto next = given.begin();
  for (const Input& input : model_->inputs)
    all.push_back(input.kind == Input::User ? *next++ : Argument(input.tensor));
  Arguments outputs = model_->body(all), results;
  write_back(*model_, all, outputs);
  for (const std::size_t output : model_->results) results.push_back(std::move(outputs[output]));
  return results;
}

std::vector<Tensor> Pt2Program::operator()(const std::vector<Tensor>& inputs) const {
  return as_tensors(call(Arguments(inputs.begin(), inputs.end())));
}

std::vector<Tensor> Pt2Program::as_tensors(const Arguments& results) {
  std::vector<Tensor> tensors;
  for (const Argument& result : results) {
    if (std::holds_alternative<std::string>(result.value()))
      throw Error("pt2", "the program returns a string; use `call`");
    tensors.push_back(pt2::as_tensor(result));
  }
  return tensors;
}

NamedTensors Pt2Program::state() const { return tensors_of(*model_, std::nullopt); }
NamedTensors Pt2Program::parameters() const { return tensors_of(*model_, Input::Parameter); }
NamedTensors Pt2Program::buffers() const { return tensors_of(*model_, Input::Buffer); }
std::vector<std::string> Pt2Program::input_names() const { return model_->user_inputs.names(); }
std::vector<Tensor> Pt2Program::example_inputs() const { return model_->user_inputs.examples(); }

std::string Pt2Program::str() const {
  std::string lines = model_->user_inputs.str();
  for (const Input& input : model_->inputs) {
    if (!input.tensor.defined()) continue;
    const char* kind = input.kind == Input::Parameter ? "parameter"
                       : input.kind == Input::Buffer  ? "buffer"
                                                      : "constant";
    lines += text("{} {}: {}\n", kind, input.name, input.tensor.spec());
  }
  for (const auto& [output, input] : model_->mutations)
    lines += text("write output {} to {}\n", output, model_->inputs[input].name);
  return lines + model_->body.str();
}

std::ostream& operator<<(std::ostream& stream, const Pt2Program& program) {
  return stream << program.str();
}

Pt2Program load_pt2(const std::filesystem::path& path) {
  return detail::naming_file("load_pt2", path, [&] {
    const std::size_t size = detail::open_file(path)->left();
    return Pt2Program(
        std::make_shared<pt2::Model>(pt2::read_model(detail::ZipArchive(path), size)));
  });
}

}  // namespace limpid
