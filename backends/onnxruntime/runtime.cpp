#include "backends/onnxruntime/runtime.h"

#include <limpid/dispatch/device.h>
#include <limpid/kernels/threads.h>
#include <limpid/ops/gathers.h>
#include "core/check.h"
#include "dispatch/handlers.h"
#include "interop/onnx/translate.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

namespace limpid::onnxruntime {
namespace {

// Never destroyed, since tensors may outlive `main`. Failures come as exceptions, so it logs none.
Ort::Env& environment() {
  static Ort::Env& shared = []() -> Ort::Env& {
    setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/0);  // Read before the first event is sent.
    return (new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "limpid"))->DisableTelemetryEvents();
  }();
  return shared;
}

void append_provider(Ort::SessionOptions& session, const Options& options) {
  if (options.provider == "CUDA") {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({{"use_tf32", "0"}});  // Its products would have 10 bits of precision.
    cuda.Update(options.provider_options);
    session.AppendExecutionProvider_CUDA_V2(*cuda);
  } else if (options.provider == "TensorRT") {
    Ort::TensorRTProviderOptions tensor_rt;
    tensor_rt.Update(options.provider_options);
    session.AppendExecutionProvider_TensorRT_V2(*tensor_rt);
  } else if (options.provider != "CPU") {
    session.AppendExecutionProvider(options.provider, options.provider_options);
  } else {
    require(options.provider_options.empty(),
            "the CPU provider has no options; use session_config");
  }
}

// ONNX counts a negative index from the end, and does not say what a division by zero does. Both
// are made into an index past the end, which the runtime refuses.
void check_values(Graph& graph) {
  for (ir::Node* node : graph.nodes()) {
    if (!node->op().checks_values(node->result()->spec().dtype)) continue;
    const auto add = [&](const char* name, const std::vector<ir::Value*>& operands,
                         Arguments attributes = {}) {
      return graph.add(name, operands, std::move(attributes), node)->result();
    };
    ir::Value* given = node->operand(1);
    if (node->op().has(kPointwise)) {
      ir::Value* is_zero = add("_to_copy", {add("eq.Scalar", {given}, {0})}, {kInt64});
      ir::Value* any = add("view", {add("amax", {is_zero})}, {Dims{1}});
      ir::Value* zero = add("index_select", {add("full", {}, {Dims{1}, 0, kInt64}), any}, {0});
      graph.set_operand(node, 1, add("add.Tensor", {given, add("view", {zero}, {Dims()})}));
    } else {
      const int64_t size = node->operand(0)->spec().sizes[node->attribute("dim").to<int64_t>()];
      graph.set_operand(node, 1,
                        add("masked_fill.Scalar", {given, add("lt.Scalar", {given}, {0})}, {size}));
    }
  }
}

// Some versions of the runtime give 1 as the erf of NaN.
void keep_nans(Graph& graph) {
  for (ir::Node* node : graph.nodes()) {
    if (node->name() != "erf") continue;
    ir::Value* x = node->operand(0);
    ir::Value* is_number = graph.add("eq.Tensor", {x, x}, {}, node)->result();
    ir::Value* erf = graph.insert_like(*node, node->operands(), node)->result();
    graph.replace_uses(node->result(),
                       graph.add("where.self", {is_number, erf, x}, {}, node)->result());
    graph.erase(node);
  }
}

std::string input_name(std::size_t i) { return text("input{}", i); }
std::string output_name(std::size_t i) { return text("output{}", i); }

Session open(const to_onnx::Model& model, const Ort::SessionOptions& options, std::size_t inputs) {
  const std::string bytes = to_onnx::serialized(model);
  return {Ort::Session(environment(), bytes.data(), bytes.size(), options), inputs,
          model.main.outputs.size()};
}

}  // namespace

Ort::Value borrow(const void* elements, const Spec& spec) {
  static const Ort::MemoryInfo& host =
      *new auto(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault));
  return Ort::Value::CreateTensor(
      host, const_cast<void*>(elements), spec.numel() * element_size(spec.dtype), spec.sizes.data(),
      spec.sizes.size(),
      static_cast<ONNXTensorElementDataType>(to_onnx::element_type_number(spec.dtype)));
}

Session::Session(Ort::Session session, std::size_t inputs, std::size_t outputs)
    : session_(std::move(session)), output_memories_(session_.GetMemoryInfoForOutputs()) {
  for (std::size_t i = 0; i < inputs; ++i) input_names_.push_back(input_name(i));
  for (std::size_t i = 0; i < outputs; ++i) output_names_.push_back(output_name(i));
}

Ort::IoBinding Session::bind(std::span<const Ort::Value* const> inputs) {
  Ort::IoBinding binding(session_);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr) binding.BindInput(input_names_[i].c_str(), *inputs[i]);
  }
  return binding;
}

std::vector<Ort::Value> Session::run(std::span<const Ort::Value* const> inputs) {
  Ort::IoBinding binding = bind(inputs);
  for (std::size_t i = 0; i < output_names_.size(); ++i)
    binding.BindOutput(output_names_[i].c_str(), output_memories_[i]);
  session_.Run(Ort::RunOptions(), binding);
  return binding.GetOutputValues();
}

