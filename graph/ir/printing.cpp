// A graph as text, and for Graphviz.
#include "graph/ir/printing.h"

#include "core/check.h"
#include "core/comma_list.h"

#include <algorithm>
#include <ostream>
#include <unordered_set>

namespace limpid {
namespace {

using ir::Node;
using ir::Value;
using ir::Values;

// Escapes user text to fit on one line. Inside Graphviz's quotes, only ampersands need more.
std::string escaped(std::string_view raw) {
  std::string line;
  for (const char c : raw) {
    if (c == '"' || c == '\\') line += '\\';
    line += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return line;
}

std::string for_graphviz(std::string_view raw) {
  std::string quoted;
  for (const char c : escaped(raw)) quoted += c == '&' ? std::string("&amp;") : std::string(1, c);
  return quoted;
}

// Null unless the table has a list that varies.
template <class Table>
const std::string* spelt(const Table& table, const typename Table::key_type& key) {
  const auto found = table.find(key);
  return found != table.end() && found->second.varies ? &found->second.words : nullptr;
}

// Names a graph's values: inputs by their own names, and the rest by numbers in order.
class Names {
 public:
  Names(const Graph& graph, const ir::Spellings& spellings)
      : spellings_(spellings), names_(graph.id_limit()) {
    std::unordered_set<std::string> taken;
    int next = 0;
    const auto number = [&](const Value* value) { names_[value->id()] = text("%{}", next++); };
    for (const Value* input : graph.inputs()) {
      const std::string& name = graph.input_name(input->index());
      const auto is_plain = [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '_' || c == '.';
      };
      if (name.empty() || !taken.insert(name).second) {
        number(input);
      } else {
        const bool plain = std::ranges::all_of(name, is_plain) && std::isdigit(name[0]) == 0;
        names_[input->id()] = plain ? "%" + name : "%\"" + escaped(name) + "\"";
      }
    }
    for (const Value* constant : graph.constants()) number(constant);
    for (const Node* node : graph.nodes()) std::ranges::for_each(node->results(), number);
  }

  std::string of(const Value* value) const {
    return value != nullptr ? names_[value->id()] : "None";
  }

  std::string list(Values values, bool typed = false) const {
    return comma_list(
        values, [&](const Value* value) { return of(value) + (typed ? ": " + type(*value) : ""); });
  }

  /// "select.int(%x, 0, 1)". A subgraph stands as its parameter's name.
  std::string call(const Node& node) const {
    const auto& parameters = node.op().schema.parameters;
    const Arguments attributes = node.op().encode(node.bound().attributes());
    auto attribute = attributes.begin();
    Values rest = node.operands();
    const std::size_t listed = rest.size() + 1 + attributes.size() - parameters.size();
    std::string all;
    for (const Schema::Parameter& parameter : parameters) {
      if (!all.empty()) all += ", ";
      if (parameter.is_tensor) {
        const std::size_t count = parameter.is_list ? listed : 1;
        all += parameter.is_list ? "[" + list(rest.first(count)) + "]" : of(rest[0]);
        rest = rest.subspan(count);
      } else {
        const std::string* words =
            spelt(spellings_.attributes, {&node, attribute - attributes.begin()});
        if (words != nullptr) {
          all += std::holds_alternative<Scalar>(attribute->value()) ? *words : "[" + *words + "]";
        } else {
          all += std::holds_alternative<Subgraph>(attribute->value()) ? parameter.name
                                                                      : attribute->str();
        }
        ++attribute;
      }
    }
    return node.name() + "(" + all + ")";
  }

 private:
  std::string type(const Value& value) const {
    const std::string* words = spelt(spellings_.sizes, &value);
    return words != nullptr ? text("{}[{}]", value.spec().dtype, *words) : to_string(value.spec());
  }

  const ir::Spellings& spellings_;
  std::vector<std::string> names_;
};

std::vector<std::pair<std::string, Subgraph>> named_subgraphs(const Node& node) {
  std::vector<std::pair<std::string, Subgraph>> named;
  if (!node.op().has(kHigherOrder)) return named;
  const Arguments attributes = node.op().encode(node.bound().attributes());
  auto attribute = attributes.begin();
  for (const Schema::Parameter& parameter : node.op().schema.parameters) {
    if (parameter.is_tensor) continue;
    if (const auto* graph = std::get_if<Subgraph>(&attribute++->value()))
      named.emplace_back(parameter.name, *graph);
  }
  return named;
}

void write_text(const Graph& graph, const ir::Spellings& spellings, const std::string& title,
                const std::string& indent, std::string& out) {
  const Names names(graph, spellings);
  out += text("{}{}({}) {{\n", indent, title, names.list(graph.inputs(), true));
  for (Value* const constant : graph.constants()) {
    const std::string* elements = spelt(spellings.elements, constant);
    out += text("{}  {} = constant{}\n", indent, names.list({&constant, 1}, true),
                elements != nullptr ? "(" + *elements + ")" : "");
  }
  for (const Node* node : graph.nodes()) {
    out += text("{}  {}{}{}{}\n", indent, names.list(node->results(), true),
                node->results().empty() ? "" : " = ", names.call(*node),
                node->label ? "  # " + escaped(*node->label) : "");
    for (const auto& [name, subgraph] : named_subgraphs(*node))
      write_text(*subgraph, spellings, name, indent + "    ", out);
  }
  out += text("{0}  return ({1})\n{0}}}\n", indent, names.list(graph.outputs()));
}

// Each box is named by `prefix` and an id, which sets a subgraph's apart from its parent's.
void write_dot(const Graph& graph, const std::string& prefix, std::string& out) {
  const ir::Spellings none;
  const Names names(graph, none);
  const auto box = [&](const Value* value) {
    return text("{}{}", prefix,
                value->producer() != nullptr ? value->producer()->id() : value->id());
  };
  const auto arrows = [&](Values values, const std::string& to) {
    for (const Value* value : values) {
      if (value != nullptr)
        out += text("  {} -> {} [label=\"{}\"];\n", box(value), to, value->spec());
    }
  };
  for (const Values sources : {graph.inputs(), graph.constants()}) {
    for (const Value* value : sources) {
      out += text("  {} [shape={}, label=\"{}\"];\n", box(value),
                  value->is_input() ? "ellipse" : "note", for_graphviz(names.of(value)));
    }
  }
  for (const Node* node : graph.nodes()) {
    const std::string id = text("{}{}", prefix, node->id());
    out += text("  {} [label=\"{}{}\"];\n", id,
                for_graphviz(names.list(node->results()) + " = " + names.call(*node)),
                node->label ? "\\n" + for_graphviz(*node->label) : "");
    arrows(node->operands(), id);
    int count = 0;
    for (const auto& [name, subgraph] : named_subgraphs(*node)) {
      const std::string inner = text("{}_{}_", id, count++);
      out += text("  subgraph cluster_{} {{\n  label=\"{}\";\n", inner, for_graphviz(name));
      write_dot(*subgraph, inner, out);
      out += text("  }}\n  {}return -> {} [style=dashed];\n", inner, id);
    }
  }
  out += text("  {}return [shape=ellipse, label=\"return ({})\"];\n", prefix,
              for_graphviz(names.list(graph.outputs())));
  arrows(graph.outputs(), prefix + "return");
}

}  // namespace

std::string ir::to_text(const Graph& graph, const Spellings& spellings) {
  std::string out;
  write_text(graph, spellings, "graph", "", out);
  return out;
}

std::string Graph::str() const { return ir::to_text(*this, {}); }

std::string Graph::dot() const {
  std::string out = "digraph limpid {\n  node [shape=box];\n";
  write_dot(*this, "n", out);
  return out + "}\n";
}

std::ostream& operator<<(std::ostream& stream, const Graph& graph) { return stream << graph.str(); }

}  // namespace limpid
