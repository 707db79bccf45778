#include "interop/pt2/read_graph.h"

#include "core/comma_list.h"
#include "core/dimension_order.h"
#include "interop/io/file_errors.h"
#include "interop/pt2/binding.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace limpid::pt2 {
namespace {

using detail::excerpt;

constexpr std::size_t kMaxOperands = 4096;

// "torch.ops.aten.add.Tensor" gives "add.Tensor", and "torch.ops.mine.f.default" gives "mine::f".
std::string operator_name(std::string_view target) {
  constexpr std::string_view kOps = "torch.ops.", kAten = "aten.", kDefault = ".default";
  if (!target.starts_with(kOps)) return excerpt(target);
  target.remove_prefix(kOps.size());
  if (target.ends_with(kDefault)) target.remove_suffix(kDefault.size());
  if (target.starts_with(kAten)) return excerpt(target.substr(kAten.size()));
  const std::size_t dot = target.find('.');
  return dot == std::string_view::npos
             ? excerpt(target)
             : excerpt(text("{}::{}", target.substr(0, dot), target.substr(dot + 1)));
}

double read_float(const Json& json) {
  if (!json.is_string()) return json.number().toDouble();
  if (json.string() == "NaN") return NAN;
  require(json.string() == "Infinity" || json.string() == "-Infinity",
          "the file is damaged: expected a number, got \"{}\"", excerpt(json.string()));
  return json.string() == "Infinity" ? INFINITY : -INFINITY;
}

std::string_view read_memory_format(const Json& code) {
  constexpr std::string_view kNames[]{"contiguous_format", "channels_last", "channels_last_3d",
                                      "preserve_format"};
  require(code.integer() >= 1 && code.integer() <= std::ssize(kNames),
          "the file is damaged: there is no memory format {}", code.integer());
  return kNames[code.integer() - 1];
}

std::optional<Argument> read_literal(std::string_view kind, const Json& json) {
  if (kind == "as_int") return json.integer();
  if (kind == "as_bool") return json.boolean();
  if (kind == "as_float") return read_float(json);
  if (kind == "as_string") return json.string();
  if (kind == "as_operator") return operator_name(json.string());
  if (kind == "as_scalar_type") return read_dtype(json);
  if (kind == "as_memory_format") return read_memory_format(json);
  if (kind == "as_layout") require_strided(json);
  if (kind == "as_layout" || kind == "as_device" || kind == "as_none") return Argument();
  return std::nullopt;
}

// The dimensions from the outermost in, if the tensor is dense.
Dims order_of(const Json& meta) {
  const std::vector<Json>&sizes = meta["sizes"].items(), &strides = meta["strides"].items();
  if (sizes.size() != strides.size() || std::ssize(sizes) > kMaxRank) return {};
  Dims steps;
  for (const Json& stride : strides) steps.push_back(example_of(stride).value_or(-1));
  Dims order = outermost_first(steps);
  int64_t expected = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    const int64_t size = example_of(sizes[order[i]]).value_or(0);
    if (size <= 0 || (size > 1 && steps[order[i]] != expected)) return {};
    expected = checked_product(expected, size);
  }
  return order;
}

class GraphReader {
 public:
  GraphReader(const Json& graph, bool autocasts, std::set<std::string>& missing)
      : graph_(graph),
        metas_(graph.index_of("tensor_values")),
        autocasts_(autocasts),
        missing_(missing) {}

  Body read() {
    for (const Json& input : graph_["inputs"].items())
      body_.inputs.push_back(define(input.only().key(), input.only()));
    for (const Json& node : graph_["nodes"].items()) read_node(node);
    for (const Json& output : graph_["outputs"].items())
      body_.outputs.push_back(read_operand(output, autocasts_));
    body_.plan();
    return std::move(body_);
  }

 private:
  /// Null for a literal.
  static const Json* name_in(std::string_view kind, const Json& json) {
    if (kind == "as_tensor") return &json["name"];
    return kind.starts_with("as_sym_") ? json.find("as_name") : nullptr;
  }

  Slot add_value(Body::Value value) {
    body_.values.push_back(std::move(value));
    return body_.values.size() - 1;
  }

  Slot define(std::string_view kind, const Json& json) {
    const Json* name = name_in(kind, json);
    if (name == nullptr) return add_value({"_"});
    const auto meta = metas_.find(name->string());
    const Slot slot = add_value({.name = excerpt(name->string()),
                                 .is_number = kind != "as_tensor",
                                 .order = meta != metas_.end() ? order_of(*meta->second) : Dims()});
    // Each is read once, so that no file makes the reader go over one again and again.
    if (meta != metas_.end()) {
      if (autocasts_) dtypes_[slot] = read_dtype((*meta->second)["dtype"]);
      metas_.erase(meta);
    }
    slots_[name->string()] = slot;
    return slot;
  }