void Session::run_into(std::span<const Ort::Value* const> inputs,
                       std::span<const Ort::Value> outputs) {
  Ort::IoBinding binding = bind(inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    binding.BindOutput(output_names_[i].c_str(), outputs[i]);
  session_.Run(Ort::RunOptions(), binding);
}

Runtime::Runtime(const Options& options) {
  require(options.threads >= 0, "expected 0 or more threads, got {}", options.threads);
  try {
    environment();
    options_.SetIntraOpNumThreads(options.threads > 0 ? options.threads : get_num_threads());
    // Each session has its own threads, which would otherwise spin while another one runs.
    auto config = options.session_config;
    config.emplace("session.force_spinning_stop", "1");
    for (const auto& [key, value] : config) options_.AddConfigEntry(key.c_str(), value.c_str());
    append_provider(options_, options);
  } catch (const Ort::Exception& error) {
    fail("ONNX Runtime cannot use the provider \"{}\": {}", options.provider, error.what());
  }
}

bool Runtime::supports(const Call& call) {
  const to_onnx::Rule* rule = to_onnx::rule_for(*call.op);
  if (rule == nullptr || rule->refusal != nullptr || call.op->has(kHigherOrder)) return false;
  const auto is_integral = [](const Tensor& each) {
    return !each.defined() || !each.is_floating_point();
  };
  const bool checks_values =
      call.op->has(kChecksValues) &&
      (!call.op->has(kPointwise) || std::ranges::all_of(call.operands, is_integral));
  // An operator with no rule of its own is better decomposed here, where its checks are kept.
  if ((checks_values || rule->names.empty()) && !is_primitive(call)) return false;
  return has_kernels_for(call);
}

// Runtimes differ in the dtypes that they have kernels for, and say so only when a session is made.
bool Runtime::has_kernels_for(const Call& call) {
  Graph graph;
  std::vector<ir::Value*> operands;
  for (const Tensor& operand : call.operands)
    operands.push_back(operand.defined() ? graph.add_input(operand.spec()) : nullptr);
  for (ir::Value* result : graph.insert(call.bound(), Form::Fresh, operands)->results())
    graph.add_output(result);

  std::string key = call.name();
  bool is_common = true;
  for (const ir::Values values : {graph.inputs(), graph.outputs()}) {
    for (const ir::Value* value : values) {
      const DType dtype = value->spec().dtype;
      if (value->spec().numel() == 0) return false;
      key.append(" ").append(name(dtype));
      is_common &= dtype == kFloat32;
    }
  }
  if (is_common) return true;

  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = has_kernels_.emplace(key, true);
  try {
    if (is_new) compile(std::move(graph));
  } catch (const Ort::Exception&) {
    known->second = false;
  }
  return known->second;
}

Session Runtime::compile(Graph graph, std::span<const Ort::Value* const> constants) const {
  const detail::BackendGuard on_cpu;
  check_values(graph);
  keep_nans(graph);
  to_onnx::Model model;
  to_onnx::Builder builder(model);
  to_onnx::Values inputs;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) builder.reserve(output_name(i));
  for (const ir::Value* input : graph.inputs()) {
    const std::string name = input_name(input->index());
    builder.reserve(name);
    const bool is_constant = !constants.empty() && constants[input->index()] != nullptr;
    inputs.push_back(is_constant ? builder.add_weight(name, input->meta())
                                 : builder.add_input(name, input->spec()));
  }
  for (std::size_t i = 0;
       const to_onnx::Value& output : to_onnx::translate(builder, graph, inputs)) {
    builder.add_output(output_name(i++), output);
  }
  prune(model);
  // Some versions fuse a transpose into such a product, and then have no kernel for it.
  const auto is_wide_product = [](const to_onnx::Node& node) {
    return node.type == "MatMul" && node.inputs[0].dtype == kFloat64;
  };
  Ort::SessionOptions options = options_.Clone();
  if (std::ranges::any_of(model.main.nodes, is_wide_product))
    options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
  std::vector<std::string> names;
  std::vector<Ort::Value> weights;
  for (std::size_t i = 0; i < constants.size(); ++i) {
    if (constants[i] == nullptr || !model.initializers.contains(input_name(i))) continue;
    names.push_back(input_name(i));
    weights.push_back(borrow(constants[i]->GetTensorRawData(), graph.inputs()[i]->spec()));
  }
  if (!names.empty()) options.AddExternalInitializers(names, weights);
  return open(model, options, inputs.size());
}

Session Runtime::copier(DType dtype) const {
  const to_onnx::Value input{.name = input_name(0), .dtype = dtype, .has_any_sizes = true};
  to_onnx::Value output = input;
  output.name = output_name(0);
  // What it makes lives long, and an arena would round its size up.
  Ort::SessionOptions options = options_.Clone();
  options.DisableCpuMemArena().SetIntraOpNumThreads(1);
  return open({{{input}, {output}, {{"Identity", "copy", {input}, {output}}}}}, options, 1);
}

}  // namespace limpid::onnxruntime
