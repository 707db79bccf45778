// Calling and printing a program with dynamic sizes.
#include "graph/sizes/family.h"

#include "core/check.h"
#include "graph/ir/printing.h"
#include "graph/sizes/numbers.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace limpid::detail {
namespace {

using sizes::Place;
using sizes::Point;

/// Each value of each size is traced, so more than this would never end.
constexpr int64_t kMostValues = int64_t{1} << 20, kLargestSize = int64_t{1} << 48;
/// A name is repeated in each expression that is printed.
constexpr std::size_t kLongestName = 64;

std::string range_of(const DynamicSize& size) {
  return text("from {} to {}{}", size.min, size.max,
              size.step > 1 ? text(" in steps of {}", size.step) : "");
}

bool allows(const DynamicSize& size, int64_t value) {
  return value >= size.min && value <= size.max && (value - size.min) % size.step == 0;
}

// A long expression is spelt out once, in `definitions`, since it may stand in many places.
ir::Spellings spellings_of(const Program& program, std::string& definitions) {
  constexpr std::size_t kLongestInPlace = 120;
  const std::vector<std::string> names = sizes::names_of(program.family->sizes);
  const std::vector<sizes::Formula>& formulas = program.family->formulas;
  std::vector<std::string> words(formulas.size());
  const auto words_for = [&](std::uint32_t formula) -> const std::string& {
    std::string& known = words[formula];
    if (known.empty()) known = formulas[formula].expression.str(names);
    if (known.size() > kLongestInPlace) {
      definitions += text("${} = {}\n", formula, known);
      known = text("${}", formula);
    }
    return known;
  };
  ir::Spellings spellings;
  sizes::read_formulas(
      program, [&](const Scalar& number, std::optional<std::uint32_t> formula, const Place& place) {
        if (place.role == Place::Layout || (place.node == nullptr && place.value == nullptr))
          return;
        ir::Spellings::List& list = place.role == Place::Attribute
                                        ? spellings.attributes[{place.node, place.attribute}]
                                    : place.role == Place::Size ? spellings.sizes[place.value]
                                                                : spellings.elements[place.value];
        list.words +=
            (list.words.empty() ? "" : ", ") + (formula ? words_for(*formula) : to_string(number));
        list.varies |= formula.has_value();
      });
  return spellings;
}

}  // namespace

const std::string& argument_name(const Plan& plan, Plan::Index argument) {
  const auto route = std::ranges::find_if(plan.routes, [&](const Plan::Route& each) {
    return each.kind == Plan::Route::Kind::Argument && each.from == argument;
  });
  require(route != plan.routes.end() && route->slot != Plan::kNone, "there is no argument {}",
          argument);
  return plan.slots[route->slot].name;
}

Point SizeFamily::point_of(const Plan& plan, Operands tensors, const Dims& given) const {
  require(std::ssize(tensors) == plan.argument_count, "expected {} tensors, got {}",
          plan.argument_count, tensors.size());
  require(given.size() == integers.size(), "expected {} integers after the tensors, got {}",
          integers.size(), given.size());
  Point values = point;
  std::vector<bool> is_known(sizes.size());
  const auto read = [&](Plan::Index number, int64_t value, const auto& source) {
    const DynamicSize& size = sizes[number];
    if (!allows(size, value)) {
      fail("expected `{}` to be {}, got {} as {}; export with a wider range", size.name,
           range_of(size), value, source());
    }
    if (is_known[number] && values[number] != value) {
      fail("expected one value for `{}`, got {} and then {} as {}", size.name, values[number],
           value, source());
    }
    is_known[number] = true;
    values[number] = value;
  };
  for (const Dimension& each : dimensions) {
    const Tensor& tensor = tensors[each.argument];
    const auto source = [&] {
      return text("dimension {} of `{}`", each.dim, argument_name(plan, each.argument));
    };
    if (!tensor.defined() || tensor.dim() <= each.dim)
      fail("expected `{}` as {}, which is missing", sizes[each.size].name, source());
    read(each.size, tensor.size(each.dim), source);
  }
  for (std::size_t i = 0; i < integers.size(); ++i)
    read(integers[i], given[i], [] { return "an integer argument"; });
  return values;
}

