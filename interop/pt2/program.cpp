#include <limpid/interop/pt2.h>

#include <limpid/dispatch/keys.h>
#include "dispatch/placement.h"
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

Device device_among(const Arguments& inputs) {
  for (const Argument& input : inputs) {
    const Tensor* tensor = std::get_if<Tensor>(&input.value());
    if (tensor != nullptr && detail::storage_device(*tensor).is_external())
      return detail::storage_device(*tensor);
  }
  return kCPU;
}

/// An input whose strides the nodes depend on, and its copy in the layout of the export's example.
struct StandIn {
  Tensor input, copy;
  int64_t version;
};

std::vector<StandIn> restore_layouts(const pt2::Model& model, Arguments& inputs) {
  std::vector<StandIn> stand_ins;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* input = std::get_if<Tensor>(&inputs[i].value());
    if (input == nullptr || model.inputs[i].kind != Input::User) continue;
    const Tensor copy = pt2::laid_out(*input, model.body.values[model.body.inputs[i]].order);
    if (copy.is_same(*input)) continue;
    stand_ins.push_back({*input, copy, copy._version()});
    inputs[i] = copy;
  }
  return stand_ins;
}

// Tensors that share a storage are views of one copy of it.
void move_state(pt2::Model& model, Device device) {
  std::map<const detail::Storage*, std::map<const detail::TensorImpl*, std::vector<Tensor*>>>
      storages;
  for (Input& input : model.inputs) {
    if (input.tensor.defined())
      storages[&input.tensor.impl()->storage()][input.tensor.impl()].push_back(&input.tensor);
  }
  for (const auto& [storage, tensors] : storages) {
    const Tensor first = tensors.begin()->second[0]->detach();
    const Tensor whole =
        (tensors.size() == 1 ? first
                             : first.as_strided(storage->size() / first.element_size(), 1, 0))
            .to(device, false, true);
    for (const auto& [impl, names] : tensors) {
      const Tensor old = *names[0];
      const Spec& spec = old.spec();
      const Tensor moved =
          tensors.size() == 1
              ? whole
              : whole.view(spec.dtype).as_strided(spec.sizes, spec.strides, spec.offset).detach();
      for (Tensor* name : names) *name = moved.requires_grad_(old.requires_grad());
    }
  }
}

}  // namespace

Pt2Program Pt2Program::to(Device device) const {
  const auto moved = std::make_shared<pt2::Model>(*model_);
  with_op_name("pt2", [&] { move_state(*moved, device); });
  return Pt2Program(moved);
}

Arguments Pt2Program::call(const Arguments& inputs) const {
  const Arguments given = with_op_name("pt2", [&] { return model_->user_inputs.checked(inputs); });
  Arguments all;
  all.reserve(model_->inputs.size());
  auto next = given.begin();
  for (const Input& input : model_->inputs)
    all.push_back(input.kind == Input::User ? *next++ : Argument(input.tensor));
  const detail::Setting<Device> device(pt2::call_device, device_among(all));
  const std::vector<StandIn> stand_ins = restore_layouts(*model_, all);
  Arguments outputs = model_->body(all), results;
  write_back(*model_, all, outputs);
  for (const auto& [input, copy, version] : stand_ins) {
    if (copy._version() != version) input.copy_(copy);
  }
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
