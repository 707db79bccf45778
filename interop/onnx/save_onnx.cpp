// Gives a program's graph the inputs, weights and outputs of a model, under the signature's names.
#include <limpid/interop/onnx.h>

#include "core/dimension_order.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"
#include "graph/program/program.h"
#include "interop/io/file_errors.h"
#include "interop/onnx/dynamic_axes.h"
#include "interop/onnx/translate.h"
#include "interop/program/hooks.h"

namespace limpid {
namespace to_onnx {
namespace {

using detail::Plan;

// The elements that `wanted` names, from a value that lies on the same storage as `held` says.
// Absent unless they are all in it.
Value elements_of(const Value& value, const Spec& held, Spec wanted) {
  if (wanted.numel() == 0) return filled(*value.builder, wanted.sizes, 0, wanted.dtype);
  if (same_elements(held, wanted)) return value;
  wanted.offset -= held.offset;
  const bool is_dense = held.extent() == held.numel() && !held.overlaps_itself();
  const bool is_within = wanted.offset >= 0 && wanted.offset + wanted.extent() <= held.numel();
  if (held.dtype != wanted.dtype || !is_dense || !is_within) return {};
  const Value in_memory_order = flat(permute(value, outermost_first(held.strides)));
  return take(in_memory_order, 0, positions(*value.builder, wanted));
}

// A program may take several stretches of one memory: "x.storage", "x.storage2" and so on.
std::vector<std::string> input_names(const Signature& signature) {
  std::vector<std::string> names;
  std::map<std::string, int> stretches;
  for (const auto& [kind, name] : signature.inputs) {
    const int number = kind == InputKind::Storage ? ++stretches[name] : 1;
    names.push_back(number > 1 ? name + std::to_string(number) : name);
  }
  return names;
}

// The program checks on each call that the two are one tensor again, but a model cannot: it would
// read one input for both.
void require_separate_arguments(const Plan& plan) {
  using Kind = Plan::Route::Kind;
  std::vector<const Plan::Route*> first(plan.slots.size());
  for (const Plan::Route& route : plan.routes) {
    if (route.slot == Plan::kNone || route.kind == Kind::BaseOf) continue;
    const Plan::Route* earlier = std::exchange(first[route.slot], &route);
    if (earlier == nullptr || (earlier->kind != Kind::Argument && route.kind != Kind::Argument)) {
      continue;
    }
    fail(
        "the example for `{}` is also {}, so the model would have one input for both; give each "
        "argument an example of its own, such as a clone",
        plan.slots[route.slot].name,
        earlier->kind == route.kind ? "that of another argument"
                                    : "a tensor that the function closes over");
  }
}

class Exporter {
 public:
  Exporter(const detail::Program& program, Answers* answers)
      : program_(program),
        plan_(program.plan),
        builder_(model_, answers),
        names_(input_names(program.signature)),
        weights_(find_weights()) {}

  Model run(const OnnxOptions& options) {
    const detail::BackendGuard backend;
    for (const std::string& name : names_) builder_.reserve(name);
    const std::vector<std::string> result_names = name_results(options.output_names);
    const Values inputs = add_inputs(options.freeze_buffers);
    const Values outputs = translate(builder_, program_.graph, inputs);
    for (std::size_t i = 0; i < result_names.size(); ++i)
      builder_.add_output(result_names[i], outputs[i]);
    add_new_values(outputs);
    add_new_gradients(outputs);
    for (const auto& [name, value] : new_values_) {
      builder_.reserve(name);
      builder_.add_output(name, value);
    }
    require(!model_.main.outputs.empty(), "expected a program that returns or writes a tensor");
    prune(model_);
    return std::move(model_);
  }

 private:
  const std::string& name_of(std::size_t input) const { return names_[input]; }
  InputKind kind_of(std::size_t input) const { return program_.signature.inputs[input].kind; }
  const Plan::Slot& slot_of(std::size_t input) const {
    return plan_.slots[plan_.feeds[input].slot];
  }
  const Spec& spec_of(std::size_t input) const {
    const std::optional<Spec>& window = plan_.feeds[input].window;
    return window ? *window : slot_of(input).spec;
  }

  // For each input of the graph, its value if no call can give it another. That holds on a storage
  // that is never written, and that only closed-over tensors lie on.
  std::vector<Tensor> find_weights() const {
    using Kind = Plan::Route::Kind;
    std::vector<Tensor> held(plan_.slots.size()), weights;
    std::vector<bool> varies;
    for (const Plan::Storage& storage : plan_.storages) varies.push_back(storage.written);
    for (const Plan::Route& route : plan_.routes) {
      if (route.slot == Plan::kNone || route.kind == Kind::BaseOf) continue;
      if (route.kind == Kind::Held) {
        held[route.slot] = program_.held[route.from].tensor;
      } else {
        varies[plan_.slots[route.slot].storage] = true;
      }
    }
    for (std::size_t i = 0; i < plan_.feeds.size(); ++i) {
      weights.push_back(varies[slot_of(i).storage] ? Tensor()
                                                   : weight(i, held[plan_.feeds[i].slot]));
    }
    return weights;
  }

  Tensor weight(std::size_t input, const Tensor& held) const {
    const Plan::Slot& slot = slot_of(input);
    require(!held.is_meta(), "`{}` is on the Meta device, and so has no values to save", slot.name);
    require(held.dtype() == slot.spec.dtype && held.sizes() == slot.spec.sizes,
            "expected `{}` to be a {} as when it was captured, got a {}", slot.name, slot.spec,
            held.spec());
    if (!plan_.feeds[input].window) return detail::readable(held);
    Spec window = spec_of(input);
    window.offset += (held.storage_offset() - slot.spec.offset) * element_size(held.dtype()) /
                     element_size(window.dtype);
    require(window.offset >= 0 && window.storage_bytes() <= held.impl()->storage().size(),
            "the program reads beyond the memory of `{}`", slot.name);
    return detail::readable(detail::restride(held, window));
  }

