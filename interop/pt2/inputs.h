// What a program demands of its caller's inputs. Internal to the library.
//
// A size is a number or a formula over symbols, such as `4 * s0`. The first size that has a symbol
// gives it its value, and every other size and guard is then checked.
#pragma once

#include <limpid/dispatch/argument.h>
#include "interop/pt2/arithmetic.h"
#include "interop/pt2/json.h"

namespace limpid::pt2 {

class UserInputs {
 public:
  /// Each adds the next input: from its `tensor_values` entry, a number, from its `sym_int_values`
  /// entry if it has one, or one that the export fixed.
  void add_tensor(const std::string& name, const Json& meta);
  void add_number(const std::string& name, const Json* symbol);
  void add_fixed(const std::string& name, const Argument& value);
  /// Reads the ranges and the guards, after all inputs.
  void constrain(const Json& program);

  /// Gives a value for every input, the fixed ones included, or throws.
  Arguments checked(const Arguments& given) const;

  /// A dimension of a tensor input that may change. Those of one formula are equal.
  struct Dimension {
    /// The position among `names`.
    std::size_t input;
    int64_t dim;
    std::string formula;
    int64_t example, min, max, step;
  };
  std::vector<Dimension> dynamic_dimensions() const;

  std::vector<std::string> names() const;
  std::vector<Tensor> examples() const;
  std::string str() const;

 private:
  struct Size {
    /// The variable that holds it in a call.
    std::size_t variable;
    int64_t example;
    bool is_dynamic;
    std::optional<Expression> formula;
    /// The symbol that it gives a value to, with which it is `slope * symbol + base`.
    std::optional<std::size_t> symbol;
    int64_t slope = 1, base = 0;
    int64_t min = 0, max = INT64_MAX;
  };
  struct Input {
    std::string name;
    std::optional<Argument> fixed;
    /// None for a number, which counts as its own size if it is an integer.
    std::optional<DType> dtype;
    std::vector<Size> sizes;
  };

  std::size_t variable(const std::string& name);
  void add_size(const std::string& name, const Json& size);
  std::optional<std::size_t> find_size(std::string_view source) const;
  void read_sizes(const Input& input, Argument& value, std::span<int64_t> variables) const;
  void check(const Size& size, std::span<const int64_t> variables) const;
  std::string spell(const Input& input) const;

  std::vector<Input> inputs_;
  std::vector<Expression> guards_;
  /// Any guard that could not be parsed. It is known to hold only at the example's sizes.
  std::string unread_guard_;
  /// Of the variables: sizes such as "x.size(0)", and symbols.
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> numbers_;
  /// For each symbol that some size gives a value to, that size's variable.
  std::map<std::size_t, std::size_t> sources_;
};

}  // namespace limpid::pt2
