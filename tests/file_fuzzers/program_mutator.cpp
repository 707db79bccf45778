// Changes a saved program's description and leaves the file around it whole. A random byte would
// nearly always be refused as bad JSON, long before the checks that matter.
#include <nlohmann/json.hpp>

#include <cstring>
#include <random>

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

namespace {

// Not the library's own type, so that the linker does not swap in its instrumented code.
using Json = nlohmann::ordered_json;

constexpr std::int64_t kNumbers[]{
    -65,       -3,        -2,        -1,        0,         1,         2,         3,
    4,         7,         8,         64,        65,        255,       1000,      INT32_MAX,
    INT32_MIN, 1LL << 32, 1LL << 56, 1LL << 61, 1LL << 62, INT64_MAX, INT64_MIN, -INT64_MAX};
constexpr const char* kDTypes[]{"bool",  "uint8",   "int8",     "int16",   "int32",
                                "int64", "float16", "bfloat16", "float32", "float64"};

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(Json& program) {
    if (program.contains("family") && below(4) > 0) return change_within(program.at("family"));
    Json& graph = pick(program.at("graphs"));
    const std::size_t choice = below(8);
    if (choice < 4 && !graph.at("nodes").empty()) return repeat_node(graph);
    if (choice == 4) return change_everywhere(program);
    change_within(choice == 5 ? program : choice == 6 ? program.at("plan") : program.at("tensors"));
  }

 private:
  std::size_t below(std::size_t limit) { return limit > 0 ? random_() % limit : 0; }
  Json& pick(Json& list) { return list.at(below(list.size())); }
  template <class T, std::size_t N>
  T pick(const T (&list)[N]) {
    return list[below(N)];
  }

  static void collect(Json& value, std::vector<Json*>& values) {
    values.push_back(&value);
    if (!value.is_structured()) return;
    for (Json& part : value) collect(part, values);
  }

  void change_within(Json& root) {
    std::vector<Json*> values;
    collect(root, values);
    Json& value = *values[below(values.size())];
    std::erase_if(values, [&](const Json* other) { return other->type() != value.type(); });
    const Json other = *values[below(values.size())];
    if (value.is_object() && below(4) > 0 && !value.empty()) {
      change_within(*std::next(value.begin(), static_cast<int>(below(value.size()))));
    } else {
      change(value, other);
    }
  }

  void change(Json& value, const Json& other) {
    if (value.is_boolean()) {
      value = !value.get<bool>();
    } else if (value.is_number_integer() && below(2) == 0) {
      value = static_cast<std::int64_t>(value.get<std::uint64_t>() + below(5) - 2);
    } else if (value.is_number() || value.is_null()) {
      const Json odd[]{nullptr, 0.5, -1e300, {{"float", "nan"}}, {{"float", "inf"}}};
      value = below(6) > 0 ? Json(pick(kNumbers)) : pick(odd);
    } else if (value.is_array() && !value.empty() && below(4) > 0) {
      const auto place = value.begin() + static_cast<int>(below(value.size()));
      below(2) == 0 ? value.erase(place) : value.insert(place, Json(pick(value)));
    } else if (value.is_string() && std::count(kDTypes, std::end(kDTypes), value) > 0) {
      value = pick(kDTypes);
    } else {
      value = other;
    }
  }

  // A dtype, a size or a list of them is stated in many places, which have to agree.
  void change_everywhere(Json& program) {
    std::vector<Json*> values, fields;
    collect(program, values);
    const char* key = pick({"dtype", "sizes", "strides", "offset", "spec"});
    for (Json* value : values) {
      if (value->contains(key)) fields.push_back(&value->at(key));
    }
    if (fields.empty()) return;
    const Json old = *fields[below(fields.size())];
    Json changed = old;
    change_within(changed);
    std::erase_if(fields, [&](const Json* field) { return *field != old; });
    for (Json* field : fields) *field = changed;
  }

  // Nothing reads a last node, so any call that its shape rule takes reaches the kernel.
  void repeat_node(Json& graph) {
    Json& nodes = graph.at("nodes");
    std::size_t values = graph.at("inputs").size() + graph.at("constants").size();
    for (const Json& node : nodes) values += node.at("results").get<std::size_t>();
    Json node = pick(nodes);
    if (below(8) == 0) node["form"] = pick({"fresh", "view", "in_place"});
    for (std::size_t left = 1 + below(2); left > 0; --left) {
      if (node.at("operands").empty() || (!node.at("attributes").empty() && below(3) > 0)) {
        change_within(node.at("attributes"));
      } else if (below(2) == 0) {
        pick(node.at("operands")) = static_cast<int>(below(values + 1)) - 1;
      } else {
        nodes.push_back(new_operand());
        pick(node.at("operands")) = values++;
      }
    }
    nodes.push_back(node);
  }

  Json new_operand() {
    Json sizes = Json::array();
    for (std::size_t rank = below(5); rank > 0; --rank) sizes.push_back(below(5));
    return {{"op", "full"},
            {"form", "fresh"},
            {"attributes", {sizes, pick(kNumbers), {{"dtype", pick(kDTypes)}}}},
            {"operands", Json::array()},
            {"results", 1},
            {"label", nullptr},
            {"grad_enabled", true}};
  }

  std::mt19937_64 random_;
};

// The description is the first entry of the data. Throws if the file is not whole.
std::string mutated(std::string_view file, unsigned seed) {
  std::uint64_t length = 0;
  const std::string_view rest = file.substr(sizeof length);
  std::memcpy(&length, file.data(), sizeof length);
  Json header = Json::parse(rest.substr(0, length));
  const std::string_view data = rest.substr(length);
  const auto old_size = header.at("program.json").at("data_offsets").at(1).get<std::size_t>();
  Json program = Json::parse(data.substr(0, old_size));
  Mutator(seed).mutate(program);

  const std::string description = program.dump();
  for (Json& entry : header) {
    if (!entry.contains("data_offsets")) continue;
    for (Json& offset : entry["data_offsets"]) {
      if (offset != 0) offset = offset.get<std::size_t>() - old_size + description.size();
    }
  }
  header["program.json"]["shape"] = {description.size()};
  std::string result = header.dump();
  length = result.size();
  result.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  return result.append(description).append(data.substr(old_size));
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  try {
    const std::string file = seed % 16 > 0 ? mutated({data, size}, seed) : "";
    if (!file.empty() && file.size() <= most) return file.copy(data, most);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its bytes are changed instead.
  }
  return LLVMFuzzerMutate(data, size, most);
}
