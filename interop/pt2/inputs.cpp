#include "interop/pt2/inputs.h"

#include <limpid/ops/functions/creation.h>
#include "core/check.h"
#include "core/comma_list.h"
#include "interop/io/file_errors.h"

#include <algorithm>
#include <charconv>

namespace limpid::pt2 {
namespace {

constexpr std::size_t kMaxVariables = 1 << 15, kLongestName = 1000;

// PyTorch names an input after its path: L['cache'][0].keys is cache_0_keys. This takes what
// follows the first bracket.
std::string placeholder_name(std::string_view path) {
  std::string name;
  for (const unsigned char letter : path) {
    if (letter == '\'' || letter == ']') continue;
    name += std::isalnum(letter) != 0 ? static_cast<char>(std::tolower(letter)) : '_';
  }
  return name;
}

// Such a guard needs no check, since an input whose layout matters gets the example's.
bool is_about_layout(std::string_view guard) {
  constexpr std::string_view kMembers[]{".stride()", ".storage_offset()", "._base."};
  return std::ranges::any_of(
      kMembers, [&](std::string_view member) { return guard.find(member) != guard.npos; });
}

}  // namespace

std::size_t UserInputs::variable(const std::string& name) {
  require(names_.size() < kMaxVariables && name.size() <= kLongestName,
          "expected the inputs to have at most {} sizes, and names of at most {} bytes",
          kMaxVariables, kLongestName);
  const auto [found, is_new] = numbers_.emplace(name, names_.size());
  if (is_new) names_.push_back(name);
  return found->second;
}

void UserInputs::add_size(const std::string& name, const Json& json) {
  Size& size = inputs_.back().sizes.emplace_back(
      Size{variable(name), example_of(json).value_or(1), json.only().key() == "as_expr"});
  if (!size.is_dynamic) return;
  size.formula = Expression::parse(json.only()["expr_str"].string(), [&](std::string_view symbol) {
    return variable(std::string(symbol));
  });
  if (!size.formula) return;
  const std::vector<std::size_t> symbols = size.formula->variables();
  if (symbols.size() != 1 || sources_.contains(symbols[0])) return;
  std::vector<int64_t> probe(symbols[0] + 1);
  const auto at = [&](int64_t value) {
    probe[symbols[0]] = value;
    return (*size.formula)(probe).checked<int32_t>();
  };
  const int64_t base = at(0), slope = at(1) - base;
  if (slope <= 0 || at(64) != 64 * slope + base) return;
  size.symbol = symbols[0];
  size.slope = slope;
  size.base = base;
  sources_.emplace(symbols[0], size.variable);
}

void UserInputs::add_tensor(const std::string& name, const Json& meta) {
  inputs_.push_back({.name = name, .dtype = read_dtype(meta["dtype"])});
  require_strided(meta["layout"]);
  for (const Json& size : meta["sizes"].items()) {
    add_size(text("{}.size({})", name, inputs_.back().sizes.size()), size);
  }
}

void UserInputs::add_number(const std::string& name, const Json* symbol) {
  inputs_.push_back({name});
  if (symbol != nullptr) add_size(text("`{}`", name), *symbol);
}

void UserInputs::add_fixed(const std::string& name, const Argument& value) {
  inputs_.push_back({name, value});
}

// A guard spells a size as L['x'].size()[1], or by position as L['flat_args'][0].size()[1],
// and an integer as L['n']. An entry of **kwargs, L['kwargs']['x'], is named by its key alone.
std::optional<std::size_t> UserInputs::find_size(std::string_view source) const {
  constexpr std::string_view kSize = ".size()[", kByPosition = "flat_args_";
  if (!source.starts_with("L[")) return std::nullopt;
  const std::size_t end = source.find(kSize);
  const std::string_view path = source.substr(0, end).substr(2);
  std::string name = placeholder_name(path);
  if (std::size_t position = SIZE_MAX; name.starts_with(kByPosition)) {
    std::from_chars(name.data() + kByPosition.size(), name.data() + name.size(), position);
    if (position < inputs_.size()) name = inputs_[position].name.substr(0, kLongestName);
  }
  source.remove_suffix(1);
  const auto find = [&](const std::string& input) {
    return numbers_.find(end < source.size() && end + kSize.size() <= source.size()
                             ? text("{}.size({})", input, source.substr(end + kSize.size()))
                             : text("`{}`", input));
  };
  auto found = find(name);
  if (const std::size_t key = path.find("]['"); found == numbers_.end() && key != path.npos)
    found = find(placeholder_name(path.substr(key + 2)));
  return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
}

void UserInputs::constrain(const Json& program) {
  const auto ranges = program.index_of("range_constraints");
  const auto has_value = [&](std::size_t symbol) { return sources_.contains(symbol); };
  for (Input& input : inputs_) {
    for (Size& size : input.sizes) {
      if (size.formula && !std::ranges::all_of(size.formula->variables(), has_value))
        size.formula.reset();
      if (!input.dtype) size.min = INT64_MIN;
      const auto range = size.symbol ? ranges.find(names_[*size.symbol]) : ranges.end();
      if (range == ranges.end()) continue;
      const auto bound = [&](std::string_view key, int64_t otherwise) {
        const Json* symbol = range->second->find(key);
        if (symbol == nullptr || symbol->number().toDouble() * size.slope > 0x1p62)
          return otherwise;
        return checked_sum(checked_product(symbol->integer(), size.slope), size.base);
      };
      // An export takes every size to be 2 or more, but PyTorch does not hold a caller to that.
      if (bound("min_val", 0) > 2) size.min = bound("min_val", 0);
      size.max = bound("max_val", INT64_MAX);
    }
  }
  const Json* guards = program.find("guards_code");
  if (guards == nullptr) return;
  for (const Json& source : guards->items()) {
    auto guard =
        Expression::parse(source.string(), [&](std::string_view size) { return find_size(size); });
    if (guard) {
      guards_.push_back(std::move(*guard));
    } else if (!is_about_layout(source.string())) {
      unread_guard_ = detail::excerpt(source.string());
    }
  }
}

void UserInputs::read_sizes(const Input& input, Argument& value,
                            std::span<int64_t> variables) const {
  const Tensor* tensor = std::get_if<Tensor>(&value.value());
  Dims sizes;
  if (input.dtype) {
    if (tensor == nullptr || tensor->dtype() != input.dtype ||
        tensor->dim() != std::ssize(input.sizes)) {
      fail("expected `{}` to be a {}, got {}", input.name, spell(input), value.str());
    }
    sizes = tensor->sizes();
  } else {
    if (tensor != nullptr && tensor->dim() == 0) value = tensor->item();
    const Scalar* number = std::get_if<Scalar>(&value.value());
    if (number == nullptr || (!input.sizes.empty() && number->is_floating())) {
      fail("expected `{}` to be {}, got {}", input.name,
           input.sizes.empty() ? "a number" : "an integer", value.str());
    }
    sizes = number->to<int64_t>();
  }
  for (std::size_t d = 0; d < input.sizes.size(); ++d) {
    const Size& size = input.sizes[d];
    variables[size.variable] = sizes[d];
    if (size.symbol) variables[*size.symbol] = checked_sum(sizes[d], -size.base) / size.slope;
  }
}

void UserInputs::check(const Size& size, std::span<const int64_t> variables) const {
  const std::string& name = names_[size.variable];
  const int64_t got = variables[size.variable];
  require(size.is_dynamic || got == size.example,
          "expected {} to be {}, got {}; export with that size in dynamic_shapes", name,
          size.example, got);
  require(unread_guard_.empty() || got == size.example,
          "expected {} to be {} as in the example, got {}, since limpid cannot check the export's "
          "condition {}; simplify that condition in the model, or export with these sizes",
          name, size.example, got, unread_guard_);
  require(got >= size.min, "expected {} to be at least {}, got {}; export with a wider range", name,
          size.min, got);
  require(got <= size.max, "expected {} to be at most {}, got {}; export with a wider range", name,
          size.max, got);
  if (!size.formula || (*size.formula)(variables) == got) return;
  require(!size.symbol, "expected {} to be {} for some integer {}, got {}; pad the input", name,
          size.formula->str(names_), names_[size.symbol.value_or(0)], got);
  std::string where;
  for (const std::size_t symbol : size.formula->variables()) {
    where +=
        text("; {} makes {} {}", names_[sources_.at(symbol)], names_[symbol], variables[symbol]);
  }
  fail("expected {} to be {}, got {}{}", name, size.formula->str(names_), got, where);
}

Arguments UserInputs::checked(const Arguments& given) const {
  const bool has_fixed = given.size() == inputs_.size();
  if (!has_fixed && given.size() != names().size()) {
    fail("expected {} inputs ({}), got {}", names().size(), comma_list(names()), given.size());
  }
  Arguments values;
  values.reserve(inputs_.size());
  std::vector<int64_t> variables(names_.size());
  auto next = given.begin();
  for (const Input& input : inputs_) {
    Argument& value = values.emplace_back(input.fixed && !has_fixed ? *input.fixed : *next++);
    if (!input.fixed) {
      read_sizes(input, value, variables);
      continue;
    }
    const auto *wanted = std::get_if<Scalar>(&input.fixed->value()),
               *got = std::get_if<Scalar>(&value.value());
    if (wanted != nullptr && got != nullptr && wanted->is_floating()) value = got->toDouble();
    if (value == *input.fixed) continue;
    fail("expected `{}` to be {}, as it was in the export, got {}; export again with that value",
         input.name, input.fixed->str(), value.str());
  }
  for (const Input& input : inputs_) {
    for (const Size& size : input.sizes) check(size, variables);
  }
  for (const Expression& guard : guards_) {
    if (guard(variables).toBool()) continue;
    const auto with_value = [&](std::size_t size) {
      return text("{} = {}", names_[size], variables[size]);
    };
    fail("the export assumed that {}, got {}; export again with an example of such sizes",
         guard.str(names_), comma_list(guard.variables(), with_value));
  }
  return values;
}

std::vector<UserInputs::Dimension> UserInputs::dynamic_dimensions() const {
  std::vector<Dimension> dimensions;
  std::size_t position = 0;
  for (const Input& input : inputs_) {
    for (int64_t dim = 0; input.dtype && dim < std::ssize(input.sizes); ++dim) {
      const Size& size = input.sizes[dim];
      if (!size.is_dynamic) continue;
      dimensions.push_back({position, dim,
                            size.formula ? size.formula->str(names_) : names_[size.variable],
                            size.example, size.min, size.max, size.slope});
    }
    position += input.fixed ? 0 : 1;
  }
  return dimensions;
}

std::vector<std::string> UserInputs::names() const {
  std::vector<std::string> names;
  for (const Input& input : inputs_) {
    if (!input.fixed) names.push_back(input.name);
  }
  return names;
}

std::vector<Tensor> UserInputs::examples() const {
  std::vector<Tensor> examples;
  for (const Input& input : inputs_) {
    if (input.fixed) continue;
    Dims sizes;
    for (const Size& size : input.sizes) sizes.push_back(size.example);
    examples.push_back(input.dtype ? zeros(sizes, *input.dtype)
                                   : full({}, sizes.empty() ? Scalar(0.0) : sizes[0]));
  }
  return examples;
}

std::string UserInputs::spell(const Input& input) const {
  if (input.fixed) return input.fixed->str();
  const std::string sizes = comma_list(input.sizes, [&](const Size& size) {
    if (size.formula) return size.formula->str(names_);
    return size.is_dynamic ? "?" : std::to_string(size.example);
  });
  return input.dtype ? text("{}[{}]", *input.dtype, sizes) : sizes.empty() ? "number" : sizes;
}

std::string UserInputs::str() const {
  std::string lines, conditions;
  for (const Input& input : inputs_) {
    lines += text("{} {}: {}\n", input.fixed ? "fixed" : "input", input.name, spell(input));
    for (const Size& size : input.sizes) {
      if (size.min > 0) conditions += text("require {} >= {}\n", names_[size.variable], size.min);
      if (size.max < INT64_MAX)
        conditions += text("require {} <= {}\n", names_[size.variable], size.max);
    }
  }
  for (const Expression& guard : guards_) conditions += text("require {}\n", guard.str(names_));
  if (!unread_guard_.empty())
    conditions += text("require the example's sizes, for {}\n", unread_guard_);
  return lines + conditions;
}

}  // namespace limpid::pt2
