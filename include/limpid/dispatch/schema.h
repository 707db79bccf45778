// An operator's name, arguments and forms, read from one line of text:
//
//   add.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor | inplace out
//
// `!` after Tensor marks an operand that is written and `?` one that may be absent. One operand may
// be a list, `Tensor[]` or `Tensor?[]`. The words after `|` are the forms that have public names.
#pragma once

#include <limpid/dispatch/argument.h>

namespace limpid {

struct Schema {
  struct Parameter {
    std::string name;
    bool is_tensor = false;
    bool is_list = false;
    bool is_optional = false;
    bool is_written = false;
    std::optional<Argument> default_value;
  };

  /// Throws if the line is malformed.
  explicit Schema(std::string_view line);

  std::string line;
  std::string name;
  std::vector<Parameter> parameters;
  bool has_in_place = false;
  bool has_out = false;
  bool has_copy = false;

  /// The parameter that operand `index` of `count` belongs to, counting each tensor of a list.
  const Parameter& parameter_of(std::size_t index, std::size_t count) const;
  /// Throws unless `count` is a valid number of operands.
  void require_operands(std::size_t count) const;
};

}  // namespace limpid
