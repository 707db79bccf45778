// The ways in which an example can run its one piece of imperative code.
#pragma once

#include <limpid/graph/compile.h>
#include <limpid/limpid.h>

#include <functional>
#include <string_view>
#include <vector>

namespace examples {

using Inputs = std::vector<limpid::Tensor>;
/// It may write the tensors that it closes over, such as caches and parameters.
using Program = std::function<limpid::Tensor(const Inputs&)>;

struct RunMode {
  std::string_view name;
  /// Gives a program that does the same, run in this way.
  Program (*prepare)(Program);
};

template <limpid::Remove remove>
Program functionalized(Program program) {
  return limpid::functionalize(std::move(program), remove);
}

/// The first is the default.
inline constexpr RunMode kRunModes[]{
    {"eager", [](Program program) { return program; }},
    {"mutations", functionalized<limpid::Remove::Mutations>},
    {"mutations_and_views", functionalized<limpid::Remove::MutationsAndViews>},
    {"compiled", [](Program program) -> Program { return limpid::compile(std::move(program)); }},
};

}  // namespace examples
