// Turns a model into ONNX's protobuf messages, and writes those and the external data.
#include <limpid/core/function_ref.h>
#include "core/check.h"
#include "dispatch/handlers.h"
#include "interop/io/tensor_bytes.h"
#include "interop/onnx/model.h"

#include <onnx/onnx_pb.h>

#include <climits>

namespace limpid::to_onnx {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

constexpr int kOpset = 17, kIrVersion = 8;
/// A runtime can map a tensor that starts on a page.
constexpr int64_t kPage = 4096;
/// Shape inference reads lists of sizes and axes, and only if they lie in the model itself.
constexpr int64_t kLongestList = kMaxRank * 2 * sizeof(int64_t);

TensorProto::DataType element_type(DType dtype) {
  switch (dtype) {
    case kBool: return TensorProto::BOOL;
    case kUInt8: return TensorProto::UINT8;
    case kInt8: return TensorProto::INT8;
    case kInt16: return TensorProto::INT16;
    case kInt32: return TensorProto::INT32;
    case kInt64: return TensorProto::INT64;
    case kFloat16: return TensorProto::FLOAT16;
    case kBFloat16: return TensorProto::BFLOAT16;
    case kFloat32: return TensorProto::FLOAT;
    case kFloat64: return TensorProto::DOUBLE;
  }
  __builtin_unreachable();
}

void set_entry(onnx::StringStringEntryProto& entry, const std::string& key,
               const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

void fill(onnx::ValueInfoProto& proto, const Value& value) {
  proto.set_name(value.name);
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(element_type(value.dtype));
  if (value.has_any_sizes) return;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (std::size_t d = 0; d < value.sizes.size(); ++d) {
    const bool is_named = d < value.size_names.size() && !value.size_names[d].empty();
    is_named ? shape.add_dim()->set_dim_param(value.size_names[d])
             : shape.add_dim()->set_dim_value(value.sizes[d]);
  }
}

void fill(onnx::GraphProto& proto, const Block& block, const std::string& name);

struct AttributeFiller {
  AttributeProto& proto;

  AttributeProto& as(AttributeProto::AttributeType type) const {
    proto.set_type(type);
    return proto;
  }
  void operator()(int64_t number) const { as(AttributeProto::INT).set_i(number); }
  void operator()(DType dtype) const { as(AttributeProto::INT).set_i(element_type(dtype)); }
  void operator()(float number) const { as(AttributeProto::FLOAT).set_f(number); }
  void operator()(const std::string& word) const { as(AttributeProto::STRING).set_s(word); }
  void operator()(const Dims& list) const {
    as(AttributeProto::INTS).mutable_ints()->Add(list.begin(), list.end());
  }
  void operator()(const std::shared_ptr<Block>& block) const {
    fill(*as(AttributeProto::GRAPH).mutable_g(), *block, proto.name());
  }
};

void fill(onnx::GraphProto& proto, const Block& block, const std::string& name) {
  proto.set_name(name);
  for (const Value& input : block.inputs) fill(*proto.add_input(), input);
  for (const Value& output : block.outputs) fill(*proto.add_output(), output);
  for (const Node& node : block.nodes) {
    onnx::NodeProto& added = *proto.add_node();
    added.set_op_type(node.type);
    added.set_name(node.name);
    for (const Value& input : node.inputs) added.add_input(input.name);
    for (const Value& output : node.outputs) added.add_output(output.name);
    for (const Attribute& attribute : node.attributes) {
      AttributeProto& filled = *added.add_attribute();
      filled.set_name(attribute.name);
      std::visit(AttributeFiller{filled}, attribute.value);
    }
  }
}

class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& model) : path_(external_data_path(model)) {}

  void add(TensorProto& proto, const Tensor& tensor) {
    if (!file_) file_.emplace(path_);
    const int64_t gap = (kPage - size_ % kPage) % kPage;
    file_->write(std::string(gap, '\0'));
    detail::write_elements(*file_, tensor);
    proto.set_data_location(TensorProto::EXTERNAL);
    set_entry(*proto.add_external_data(), "location", path_.filename());
    set_entry(*proto.add_external_data(), "offset", std::to_string(size_ + gap));
    set_entry(*proto.add_external_data(), "length", std::to_string(tensor.nbytes()));
    size_ += gap + static_cast<int64_t>(tensor.nbytes());
  }

  void commit() {
    if (file_) file_->commit();
  }

 private:
  std::filesystem::path path_;
  std::optional<detail::AtomicFile> file_;
  int64_t size_ = 0;
};

// `keep_outside(proto, tensor)` returns whether it has put the weight somewhere else.
std::string serialize(const Model& model,
                      detail::FunctionRef<bool(TensorProto&, const Tensor&)> keep_outside) {
  onnx::ModelProto proto;
  proto.set_ir_version(kIrVersion);
  proto.set_producer_name("limpid");
  proto.add_opset_import()->set_version(kOpset);
  for (const auto& [key, value] : model.metadata)
    set_entry(*proto.add_metadata_props(), key, value);
  fill(*proto.mutable_graph(), model.main, "main");

  for (const auto& [name, tensor] : model.initializers) {
    TensorProto& added = *proto.mutable_graph()->add_initializer();
    added.set_name(name);
    added.set_data_type(element_type(tensor.dtype()));
    for (const int64_t size : tensor.sizes()) added.add_dims(size);
    const auto bytes = static_cast<int64_t>(tensor.nbytes());
    if (bytes > 0 && !keep_outside(added, tensor)) {
      const Tensor dense = tensor.contiguous();
      added.set_raw_data(detail::data(dense), bytes);
    }
  }
  require(proto.ByteSizeLong() <= INT_MAX,
          "expected a model of less than 2 GiB, got {} bytes; lower external_data_from",
          proto.ByteSizeLong());
  return proto.SerializeAsString();
}

}  // namespace

int element_type_number(DType dtype) { return element_type(dtype); }

std::string serialized(const Model& model) {
  return serialize(model, [](TensorProto& proto, const Tensor& tensor) {
    if (!tensor.is_meta()) return false;
    proto.set_data_location(TensorProto::EXTERNAL);
    set_entry(*proto.add_external_data(), "location", "elsewhere");
    return true;
  });
}

std::filesystem::path external_data_path(const std::filesystem::path& model) {
  return detail::behind_links(model) += ".data";
}

void write_model(const std::filesystem::path& path, const Model& model,
                 int64_t external_data_from) {
  detail::AtomicFile file(path);
  ExternalData external(path);
  file.write(serialize(model, [&](TensorProto& proto, const Tensor& tensor) {
    const bool is_large = tensor.nbytes() >= external_data_from && tensor.nbytes() > kLongestList;
    if (is_large) external.add(proto, tensor);
    return is_large;
  }));
  external.commit();
  file.commit();
}

}  // namespace limpid::to_onnx
