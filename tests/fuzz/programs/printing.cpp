// Writes a program out as the C++ that it stands for.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <map>

#include "phrase.h"

namespace limpid::fuzz {
namespace {

/// Variables that a function's own steps and blocks set.
void collect_locals(const std::vector<Step>& steps, Variables& locals) {
  for (const Step& step : steps) {
    locals.insert(locals.end(), step.results.begin(), step.results.end());
    if (step.expression->has_block()) collect_locals(step.bodies[0].steps, locals);
  }
}

std::string spell(DType dtype) {
  const std::map<DType, const char*> names{{kFloat64, "kFloat64"}, {kFloat32, "kFloat32"},
                                           {kFloat16, "kFloat16"}, {kBFloat16, "kBFloat16"},
                                           {kInt64, "kInt64"},     {kInt32, "kInt32"},
                                           {kInt16, "kInt16"},     {kInt8, "kInt8"},
                                           {kUInt8, "kUInt8"},     {kBool, "kBool"}};
  return names.at(dtype);
}

std::string spell(const Dims& dims) { return fmt::format("{{{}}}", fmt::join(dims, ", ")); }

class Printer {
 public:
  /// The statements of a function, after a declaration of its variables.
  std::string function(const Body& body, int depth) {
    Variables locals = body.parameters;
    collect_locals(body.steps, locals);
    for (const Variable local : locals) names_[local] = fmt::format("v{}", names_.size());
    std::string text;
    if (!locals.empty()) text += line(depth, fmt::format("Tensor {};", list(locals)));
    if (!body.parameters.empty()) {
      text += line(depth, fmt::format("unpack(in, {});", list(body.parameters)));
    }
    return text + statements(body.steps, depth);
  }

 private:
  static std::string line(int depth, const std::string& text) {
    return std::string(std::size_t{2} * depth, ' ') + text + '\n';
  }

  std::string list(const Variables& variables) const {
    std::vector<std::string> names;
    for (const Variable variable : variables) {
      names.push_back(names_.contains(variable) ? names_.at(variable) : "Tensor()");
    }
    return fmt::format("{}", fmt::join(names, ", "));
  }

  std::string statements(const std::vector<Step>& steps, int depth) {
    std::string text;
    for (const Step& step : steps) {
      const std::string value = expression(step, depth), results = list(step.results);
      text +=
          line(depth, results.empty()            ? value + ";"
                      : step.expression->is_list ? fmt::format("unpack({}, {});", value, results)
                                                 : fmt::format("{} = {};", results, value));
    }
    return text;
  }

  std::string expression(const Step& step, int depth) {
    std::string text;
    for (std::string_view rest = step.expression->text; !rest.empty();) {
      std::size_t length = 0;
      while (length < rest.size() && (std::isalnum(rest[length]) != 0 || rest[length] == '_')) {
        ++length;
      }
      const std::string_view word = rest.substr(0, std::max<std::size_t>(length, 1));
      text += text.ends_with('.') ? std::string(word) : term(word, step, depth);
      rest.remove_prefix(word.size());
    }
    return text;
  }

  std::string term(std::string_view word, const Step& step, int depth) {
    const Numbers& numbers = step.numbers;
    const std::string indent(std::size_t{2} * depth, ' ');
    if (word.size() == 1 && word[0] >= 'a' && word[0] <= 'e')
      return list({step.operands.at(word[0] - 'a')});
    if (word == "all") return fmt::format("{{{}}}", list(step.operands));
    if (word == "i") return std::to_string(numbers.i);
    if (word == "j") return std::to_string(numbers.j);
    if (word == "k") return std::to_string(numbers.k);
    if (word == "dims") return spell(numbers.dims);
    if (word == "strides") return spell(numbers.strides);
    if (word == "dtype") return spell(numbers.dtype);
    if (word == "name") return fmt::format("\"{}\"", numbers.name);
    if (word == "block")
      return "[&] {\n" + statements(step.bodies[0].steps, depth + 1) + indent + "}";
    if (word != "first" && word != "second") return std::string(word);
    const Body& body = step.bodies[word == "first" ? 0 : 1];
    const std::string inside = function(body, depth + 1);
    return fmt::format("[&](const Tensors&{}) -> Tensors {{\n{}{}  return {{{}}};\n{}}}",
                       body.parameters.empty() ? "" : " in", inside, indent, list(body.results),
                       indent);
  }

  std::map<Variable, std::string> names_;
};

}  // namespace

std::string Program::as_test(std::string_view name, Way way) const {
  return fmt::format(
      "TEST(Found, {}) {{\n  const Script script = [](Trial& trial) {{\n    Function f;\n{}  }};\n"
      "  EXPECT_EQ(difference(script, {}), \"\");\n}}\n",
      name, Printer().function({.steps = steps}, 2), way.str());
}

}  // namespace limpid::fuzz
