// Writes small .pt2 archives, as PyTorch would.
//
//   Pt2Writer().input("x", {"s0", "2"}).parameter("w", ones({2})).graph(R"(
//     y = aten.mul.Tensor self=x other=w
//     #n = aten.sym_size.int self=y dim=0
//     return y #n)").save(path);
//
// A word is a tensor, `#name` a symbolic number, `'text'`, `1`, `1.0`, `True`, `None`, a list such
// as
// `[#n,2]`, `@name` a subgraph, or the file's own JSON such as `{"as_scalar_type":13}`.
#pragma once

#include <limpid/core/tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace limpid::test {

class Pt2Writer {
 public:
  using Words = std::vector<std::string>;
  using Entries = std::map<std::string, std::string>;

  /// A size is a number, a symbol, or SymPy's `srepr`. A dynamic one's example is 4.
  Pt2Writer& input(const std::string& name, const Words& sizes, DType dtype = kFloat32);
  Pt2Writer& integer_input(const std::string& name, const std::string& symbol);
  Pt2Writer& fixed_input(const std::string& name, const std::string& word);
  /// Tensors on one storage share a payload.
  Pt2Writer& parameter(const std::string& name, const Tensor& value);
  Pt2Writer& buffer(const std::string& name, const Tensor& value);
  Pt2Writer& constant(const std::string& name, const Tensor& value);

  /// The dtype, sizes and strides that a value had in PyTorch. Comes before the graph that has it.
  Pt2Writer& was(const std::string& name, const Tensor& like);
  Pt2Writer& subgraph(const std::string& name, const Words& inputs, const std::string& lines);
  /// In its `return`, `b<-y` makes `y` the new value of the buffer or input `b`.
  Pt2Writer& graph(const std::string& lines);
  Pt2Writer& range(const std::string& symbol, int64_t min, int64_t max);
  Pt2Writer& guard(const std::string& python);

  /// By their names beneath the root folder.
  Entries entries() const;
  void save(const std::filesystem::path& path) const { save(path, entries()); }
  static void save(const std::filesystem::path& path, const Entries& entries,
                   bool compress = false);

 private:
  Pt2Writer& add_state(const std::string& kind, const std::string& name, const Tensor& value);
  std::string argument(const std::string& word) const;
  std::string graph_json(const Words& inputs, const std::string& lines, Words& output_specs) const;

  Words inputs_, input_specs_, output_specs_, metas_, symbols_, ranges_, guards_, weights_,
      constants_;
  std::string graph_;
  Entries payloads_, subgraphs_, kinds_;
  std::vector<Tensor> state_;
};

/// Programs that between them have each part of the format, by name.
const std::map<std::string, Pt2Writer>& sample_pt2_programs();

}  // namespace limpid::test