  /// One tensor or number.
  Operand read_item(std::string_view kind, const Json& json) const {
    if (const Json* name = name_in(kind, json)) {
      const auto found = slots_.find(name->string());
      if (found == slots_.end())
        fail("the file is damaged: `{}` is used before it is made", excerpt(name->string()));
      return {.kind = Operand::Value,
              .slot = found->second,
              .is_number = body_.values[found->second].is_number};
    }
    if (kind.starts_with("as_sym_") || kind == "as_optional_tensor")
      return read_item(json.only().key(), json.only());
    const std::optional<Argument> literal = read_literal(kind, json);
    if (!literal) throw Unsupported{text("an argument of the kind {}", excerpt(kind))};
    return {.constant = *literal};
  }

  Operand read_operand(const Json& argument, bool autocasts) const {
    const Json& json = argument.only();
    const std::string_view kind = json.key();
    if (kind == "as_graph") {
      return {
          .kind = Operand::Graph,
          .body = std::make_shared<Body>(GraphReader(json["graph"], autocasts, missing_).read())};
    }
    if (!kind.ends_with('s')) return read_item(kind, json);
    Operand list{kind.ends_with("tensors")  ? Operand::Tensors
                 : kind.ends_with("floats") ? Operand::Floats
                                            : Operand::Integers};
    for (const Json& item : json.items())
      list.items.push_back(read_item(kind.substr(0, kind.size() - 1), item));
    return list;
  }

  void read_node(const Json& json) {
    Node node{operator_name(json["target"].string())};
    const std::vector<Json>& inputs = json["inputs"].items();
    require(inputs.size() <= kMaxOperands, "expected at most {} arguments of a node, got {}",
            kMaxOperands, inputs.size());
    const bool sets_autocast = node.name == "higher_order::wrap_with_autocast" && inputs.size() > 2;
    const bool autocasts = sets_autocast ? inputs[2]["arg"].only().boolean() : autocasts_;
    std::optional<std::string> lack;
    try {
      for (const Json& input : inputs) {
        node.operands.push_back(read_operand(input["arg"], autocasts));
        node.operands.back().name = excerpt(input["name"].string());
      }
    } catch (const Unsupported& unsupported) {
      lack = text("{} with {}", node.name, unsupported.what);
    }
    const std::vector<Json>& outputs = json["outputs"].items();
    for (const Json& output : outputs) {
      const Json& result = output.only();
      if (result.key() == "as_tensors") {
        for (const Json& item : result.items()) node.results.push_back(define("as_tensor", item));
      } else if (result.key() != "as_none" || outputs.size() > 1) {
        node.results.push_back(define(result.key(), result));
      }
    }
    if (lack) {
      missing_.insert(*lack);
    } else if (node.name == "higher_order::auto_functionalized_v2") {
      add_writes_to_copies(node);
    } else if (node.name == "higher_order::with_effects") {
      add(without_token(std::move(node)));
    } else {
      add(std::move(node));
    }
  }

  void add(Node node) {
    try {
      if (!bind_primitive(node) && !bind_higher_order(node) && !bind_operator(node))
        throw Unsupported{node.name};
    } catch (const Unsupported& unsupported) {
      missing_.insert(unsupported.what);
      return;
    }
    if (const std::optional<DType> dtype = dtype_under_autocast(node)) autocast(node, *dtype);
    body_.nodes.push_back(std::move(node));
  }

  /// That of all its floating results. If they differ, as `broadcast_tensors`' may, it cast
  /// nothing.
  std::optional<DType> dtype_under_autocast(const Node& node) const {
    std::set<DType> floats;
    for (const Slot result : node.results) {
      const auto found = dtypes_.find(result);
      if (found != dtypes_.end() && is_floating(found->second)) floats.insert(found->second);
    }
    return floats.size() == 1 ? std::optional(*floats.begin()) : std::nullopt;
  }

  // A decomposed program orders its side effects by passing a token from one to the next. Here the
  // nodes run in order anyway.
  static Node without_token(Node node) {
    require(node.operands.size() >= 2 && !node.results.empty(),
            "the file is damaged: expected a token and an operator for {}", node.name);
    node.name = excerpt(node.operands[1].constant.to<std::string>());
    node.operands.erase(node.operands.begin(), node.operands.begin() + 2);
    node.results.erase(node.results.begin());
    return node;
  }

