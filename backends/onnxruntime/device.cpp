// ONNX Runtime as a lazy device. A buffer is one of the runtime's values, and a program a session.
#include <limpid/dispatch/device.h>
#include "backends/onnxruntime/runtime.h"

#include <algorithm>
#include <map>

namespace limpid::onnxruntime {
namespace {

/// A session for a graph. The runtime packs a weight for its matrix products only if that is a
/// constant of the model. So once the same large inputs have come in many runs, a second session
/// has them as constants, for as long as they stay.
class Sessions {
 public:
  Sessions(const Runtime& runtime, const Graph& graph)
      : runtime_(runtime),
        graph_(graph),
        general_(runtime.compile(graph)),
        last_(graph.inputs().size()) {}

  std::vector<Ort::Value> run(const std::vector<Tensor>& inputs) {
    std::vector<const Ort::Value*> given(inputs.size()), steady(inputs.size());
    bool are_constants_gone = false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const DeviceBackend::Buffer& buffer = DeviceBackend::buffer_of(inputs[i]);
      Input& last = last_[i];
      if (last.buffer.lock() != buffer) {
        are_constants_gone |= last.is_constant;
        last = {buffer};
      }
      given[i] = static_cast<const Ort::Value*>(buffer.get());
      if (++last.runs >= patience_ && is_weight(inputs[i])) steady[i] = given[i];
    }
    if (are_constants_gone) {
      special_.reset();
      patience_ *= 4;
    } else if (!special_ && std::ranges::count(steady, nullptr) < std::ssize(steady)) {
      special_ = runtime_.compile(graph_, steady);
      for (std::size_t i = 0; i < steady.size(); ++i) last_[i].is_constant = steady[i] != nullptr;
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      last_[i].is_constant &= special_.has_value();
      if (last_[i].is_constant) given[i] = nullptr;
    }
    return (special_ ? *special_ : general_).run(given);
  }

 private:
  struct Input {
    std::weak_ptr<void> buffer;
    int64_t runs = 0;
    bool is_constant = false;
  };

  static bool is_weight(const Tensor& input) {
    const auto memory = DeviceBackend::buffer_as<Ort::Value>(input).GetTensorMemoryInfo();
    return input.dim() > 1 && input.numel() >= 1 << 14 &&
           memory.GetDeviceType() == OrtMemoryInfoDeviceType_CPU;
  }

  const Runtime& runtime_;
  const Graph& graph_;
  Session general_;
  std::optional<Session> special_;
  std::vector<Input> last_;
  /// In how many runs an input must be the same.
  int64_t patience_ = 16;
};

class RuntimeDevice final : public DeviceBackend {
 public:
  explicit RuntimeDevice(const Options& options) : runtime_(options) {}

  Tensor upload(std::span<const std::byte> elements, const Spec& spec) override {
    const Ort::Value host = borrow(elements.data(), spec);
    return own(spec, std::move(copier(spec.dtype).run(std::array{&host})[0]));
  }

  void download(const Tensor& value, std::span<std::byte> elements) override {
    const Ort::Value host = borrow(elements.data(), value.spec());
    copier(value.dtype()).run_into(std::array{&buffer_as<const Ort::Value>(value)}, {&host, 1});
  }

  bool supports(const Call& call) const override { return runtime_.supports(call); }

  Program compile(const Graph& graph, const Signature& /*signature*/) override {
    return [this, &graph, sessions = std::make_shared<Sessions>(runtime_, graph)](
               const std::vector<Tensor>& inputs) {
      std::vector<Tensor> outputs;
      for (Ort::Value& made : sessions->run(inputs)) {
        outputs.push_back(own(graph.outputs()[outputs.size()]->spec(), std::move(made)));
      }
      return outputs;
    };
  }

 private:
  Tensor own(const Spec& spec, Ort::Value value) const {
    return make_value(spec, std::make_shared<Ort::Value>(std::move(value)));
  }
  Session& copier(DType dtype) {
    if (!copiers_.contains(dtype)) copiers_.emplace(dtype, runtime_.copier(dtype));
    return copiers_.at(dtype);
  }

  mutable Runtime runtime_;
  std::map<DType, Session> copiers_;
};

}  // namespace

Device register_device(const Options& options, std::string_view name) {
  return with_op_name("register_device", [&] {
    return limpid::register_device(name, std::make_shared<RuntimeDevice>(options),
                                   {.lazy = true, .max_programs = options.max_sessions});
  });
}

}  // namespace limpid::onnxruntime
