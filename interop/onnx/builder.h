// Adds nodes, constants and inner blocks to a model, and keeps their names apart. Internal to the
// library.
#pragma once

#include <limpid/core/function_ref.h>
#include "interop/onnx/model.h"

#include <optional>
#include <unordered_set>

namespace limpid::to_onnx {

/// For a model with dynamic sizes, what `Builder::is_steady` has been asked about, in order: the
/// one value, or none if there have been several.
using Answers = std::vector<std::optional<std::uint64_t>>;

class Builder {
 public:
  explicit Builder(Model& model, Answers* answers = nullptr)
      : model_(model), block_(&model.main), answers_(answers) {}

  /// Whether this is the value whatever the sizes are. Where it belies an answer, that one is
  /// corrected and the later ones are learnt anew.
  bool is_steady(std::optional<std::uint64_t> value);
  /// The same for a list, which may then be a node's attribute.
  bool are_steady(const Dims& values);
  /// Whether a condition holds whatever the sizes are. Guard each shortcut with it, so that the
  /// nodes are the same at all sizes.
  bool always(bool holds) { return is_steady(holds ? std::optional(1U) : std::nullopt); }
  bool has_dynamic_sizes() const { return answers_ != nullptr; }

  /// Keeps a name for an input, an output or a weight. Refuses one that is empty or taken.
  void reserve(const std::string& name);

  // These three take names that were reserved.
  Value add_input(const std::string& name, const Spec& spec);
  Value add_weight(const std::string& name, const Tensor& tensor);
  void add_output(const std::string& name, const Value& value);

  Value constant(const Tensor& tensor);
  /// With no dimensions.
  Value number(const Scalar& number, DType dtype);
  Value integers(const Dims& list);

  /// Of `results`, only the dtypes and the sizes count.
  Values node(const char* type, Values inputs, Values results, Attributes attributes = {});

  /// An inner block, which `body` fills. Of `inputs`, only the dtypes and the sizes count.
  std::shared_ptr<Block> block(Values inputs, detail::FunctionRef<Values(const Values&)> body);

  /// What the names of new nodes and values start with.
  std::string scope;

 private:
  std::string fresh_name(std::string_view stem);
  Value shared_constant(const Tensor& tensor);

  Model& model_;
  Block* block_;
  Answers* answers_;
  std::size_t questions_ = 0;
  std::unordered_set<std::string> names_;
  std::map<std::string, Value> by_contents_;
  int64_t count_ = 0;
};

/// Stands for a value that is yet to be made.
inline Value like(DType dtype, const Dims& sizes) { return {.dtype = dtype, .sizes = sizes}; }

}  // namespace limpid::to_onnx