  /// Adds a node that takes `self` and the rest, and gives its result.
  Operand add_call(const char* name, Operand self, std::vector<Operand> rest, Slot result) {
    self.name = "self";
    rest.push_back(std::move(self));
    add({.name = name, .operands = std::move(rest), .results = {result}});
    return {.kind = Operand::Value, .slot = result};
  }

  // A decomposed program calls a custom operator that writes `x` as a function from bases to new
  // bases, which come last among its results. `_x_base_index` and the like say what view `x` is.
  void add_writes_to_copies(const Node& wrapper) {
    std::map<std::string, const Operand*> given;
    for (const Operand& operand : wrapper.operands) given.emplace(operand.name, &operand);
    const auto bases = given.find("_all_bases");
    require(bases != given.end() && bases->second->items.size() <= wrapper.results.size(),
            "the file is damaged: expected the bases of {}", wrapper.name);
    const auto first_base = wrapper.results.end() - std::ssize(bases->second->items);
    std::vector<Operand> copies;
    for (const Operand& base : bases->second->items)
      copies.push_back(add_call("clone", base, {}, first_base[std::ssize(copies)]));
    const auto written = [&](const std::string& prefix) {
      const auto part = [&](const char* key, const char* name) {
        const auto found = given.extract(prefix + key);
        require(!found.empty(), "the file is damaged: expected `{}{}`", prefix, key);
        Operand operand = *found.mapped();
        operand.name = name;
        return operand;
      };
      const Argument index = part("_base_index", "").constant;
      if (index.is_none()) return Operand();
      require(index.to<int64_t>() >= 0 && index.to<int64_t>() < std::ssize(copies),
              "the file is damaged: there is no base {}", index.str());
      const Operand& base = copies[index.to<int64_t>()];
      if (given.contains(prefix + "_size")) {
        return add_call("as_strided", base,
                        {part("_size", "size"), part("_stride", "stride"),
                         part("_storage_offset", "storage_offset")},
                        add_value({prefix}));
      }
      if (!given.contains(prefix + "_slice_dim")) return base;
      return add_call(
          "slice.Tensor", base,
          {part("_slice_dim", "dim"), part("_slice_start", "start"), part("_slice_end", "end")},
          add_value({prefix}));
    };
    Node call{.name = wrapper.operands[0].constant.to<std::string>(),
              .results = {wrapper.results.begin(), first_base}};
    if (call.results.size() == 1 && body_.values[call.results[0]].name == "_") call.results.clear();
    for (const Operand& operand : wrapper.operands) {
      if (!operand.name.empty() && !operand.name.starts_with('_') &&
          &operand != wrapper.operands.data())
        call.operands.push_back(operand);
      for (const std::string_view suffix : {"_length", "_base_index"}) {
        if (!operand.name.starts_with('_') || !operand.name.ends_with(suffix) ||
            operand.name == suffix || !given.contains(operand.name))
          continue;
        const std::string prefix = operand.name.substr(0, operand.name.size() - suffix.size());
        Operand argument =
            suffix == "_base_index"
                ? written(prefix)
                : Operand{operand.constant.is_none() ? Operand::Constant : Operand::Tensors};
        for (int64_t i = 0;
             suffix == "_length" && i < operand.constant.to<std::optional<int64_t>>().value_or(0);
             ++i) {
          argument.items.push_back(written(text("{}_{}", prefix, i)));
        }
        argument.name = prefix.substr(1);
        call.operands.push_back(std::move(argument));
      }
    }
    add(std::move(call));
  }

  const Json& graph_;
  std::map<std::string_view, const Json*> metas_;
  bool autocasts_;
  std::set<std::string>& missing_;
  std::map<std::string_view, Slot> slots_;
  /// Under autocast, those of the values in PyTorch.
  std::map<Slot, DType> dtypes_;
  Body body_;
};

}  // namespace

Body read_graph(const Json& graph) try {
  std::set<std::string> missing;
  Body body = GraphReader(graph, false, missing).read();
  if (missing.empty()) return body;

  fail(
      "limpid lacks {} of the program's operators: {}; add a custom one with register_operator, or "
      "export after run_decompositions()",
      missing.size(), comma_list(missing));
} catch (const Unsupported& unsupported) {
  fail("limpid cannot return {}; return tensors and numbers", unsupported.what);
}

Argument read_constant(const Json& argument) {
  const std::optional<Argument> literal = read_literal(argument.only().key(), argument.only());
  if (!literal) fail("limpid cannot take an input of the kind {}", excerpt(argument.only().key()));
  return *literal;
}

}  // namespace limpid::pt2
