// Records to JSON and back. Reading converts nothing: each value must be of its field's own type.
#include "interop/io/file_errors.h"
#include "interop/io/json_walk.h"
#include "interop/program/fields.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

namespace limpid::detail::record {
namespace {

using Json = nlohmann::json;

template <class T>
concept List = std::is_same_v<T, Dims> || std::is_same_v<T, std::vector<typename T::value_type>>;

/// JSON has no numbers for these.
constexpr std::pair<const char*, double> kSpecialFloats[]{
    {"inf", INFINITY}, {"-inf", -INFINITY}, {"nan", NAN}, {"-nan", -NAN}};

Json write(const Attribute& attribute);

template <class T>
Json write(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (std::is_same_v<T, DType>) {
    return name(value);
  } else if constexpr (std::is_enum_v<T>) {
    return kFormat<T>.at(static_cast<std::size_t>(value));
  } else if constexpr (is_optional<T>) {
    return value ? write(*value) : Json();
  } else if constexpr (List<T>) {
    Json items = Json::array();
    for (const auto& item : value) items.push_back(write(item));
    return items;
  } else {
    Json object;
    std::apply([&](auto... field) { ((object[field.name] = write(value.*field.member)), ...); },
               kFormat<T>);
    return object;
  }
}

Json write_scalar(const Scalar& number) {
  if (number.dtype() == kBool) return number.toBool();
  if (!number.is_floating()) return number.toLong();
  const double real = number.toDouble();
  if (std::isfinite(real)) return real;
  return {{"float", kSpecialFloats[2 * std::isnan(real) + std::signbit(real)].first}};
}

Json write(const Attribute& attribute) {
  const Argument::Value& value = attribute.value.value();
  if (attribute.graph != kNone) return {{"graph", attribute.graph}};
  if (const auto* number = std::get_if<Scalar>(&value)) return write_scalar(*number);
  if (const auto* dims = std::get_if<Dims>(&value)) return write(*dims);
  if (const auto* dtype = std::get_if<DType>(&value)) return {{"dtype", write(*dtype)}};
  if (const auto* word = std::get_if<std::string>(&value)) return *word;
  require(attribute.value.is_none(), "expected an operator's tensors to be among its operands");
  return nullptr;
}

/// A value, and the way to it from the root.
struct Place {
  const Json& json;
  const Place* parent = nullptr;
  const char* key = nullptr;
  std::size_t position = 0;

  std::string str() const {
    if (parent == nullptr) return "program";
    return parent->str() + (key != nullptr ? text(".{}", key) : text("[{}]", position));
  }
  void expect(bool holds, std::string_view expected) const {
    if (!holds) fail("expected {} to {}", str(), expected);
  }
  Place field(const char* name) const {
    const auto found = json.find(name);
    if (found == json.end()) expect(false, text("have a field \"{}\"", name));
    return {*found, this, name};
  }
};

// Offsets get added to those of a call's tensors, so they leave room for that.
void require_possible(const Place& place, const Spec& spec) {
  constexpr int64_t kGreatestOffset = int64_t{1} << 56;
  const auto is_negative = [](int64_t number) { return number < 0; };
  if (spec.rank() > kMaxRank) place.expect(false, text("have at most {} dimensions", kMaxRank));
  place.expect(spec.strides.size() == spec.sizes.size(), "have a stride for each size");
  place.expect(std::ranges::none_of(spec.strides, is_negative), "have no negative stride");
  place.expect(spec.offset >= 0 && spec.offset <= kGreatestOffset, "have an offset from 0 to 2^56");
  with_op_name(place.str(), [&] { return spec.numel(), spec.storage_bytes(); });
}

void read(const Place& place, Attribute& attribute);

template <class T>
void read(const Place& place, T& value) {
  const Json& json = place.json;
  if constexpr (std::is_same_v<T, bool>) {
    place.expect(json.is_boolean(), "be true or false");
    value = json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    place.expect(json.is_number_unsigned()
                     ? std::in_range<T>(json.get<std::uint64_t>())
                     : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()),
                 "be an integer within its range");
    value = json.get<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    place.expect(json.is_string(), "be a string");
    value = json.get<std::string>();
  } else if constexpr (std::is_same_v<T, DType>) {
    std::string word;
    read(place, word);
    const std::optional<DType> dtype = dtype_named(word);
    if (!dtype) place.expect(false, text("be other than \"{}\"", excerpt(word)));
    value = dtype.value_or(value);
  } else if constexpr (std::is_enum_v<T>) {
    std::string word;
    read(place, word);
    const auto* found = std::find(kFormat<T>.begin(), kFormat<T>.end(), word);
    if (found == kFormat<T>.end()) place.expect(false, text("be other than \"{}\"", excerpt(word)));
    value = static_cast<T>(found - kFormat<T>.begin());
  } else if constexpr (is_optional<T>) {
    if (!json.is_null()) read(place, value.emplace());
  } else if constexpr (List<T>) {
    place.expect(json.is_array(), "be a list");
    // It grows as items prove good, since a bad one may take far fewer bytes than its record.
    for (const Json& item : json) {
      typename T::value_type next{};
      read({item, &place, nullptr, value.size()}, next);
      value.push_back(std::move(next));
    }
  } else {
    const auto read_field = [&](const auto& field) {
      if (field.presence == Presence::Optional && !json.contains(field.name)) return;
      read(place.field(field.name), value.*field.member);
    };
    std::apply([&](auto... field) { (read_field(field), ...); }, kFormat<T>);
    if constexpr (std::is_same_v<T, Spec>) require_possible(place, value);
  }
}

template <class T>
T read_as(const Place& place) {
  T value{};
  read(place, value);
  return value;
}

Argument read_argument(const Place& place) {
  const Json& json = place.json;
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number()) return read_as<int64_t>(place);
  if (json.is_string()) return read_as<std::string>(place);
  if (json.is_array()) return read_as<Dims>(place);
  if (json.contains("dtype")) return read_as<DType>(place.field("dtype"));
  const auto word = read_as<std::string>(place.field("float"));
  const auto* found =
      std::ranges::find_if(kSpecialFloats, [&](auto& f) { return f.first == word; });
  place.expect(found != std::end(kSpecialFloats), "be an infinity or a NaN");
  return found->second;
}

void read(const Place& place, Attribute& attribute) {
  if (place.json.contains("graph")) {
    read(place.field("graph"), attribute.graph);
  } else {
    attribute.value = read_argument(place);
  }
}

}  // namespace

std::string to_json(const Program& program) {
  try {
    return write(program).dump();
  } catch (const Json::type_error&) {
    fail("expected names, labels and string arguments in UTF-8, got other bytes");
  }
}

Program from_json(std::string_view json) {
  walk_json(json, [](const JsonValue&) {});  // Refuses what is not JSON, or nests too deep.
  const Json root = Json::parse(json);
  return read_as<Program>({root});
}

}  // namespace limpid::detail::record