Point SizeFamily::point_of(const std::map<std::string, int64_t>& values) const {
  Point ordered;
  for (const DynamicSize& size : sizes) {
    const auto found = values.find(size.name);
    require(found != values.end(), "expected a value for `{}`", size.name);
    require(allows(size, found->second), "expected `{}` to be {}, got {}", size.name,
            range_of(size), found->second);
    ordered.push_back(found->second);
  }
  require(values.size() == sizes.size(), "expected {} sizes, got {}", sizes.size(), values.size());
  return ordered;
}

void SizeFamily::verify(const Plan& plan) const {
  require(!sizes.empty() && point.size() == sizes.size(), "expected a value for each dynamic size");
  std::set<std::string> names;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const DynamicSize& size = sizes[i];
    require(size.name.size() <= kLongestName,
            "expected a dynamic size's name to have at most {} bytes, got {}", kLongestName,
            size.name.size());
    require(!size.name.empty() && names.insert(size.name).second,
            "expected each dynamic size to have a name, and one range; got `{}`", size.name);
    require(-kLargestSize <= size.min && size.min <= size.max && size.max <= kLargestSize &&
                size.step > 0 && size.step <= kLargestSize &&
                (size.max - size.min) / size.step < kMostValues && allows(size, size.max),
            "expected `{}` to go up from its min to its max, in at most {} values; got {}",
            size.name, kMostValues, range_of(size));
    require(allows(size, point[i]), "expected the example of `{}` to be {}, got {}", size.name,
            range_of(size), point[i]);
  }
  std::set<Plan::Index> used(integers.begin(), integers.end());
  for (const Dimension& each : dimensions) {
    require(each.dim >= 0, "`{}` has no dimension {}", argument_name(plan, each.argument),
            each.dim);
    used.insert(each.size);
  }
  require(used.size() == sizes.size() && *used.begin() == 0 &&
              *used.rbegin() + std::size_t{1} == sizes.size(),
          "expected each dynamic size to be that of an argument");
}

void verify_family(const Program& program) {
  program.family->verify(program.plan);
  sizes::read_formulas(program, [](const Scalar&, std::optional<std::uint32_t>, const Place&) {});
}

std::optional<Dims> match_structure(std::string_view pattern, std::string_view structure) {
  Dims integers;
  const char *next = structure.data(), *const end = next + structure.size();
  for (const char letter : pattern) {
    if (next != end && *next == letter) {
      ++next;
      continue;
    }
    const auto [after, error] = std::from_chars(next, end, integers.emplace_back(0));
    if (letter != '?' || error != std::errc()) return {};
    next = after;
  }
  return next == end ? std::optional(integers) : std::nullopt;
}

Program specialize(const Program& program, const Point& point) {
  try {
    return sizes::with_numbers(program, program.family->formulas, point);
  } catch (const Error& error) {
    fail("the program does not hold at {}: {}", sizes::describe(program.family->sizes, point),
         error.what());
  }
}

std::string to_text(const Program& program) {
  std::string all;
  ir::Spellings spellings;
  if (program.family) {
    const SizeFamily& family = *program.family;
    for (const DynamicSize& size : family.sizes)
      all += text("size {}: {}\n", size.name, range_of(size));
    for (const Plan::Index size : family.integers)
      all += text("integer argument {}\n", family.sizes[size].name);
    spellings = spellings_of(program, all);
  }
  all += program.signature.str() + ir::to_text(program.graph, spellings);
  if (program.plan.tangents.empty()) return all;
  return all + "\nbackward:\n" + program.backward_signature.str() +
         ir::to_text(program.backward, spellings);
}

}  // namespace limpid::detail
