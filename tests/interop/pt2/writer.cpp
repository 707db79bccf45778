#include <interop/pt2/writer.h>

#include "interop/io/zip_archive.h"

#include <algorithm>
#include <sstream>

namespace limpid::test {
namespace {

using Words = Pt2Writer::Words;

std::string in_quotes(const std::string& word) { return '"' + word + '"'; }
std::string member(const std::string& key, const std::string& value) {
  return in_quotes(key) + ": " + value;
}
std::string joined(const Words& items) {
  std::string list;
  for (const std::string& item : items) list += (list.empty() ? "" : ", ") + item;
  return list;
}
std::string array(const Words& items) { return '[' + joined(items) + ']'; }
std::string object(const Words& members) { return '{' + joined(members) + '}'; }
std::string tagged(const std::string& key, const std::string& value) {
  return object({member(key, value)});
}
std::string named(const std::string& name) { return tagged("name", in_quotes(name)); }

Words split(const std::string& line, char separator) {
  Words parts;
  std::istringstream stream(line);
  for (std::string part; std::getline(stream, part, separator);) {
    if (part.find_first_not_of(' ') != std::string::npos) parts.push_back(part);
  }
  return parts;
}

bool is_integer(const std::string& word) {
  return word.find_first_not_of("-0123456789") == std::string::npos;
}

std::string size_json(const std::string& size) {
  if (is_integer(size)) return tagged("as_int", size);
  const std::string formula = size.ends_with(')') ? size : "Symbol('" + size + "', integer=True)";
  return tagged("as_expr", object({member("expr_str", in_quotes(formula)),
                                   member("hint", tagged("as_int", "4"))}));
}

std::string sizes_json(Words sizes) {
  std::ranges::transform(sizes, sizes.begin(), size_json);
  return array(sizes);
}

std::string meta_json(DType dtype, const Words& sizes, const Words& strides, int64_t offset,
                      bool requires_grad) {
  const std::map<DType, int> codes{{kUInt8, 1},   {kInt32, 4},   {kInt64, 5}, {kFloat16, 6},
                                   {kFloat32, 7}, {kFloat64, 8}, {kBool, 12}, {kBFloat16, 13}};
  return object({member("dtype", std::to_string(codes.at(dtype))),
                 member("sizes", sizes_json(sizes)), member("strides", sizes_json(strides)),
                 member("storage_offset", size_json(std::to_string(offset))),
                 member("requires_grad", requires_grad ? "true" : "false"), member("layout", "7")});
}

Words words_of(const Dims& dims) {
  Words all;
  for (const int64_t each : dims) all.push_back(std::to_string(each));
  return all;
}

std::string meta_json(const Tensor& tensor, bool requires_grad) {
  return meta_json(tensor.dtype(), words_of(tensor.sizes()), words_of(tensor.strides()),
                   tensor.storage_offset(), requires_grad);
}

std::string list_json(const Words& words) {
  const bool has_tensors = words.empty() || std::isalpha(words[0][0]) != 0;
  const bool has_none = std::ranges::count(words, "None") > 0;
  const bool has_floats = !has_tensors && words[0].find('.') != std::string::npos;
  Words items;
  for (const std::string& word : words) {
    const std::string name = word.substr(word[0] == '#' ? 1 : 0);
    items.push_back(word == "None"   ? tagged("as_none", "true")
                    : has_none       ? tagged("as_tensor", named(name))
                    : has_tensors    ? named(name)
                    : has_floats     ? word
                    : word[0] == '#' ? tagged("as_name", in_quotes(name))
                                     : tagged("as_int", word));
  }
  return tagged(has_none      ? "as_optional_tensors"
                : has_tensors ? "as_tensors"
                : has_floats  ? "as_floats"
                              : "as_sym_ints",
                array(items));
}

// PyTorch leaves no overload unnamed, and only its own operators are under torch.ops.
std::string target_of(const std::string& word) {
  for (const char* module : {"_operator.", "builtins.", "math.", "torch."}) {
    if (word.starts_with(module)) return word;
  }
  const bool is_whole = std::ranges::count(word, '.') > 1 || word.starts_with("higher_order.");
  return "torch.ops." + word + (is_whole ? "" : ".default");
}

}  // namespace

std::string Pt2Writer::argument(const std::string& word) const {
  switch (word[0]) {
    case '{': return word;
    case '@': return subgraphs_.at(word.substr(1));
    case '#': return tagged("as_sym_int", tagged("as_name", in_quotes(word.substr(1))));
    case '\'': return tagged("as_string", in_quotes(word.substr(1, word.size() - 2)));
    case '[': return list_json(split(word.substr(1, word.size() - 2), ','));
    default: break;
  }
  if (word == "None") return tagged("as_none", "true");
  if (word == "True" || word == "False")
    return tagged("as_bool", word == "True" ? "true" : "false");
  if (std::isalpha(word[0]) != 0) return tagged("as_tensor", named(word));
  return tagged(is_integer(word) ? "as_int" : "as_float", word);
}

std::string Pt2Writer::graph_json(const Words& inputs, const std::string& lines,
                                  Words& output_specs) const {
  Words nodes, outputs;
  for (const std::string& line : split(lines, '\n')) {
    const Words words = split(line, ' ');
    if (words[0] == "return") {
      for (const std::string& word : std::span(words).subspan(1)) {
        const std::size_t arrow = word.find("<-");
        const bool writes = arrow != std::string::npos;
        const std::string target = word.substr(0, arrow), kind = writes ? kinds_.at(target) : "";
        outputs.push_back(argument(writes ? word.substr(arrow + 2) : word));
        output_specs.push_back(
            writes ? tagged(kind + "_mutation", tagged(kind + "_name", in_quotes(target)))
                   : tagged("user_output", tagged("arg", outputs.back())));
      }
      continue;
    }
    Words results, operands;
    auto word = words.begin();
    if (std::ranges::count(words, "=") > 0) {
      for (; *word != "="; ++word) results.push_back(argument(*word));
      ++word;
    }
    const std::string target = target_of(*word);
    while (++word != words.end()) {
      const std::size_t equals = word->find('=');
      const std::string name = equals == std::string::npos ? "" : word->substr(0, equals);
      operands.push_back(object(
          {member("name", in_quotes(name)), member("arg", argument(word->substr(equals + 1)))}));
    }
    nodes.push_back(object({member("target", in_quotes(target)), member("inputs", array(operands)),
                            member("outputs", array(results)),
                            member("metadata", tagged("stack_trace", in_quotes("model.py")))}));
  }
  return object({member("inputs", array(inputs)), member("nodes", array(nodes)),
                 member("outputs", array(outputs)), member("tensor_values", object(metas_)),
                 member("sym_int_values", object(symbols_))});
}

Pt2Writer& Pt2Writer::input(const std::string& name, const Words& sizes, DType dtype) {
  inputs_.push_back(argument(name));
  input_specs_.push_back(tagged("user_input", tagged("arg", inputs_.back())));
  Dims example;
  for (const std::string& size : sizes)
    example.push_back(std::isdigit(size[0]) != 0 ? std::stoll(size) : 4);
  metas_.push_back(
      member(name, meta_json(dtype, sizes, words_of(Spec(example, dtype).strides), 0, false)));
  kinds_[name] = "user_input";
  return *this;
}

Pt2Writer& Pt2Writer::integer_input(const std::string& name, const std::string& symbol) {
  inputs_.push_back(argument('#' + name));
  input_specs_.push_back(tagged("user_input", tagged("arg", inputs_.back())));
  symbols_.push_back(member(name, size_json(symbol)));
  return *this;
}

Pt2Writer& Pt2Writer::fixed_input(const std::string& name, const std::string& word) {
  inputs_.push_back(argument(word));
  input_specs_.push_back(tagged("constant_input", object({member("name", in_quotes(name)),
                                                          member("value", inputs_.back())})));
  return *this;
}

Pt2Writer& Pt2Writer::add_state(const std::string& kind, const std::string& name,
                                const Tensor& value) {
  state_.push_back(value);
  const auto first =
      std::ranges::find_if(state_, [&](const Tensor& other) { return other.is_alias_of(value); });
  const std::string payload = "tensor_" + std::to_string(first - state_.begin());
  const bool is_constant = kind == "tensor_constant";
  const detail::Storage& storage = value.impl()->storage();
  payloads_[(is_constant ? "data/constants/" : "data/weights/") + payload].assign(
      reinterpret_cast<const char*>(storage.data()), storage.size());
  (is_constant ? constants_ : weights_)
      .push_back(member(
          name, object({member("path_name", in_quotes(payload)), member("use_pickle", "false"),
                        member("tensor_meta", meta_json(value, kind == "parameter"))})));
  inputs_.push_back(argument(name));
  input_specs_.push_back(
      tagged(kind, object({member("arg", named(name)), member(kind + "_name", in_quotes(name))})));
  kinds_[name] = kind;
  return *this;
}

Pt2Writer& Pt2Writer::parameter(const std::string& name, const Tensor& value) {
  return add_state("parameter", name, value);
}
Pt2Writer& Pt2Writer::buffer(const std::string& name, const Tensor& value) {
  return add_state("buffer", name, value);
}
Pt2Writer& Pt2Writer::constant(const std::string& name, const Tensor& value) {
  return add_state("tensor_constant", name, value);
}

Pt2Writer& Pt2Writer::was(const std::string& name, const Tensor& like) {
  metas_.push_back(member(name, meta_json(like, false)));
  return *this;
}

Pt2Writer& Pt2Writer::subgraph(const std::string& name, const Words& inputs,
                               const std::string& lines) {
  Words arguments, unused;
  for (const std::string& word : inputs) arguments.push_back(argument(word));
  subgraphs_[name] = tagged("as_graph", tagged("graph", graph_json(arguments, lines, unused)));
  return *this;
}

Pt2Writer& Pt2Writer::graph(const std::string& lines) {
  graph_ = graph_json(inputs_, lines, output_specs_);
  return *this;
}

Pt2Writer& Pt2Writer::range(const std::string& symbol, int64_t min, int64_t max) {
  ranges_.push_back(member(symbol, object({member("min_val", std::to_string(min)),
                                           member("max_val", std::to_string(max))})));
  return *this;
}

Pt2Writer& Pt2Writer::guard(const std::string& python) {
  guards_.push_back(in_quotes(python));
  return *this;
}

Pt2Writer::Entries Pt2Writer::entries() const {
  const std::string signature = object(
      {member("input_specs", array(input_specs_)), member("output_specs", array(output_specs_))});
  Entries all = payloads_;
  all["archive_format"] = "pt2";
  all["archive_version"] = "0";
  all["byteorder"] = "little";
  all["data/weights/model_weights_config.json"] = tagged("config", object(weights_));
  all["data/constants/model_constants_config.json"] = tagged("config", object(constants_));
  all["models/model.json"] = object(
      {member("graph_module", object({member("graph", graph_), member("signature", signature)})),
       member("range_constraints", object(ranges_)), member("guards_code", array(guards_)),
       member("schema_version", object({member("major", "8"), member("minor", "20")}))});
  return all;
}

void Pt2Writer::save(const std::filesystem::path& path, const Entries& entries, bool compress) {
  std::vector<detail::ZipEntry> all;
  for (const auto& [name, bytes] : entries)
    all.push_back({"a model/" + name, {as_bytes(std::span(bytes))}});
  detail::write_zip(path, all, compress);
}

}  // namespace limpid::test
