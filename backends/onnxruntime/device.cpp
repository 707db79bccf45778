// ONNX Runtime as a lazy device. A buffer is one of the runtime's values, and a program a session.
#include <limpid/dispatch/device.h>
#include "backends/onnxruntime/runtime.h"

#include <map>

namespace limpid::onnxruntime {
namespace {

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
    return [this, &graph, session = std::make_shared<Session>(runtime_.compile(graph))](
               const std::vector<Tensor>& inputs) {
      std::vector<const Ort::Value*> given(inputs.size());
      for (std::size_t i = 0; i < inputs.size(); ++i) given[i] = &buffer_as<Ort::Value>(inputs[i]);
      std::vector<Tensor> outputs;
      for (Ort::Value& made : session->run(given)) {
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
