// An ONNX model as plain data, so that only the file that writes it has to compile protobuf.
// Internal to the library.
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/core/tensor.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace limpid::to_onnx {

class Builder;
struct Block;

/// The size of a dimension that depends on data, such as on the count of a mask.
inline constexpr int64_t kUnknown = -1;

/// A tensor of the model. Its name is unique among all blocks, and empty for an absent operand.
struct Value {
  Builder* builder = nullptr;
  std::string name;
  DType dtype = kFloat32;
  Dims sizes;
  /// For an input or an output whose rank is left open too.
  bool has_any_sizes = false;
  /// For an input or an output with dynamic sizes: a name for each of those, and "" for the rest.
  std::vector<std::string> size_names;

  explicit operator bool() const { return !name.empty(); }
  int64_t rank() const { return std::ssize(sizes); }
  int64_t numel() const { return product(sizes); }
  /// `dim` may count from the end.
  int64_t size(int64_t dim) const { return sizes[dim < 0 ? dim + rank() : dim]; }
};
using Values = std::vector<Value>;

struct Attribute {
  const char* name;
  std::variant<int64_t, float, std::string, Dims, DType, std::shared_ptr<Block>> value;
};
using Attributes = std::vector<Attribute>;

struct Node {
  std::string type, name;
  Values inputs, outputs;
  Attributes attributes;
};

/// What ONNX calls a graph. An inner block may read the values of those around it.
struct Block {
  Values inputs, outputs;
  std::vector<Node> nodes;
};

struct Model {
  Block main;
  /// One that is also among `main`'s inputs is that input's default value.
  NamedTensors initializers;
  std::map<std::string, std::string> metadata;
};

/// Drops the nodes, the initializers and the optional inputs that no output depends on.
void prune(Model& model);

/// The dtype's number among ONNX's element types.
int element_type_number(DType dtype);

/// The contents of a file for the model, with the weights inside. Those on Meta are external, for
/// the runtime to be given.
std::string serialized(const Model& model);

/// Beside the file that holds the model, also if `model` is a symbolic link to that.
std::filesystem::path external_data_path(const std::filesystem::path& model);

/// Replaces the file, and that of the external data if there is any, once both are written whole.
void write_model(const std::filesystem::path& path, const Model& model, int64_t external_data_from);

}  // namespace limpid::to_onnx