  // For each storage, the inputs on it that are named buffers.
  std::vector<std::vector<std::size_t>> find_buffers() const {
    std::vector<std::vector<std::size_t>> buffers(plan_.storages.size());
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (kind_of(i) == InputKind::Buffer) buffers[slot_of(i).storage].push_back(i);
    }
    return buffers;
  }

  // A weight on the storage of a named buffer is an optional input, with its value as the default.
  Values add_inputs(bool freeze_buffers) {
    const std::vector<std::vector<std::size_t>> buffers = find_buffers();
    const auto can_be_fed = [&](std::size_t i) {
      return !freeze_buffers && !buffers[slot_of(i).storage].empty();
    };
    Values inputs;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const bool is_weight = weights_[i].defined(), is_input = !is_weight || can_be_fed(i);
      inputs.push_back(is_weight ? builder_.add_weight(name_of(i), weights_[i]) : Value());
      if (is_input) inputs[i] = builder_.add_input(name_of(i), spec_of(i));
      if (is_input && plan_.feeds[i].window) describe_window(i);
    }
    // What is fed for a buffer must also reach the views of it that the function closes over.
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (!weights_[i].defined() || !can_be_fed(i) || kind_of(i) == InputKind::Buffer) continue;
      for (const std::size_t buffer : buffers[slot_of(i).storage]) {
        if (const Value part = elements_of(inputs[buffer], spec_of(buffer), spec_of(i))) {
          inputs[i] = part;
          break;
        }
      }
    }
    return inputs;
  }

  // Says where a stretch of memory starts, in bytes from the first element of its tensor.
  void describe_window(std::size_t input) {
    model_.metadata[name_of(input) + ".byte_offset"] =
        std::to_string(byte_offset(spec_of(input)) - byte_offset(slot_of(input).spec));
  }

  std::vector<std::string> name_results(std::vector<std::string> names) {
    const std::vector<Signature::Output>& outputs = program_.signature.outputs;
    const auto count = std::ranges::count(outputs, OutputKind::User, &Signature::Output::kind);
    require(std::ssize(names) <= count, "expected at most {} output names, got {}", count,
            names.size());
    while (std::ssize(names) < count) names.push_back(outputs[names.size()].name);
    for (const std::string& name : names) builder_.reserve(name);
    return names;
  }

  // A gradient may be written and then replaced.
  void set_new_value(const std::string& tensor, const Value& value) {
    const std::string name = tensor + ".new";
    std::erase_if(new_values_, [&](const auto& each) { return each.first == name; });
    new_values_.emplace_back(name, value);
  }

  // Each input on a written storage has a new value, though the graph gives one for all of them.
  void add_new_values(const Values& outputs) {
    std::vector<const Plan::WriteBack*> write_backs(plan_.storages.size());
    for (const Plan::WriteBack& each : plan_.write_backs)
      write_backs[slot_of(each.input).storage] = &each;
    for (std::size_t i = 0; i < plan_.feeds.size(); ++i) {
      const Plan::WriteBack* written = write_backs[slot_of(i).storage];
      if (written == nullptr) continue;
      const Value value =
          elements_of(outputs[written->output], spec_of(written->input), spec_of(i));
      if (value) set_new_value(name_of(i), value);
    }
  }

  // Those that the function's own backward pass leaves in new memory.
  void add_new_gradients(const Values& outputs) {
    const int64_t outside = std::ssize(plan_.storages);
    for (const auto& [tensor, gradient] : plan_.new_gradients) {
      if (tensor >= std::ssize(plan_.slots) || gradient == Plan::kNone) continue;
      const std::string name = plan_.slots[tensor].name + ".grad";
      const auto outcome = std::ranges::find(plan_.outcomes, gradient, &Plan::Outcome::tensor);
      Value value;
      if (outcome != plan_.outcomes.end() && outcome->storage >= outside) {
        const Plan::NewStorage& storage = plan_.new_storages[outcome->storage - outside];
        value = elements_of(outputs[storage.output], storage.spec, outcome->spec);
      }
      require(static_cast<bool>(value),
              "ONNX cannot make `{}` an alias of another tensor; assign a clone", name);
      set_new_value(name, value);
    }
  }

  const detail::Program& program_;
  const Plan& plan_;
  Model model_;
  Builder builder_;
  std::vector<std::string> names_;
  std::vector<Tensor> weights_;
  std::vector<std::pair<std::string, Value>> new_values_;
};

}  // namespace
}  // namespace to_onnx

void save_onnx(const std::filesystem::path& path, const ExportedProgram& program,
               const OnnxOptions& options) {
  detail::naming_file("save_onnx", path, [&] {
    detail::require_no_lost_hooks(program.program());
    to_onnx::require_separate_arguments(program.program().plan);
    const auto translate = [&](const detail::Program& one, to_onnx::Answers* answers) {
      return to_onnx::Exporter(one, answers).run(options);
    };
    const to_onnx::Model model = program.program().family
                                     ? to_onnx::with_dynamic_axes(program.program(), translate)
                                     : translate(program.program(), nullptr);
    const detail::BackendGuard backend;
    to_onnx::write_model(path, model, options.external_data_from);
  });
}

}  // namespace limpid
