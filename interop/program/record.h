// A program as plain data, with positions in tables for its pointers. Internal to the library.
#pragma once

#include "graph/sizes/family.h"

#include <unordered_map>

namespace limpid::detail::record {

using Index = Plan::Index;
inline constexpr Index kNone = Plan::kNone;

/// How deep subgraphs may nest, and how long a chain of bases and gradients may be.
inline constexpr int kMaxNesting = 64;

/// A tensor's elements, in one of the file's storages.
struct Elements {
  Index storage;
  Spec spec;
};

/// A tensor that the program closes over, or a base or a gradient, which comes before its owner.
struct HeldTensor {
  /// Computed is for a history that the file does not have.
  enum class History : std::uint8_t { None, Leaf, Computed };
  Elements elements;
  Index base = kNone, gradient = kNone;
  bool viewed_without_grad = false;
  History history = History::None;
};

struct HeldName {
  InputKind kind;
  std::string name;
  Index tensor;
};

struct Attribute {
  Argument value;
  /// If set, the attribute is this graph instead.
  Index graph = kNone;
};

/// A graph's values are numbered through its inputs, its constants and each node's results.
struct Node {
  std::string op;
  Form form;
  std::vector<Attribute> attributes;
  std::vector<Index> operands;
  Index results;
  std::optional<std::string> label;
  bool grad_enabled;
};

struct Input {
  std::string name;
  Spec spec;
  /// The first input that it shares a storage with, which may be itself.
  Index aliases;
  int64_t storage_bytes;
};

struct Output {
  Index value;
  DType dtype;
  Dims sizes;
};

struct Graph {
  std::vector<Input> inputs;
  std::vector<Elements> constants;
  std::vector<Node> nodes;
  std::vector<std::optional<Output>> outputs;
};

/// See sizes::Expression, which has these in postfix order.
struct Term {
  sizes::Expression::Op op;
  Attribute number;
};

struct Formula {
  std::vector<Term> terms;
  std::vector<std::uint32_t> positions;
};

/// See SizeFamily.
struct Family {
  std::vector<DynamicSize> sizes;
  std::vector<SizeFamily::Dimension> dimensions;
  std::vector<Index> integers;
  Dims point;
  std::vector<Formula> formulas;
};

struct Program {
  /// A subgraph comes before the graph that calls it, and has one caller.
  std::vector<Graph> graphs;
  Index forward, backward;
  Signature signature, backward_signature;
  Plan plan;
  std::vector<HeldTensor> tensors;
  std::vector<HeldName> held;
  std::optional<Family> family;
  std::string name = "main";
  /// The file's other programs, whose `held` also refer to this one's `tensors`.
  std::vector<Program> others;
};

std::string to_json(const Program& program);
/// Checks each field's type, and that each Spec is one that a tensor could have.
Program from_json(std::string_view json);

/// The file's storages, each as a tensor of bytes.
class Storages {
 public:
  Storages() = default;
  explicit Storages(std::vector<Tensor> bytes) : bytes_(std::move(bytes)) {}

  const std::vector<Tensor>& bytes() const { return bytes_; }
  /// Adds the tensor's storage unless it is here.
  Elements add(const Tensor& tensor);
  /// A new tensor. Throws unless it lies within its storage.
  Tensor tensor_at(const Elements& elements) const;
  /// A file may hold any byte, but a bool must be 0 or 1.
  void settle_bools(std::span<const Program> records) const;

 private:
  std::vector<Tensor> bytes_;
  std::unordered_map<const Storage*, Index> numbers_;
};

/// Appends the graph after its subgraphs, and returns its position.
Index add_graph(const limpid::Graph& graph, std::vector<Graph>& graphs, Storages& storages);
/// Fills `program`'s two graphs.
void build_graphs(const Program& record, const Storages& storages, detail::Program& program);

/// Fills the records' names for their held tensors, and takes those tensors' hooks out of their
/// plans. Gives the tensors themselves, each once.
std::vector<HeldTensor> add_held(std::span<const detail::Program* const> programs,
                                 std::span<Program> records, Storages& storages);
std::vector<Tensor> build_tensors(std::span<const HeldTensor> records, const Storages& storages);

}  // namespace limpid::detail::record
