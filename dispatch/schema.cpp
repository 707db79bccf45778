#include <limpid/dispatch/schema.h>

#include "core/check.h"

#include <algorithm>
#include <charconv>

namespace limpid {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

std::string_view trimmed(std::string_view word) {
  while (word.starts_with(' ')) word.remove_prefix(1);
  while (word.ends_with(' ')) word.remove_suffix(1);
  return word;
}

// Commas inside brackets do not separate.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  int depth = 0;
  for (std::size_t start = 0, i = 0; i <= list.size() && !trimmed(list).empty(); ++i) {
    if (i < list.size()) depth += (list[i] == '[') - (list[i] == ']');
    if (i < list.size() && (list[i] != ',' || depth > 0)) continue;
    items.push_back(trimmed(list.substr(start, i - start)));
    start = i + 1;
  }
  return items;
}

template <class T>
T number(std::string_view word) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  require(error == std::errc() && end == word.data() + word.size(),
          "cannot read the default value \"{}\"", word);
  return value;
}

Argument literal(std::string_view word) {
  if (word == "None") return {};
  if (word == "True" || word == "False") return word == "True";
  if (const auto dtype = dtype_named(word)) return *dtype;
  if (word.starts_with('\'')) return word.substr(1, word.size() - 2);
  if (word.starts_with('[')) {
    Dims list;
    for (const auto item : items_of(word.substr(1, word.size() - 2))) {
      list.push_back(number<int64_t>(item));
    }
    return list;
  }
  if (word.find_first_of(".e") != kNone) return number<double>(word);
  return number<int64_t>(word);
}

Schema::Parameter parameter(std::string_view item) {
  const std::size_t space = item.find(' '), equals = item.find('=');
  require(space < equals, "expected a type and a name, got \"{}\"", item);
  const std::string_view type = item.substr(0, space);
  Schema::Parameter result{.name = std::string(trimmed(item.substr(space, equals - space))),
                           .is_tensor = type.starts_with("Tensor"),
                           .is_list = type.find("[]") != kNone,
                           .is_optional = type.find('?') != kNone,
                           .is_written = type.find('!') != kNone};
  if (equals != kNone) result.default_value = literal(trimmed(item.substr(equals + 1)));
  require(!result.is_written || result.is_tensor, "only a tensor can be written, got \"{}\"", item);
  return result;
}

bool is_tensor_list(const Schema::Parameter& parameter) {
  return parameter.is_tensor && parameter.is_list;
}

}  // namespace

Schema::Schema(std::string_view line) : line(line) {
  const std::size_t open = line.find('('), close = line.find(')');
  require(open > 0 && open < close && close != kNone,
          "expected a schema such as \"scale(Tensor self, float factor) -> Tensor\", got \"{}\"",
          line);
  require(line.find('(', open + 1) > close,
          "expected no alias annotation in \"{}\"; an operand that is written is `Tensor!`", line);
  name = trimmed(line.substr(0, open));
  for (const auto item : items_of(line.substr(open + 1, close - open - 1))) {
    parameters.push_back(parameter(item));
  }
  const std::string_view forms = line.substr(std::min(line.find('|'), line.size()));
  has_in_place = forms.find("inplace") != kNone;
  has_out = forms.find("out") != kNone;
  has_copy = forms.find("copy") != kNone;
}

void Schema::require_operands(std::size_t count) const {
  const std::size_t named = std::ranges::count_if(parameters, &Parameter::is_tensor);
  require(std::ranges::any_of(parameters, is_tensor_list) ? count + 1 >= named : count == named,
          "expected {} operands, got {}; an absent one is an undefined tensor", named, count);
}

const Schema::Parameter& Schema::parameter_of(std::size_t index, std::size_t count) const {
  const std::size_t tensors = std::ranges::count_if(parameters, &Schema::Parameter::is_tensor);
  std::size_t end = 0;
  for (const Schema::Parameter& parameter : parameters) {
    if (parameter.is_tensor) end += parameter.is_list ? count + 1 - tensors : 1;
    if (index < end) return parameter;
  }
  fail("expected {} tensors, got {}", tensors, count);
}

}  // namespace limpid
