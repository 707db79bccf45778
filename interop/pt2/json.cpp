#include "interop/pt2/json.h"

#include "interop/io/file_errors.h"
#include "interop/io/json_walk.h"

namespace limpid::pt2 {

using detail::excerpt, detail::JsonValue;

Json Json::read(detail::ByteReader& text) {
  require(text.left() <= kMaxJsonBytes, "expected at most {} bytes of JSON, got {}", kMaxJsonBytes,
          text.left());
  Json root;
  std::vector<std::vector<Json>*> open;  // The containers on the way to the value.
  std::size_t count = 0;
  detail::walk_json(text.read_text(text.left(), "JSON"), [&](const JsonValue& value) {
    const std::size_t depth = value.path.size();
    if (depth > open.size()) return;  // Within what is left out.
    open.resize(depth);
    if (depth >= 3 && value.path.back() == "metadata" && value.path[depth - 3] == "nodes") return;
    require(++count <= kMaxJsonValues, "expected at most {} values in the JSON", kMaxJsonValues);
    Json& json = depth == 0 ? root : open.back()->emplace_back();
    if (depth > 0) json.key_ = value.path.back();
    if (value.kind == JsonValue::Object || value.kind == JsonValue::Array) {
      open.push_back(&json.value_.emplace<std::vector<Json>>());
    } else if (value.kind == JsonValue::String) {
      json.value_.emplace<std::string>(value.text);
    } else if (value.kind != JsonValue::Null) {
      json.value_ = value.number;
    }
  });
  return root;
}

template <class T>
const T& Json::held(const char* expected) const {
  const T* value = std::get_if<T>(&value_);
  if (value == nullptr) fail("the file is damaged: expected {} at \"{}\"", expected, excerpt(key_));
  return *value;
}

const Scalar& Json::number() const { return held<Scalar>("a number"); }
const std::string& Json::string() const { return held<std::string>("a string"); }
const std::vector<Json>& Json::items() const {
  return held<std::vector<Json>>("an array or an object");
}

int64_t Json::integer() const {
  require(!number().is_floating(), "the file is damaged: expected an integer, got {}", number());
  return number().to<int64_t>();
}

const Json* Json::find(std::string_view key) const {
  for (const Json& member : items()) {
    if (member.key_ == key) return member.is_null() ? nullptr : &member;
  }
  return nullptr;
}

const Json& Json::operator[](std::string_view key) const {
  const Json* member = find(key);
  if (member == nullptr) fail("the file is damaged: expected \"{}\" in its JSON", key);
  return *member;
}

const Json& Json::only() const {
  if (items().size() != 1)
    fail("the file is damaged: expected one member in \"{}\"", excerpt(key_));
  return items()[0];
}

std::map<std::string_view, const Json*> Json::index_of(std::string_view key) const {
  std::map<std::string_view, const Json*> index;
  if (const Json* object = find(key)) {
    for (const Json& member : object->items()) index.emplace(member.key_, &member);
  }
  return index;
}

DType read_dtype(const Json& code) {
  switch (code.integer()) {
    case 1: return kUInt8;
    case 2: return kInt8;
    case 3: return kInt16;
    case 4: return kInt32;
    case 5: return kInt64;
    case 6: return kFloat16;
    case 7: return kFloat32;
    case 8: return kFloat64;
    case 9:
    case 10:
    case 11: fail("limpid has no complex dtypes; export the model with real tensors");
    case 12: return kBool;
    case 13: return kBFloat16;
    default:
      fail(
          "limpid lacks the dtype that the file numbers {}, such as a float8 or an unsigned one; "
          "convert the tensor before the export",
          code.integer());
  }
}

void require_strided(const Json& code) {
  constexpr int64_t kStrided = 7;
  require(code.integer() == kStrided,
          "limpid has no sparse tensors; call to_dense before the export");
}

std::optional<int64_t> example_of(const Json& size) {
  const Json* known = size.only().key() == "as_expr" ? size.only().find("hint") : &size;
  return known != nullptr ? std::optional(known->only().integer()) : std::nullopt;
}

}  // namespace limpid::pt2
