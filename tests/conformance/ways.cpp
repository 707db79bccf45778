#include "ways.h"

#include <cstdlib>
#include <iostream>

namespace limpid::conformance {
namespace {

/// Stands for a backend that has none of what was to be removed.
class PureBackend : public Mode {
 public:
  explicit PureBackend(Remove remove) : remove_(remove) {}

  Results intercept(const Call& call) override {
    if (call.writes() || (call.is_view() && remove_ == Remove::MutationsAndViews)) {
      abandon(call.str() + " reached the layer beneath the guard");
    }
    seen.insert(call.name());
    return redispatch(call);
  }
  bool holds_tensors() const override { return false; }

  std::set<std::string> seen;

 private:
  Remove remove_;
};

Outcome run_eagerly(const Case& test, const Tensors& inputs) { return {test.program()(inputs)}; }

template <Remove kRemove>
Outcome run_functionalized(const Case& test, const Tensors& inputs) {
  PureBackend backend(kRemove);
  return {functionalize(test.program(), kRemove)(inputs), backend.seen};
}

constexpr std::pair<std::string_view, Way> kWays[]{
    {"eager", run_eagerly},
    {"mutations", run_functionalized<Remove::Mutations>},
    {"mutations_and_views", run_functionalized<Remove::MutationsAndViews>},
};

}  // namespace

Way chosen_way(int argc, char** argv) {
  std::string names;
  for (const auto& [name, way] : kWays) {
    if (argc == 2 && name == argv[1]) return way;
    names.append(names.empty() ? "" : "|").append(name);
  }
  abandon("usage: " + std::string(argv[0]) + " " + names + " < cases.jsonl");
}

void abandon(const std::string& fault) {
  std::cout.flush();
  std::cerr << fault << '\n';
  std::_Exit(EXIT_FAILURE);
}

}  // namespace limpid::conformance
