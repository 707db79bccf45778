#include "interop/io/json_walk.h"

#include "interop/io/file_errors.h"

#include <nlohmann/json.hpp>

#include <vector>

namespace limpid::detail {
namespace {

// The events of nlohmann's SAX interface.
struct Walker {
  using Json = nlohmann::json;

  bool null() { return meet(JsonValue::Null); }
  bool boolean(bool value) { return meet(JsonValue::Other, {}, value); }
  bool number_integer(int64_t negative) { return meet(JsonValue::Other, {}, negative); }
  bool number_unsigned(std::uint64_t number) {
    return number > INT64_MAX ? meet(JsonValue::Other, {}, static_cast<double>(number))
                              : meet(JsonValue::Count, {}, number);
  }
  bool number_float(double number, const std::string& /*text*/) {
    return meet(JsonValue::Other, {}, number);
  }
  bool string(const std::string& text) { return meet(JsonValue::String, text); }
  bool binary(const Json::binary_t& /*bytes*/) { return meet(JsonValue::Other); }
  bool start_object(std::size_t /*size*/) { return enter(JsonValue::Object); }
  bool start_array(std::size_t /*size*/) { return enter(JsonValue::Array); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }
  bool key(const std::string& name) {
    path.back() = name;
    return true;
  }
  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.NAME] cause"
    fail("expected JSON: {}", excerpt(message.substr(message.find(' ') + 1)));
  }

  bool meet(JsonValue::Kind kind, std::string_view text = {}, const Scalar& number = 0) const {
    visit({path, kind, text, kind == JsonValue::Count ? number.to<int64_t>() : 0, number});
    return true;
  }
  bool enter(JsonValue::Kind kind) {
    require(path.size() < kMaxJsonDepth, "expected JSON nested at most {} deep", kMaxJsonDepth);
    meet(kind);
    path.emplace_back();
    return true;
  }
  bool leave() {
    path.pop_back();
    return true;
  }

  FunctionRef<void(const JsonValue&)> visit;
  std::vector<std::string> path;
};

}  // namespace

void walk_json(std::string_view json, FunctionRef<void(const JsonValue&)> visit) {
  Walker walker{visit, {}};
  nlohmann::json::sax_parse(json.begin(), json.end(), &walker);
}

}  // namespace limpid::detail
