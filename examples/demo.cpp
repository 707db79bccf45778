// One program with views and writes, run in three modes: what reaches the backend in each, and that
// the program cannot tell them apart.
#include <limpid/limpid.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iostream>

namespace {

using limpid::Remove;
using limpid::Tensor;

constexpr auto kListing = R"(  Tensor program(const Tensor& x) {
    x.select(0, 1).add_(10);  // writes a row of the input
    Tensor y = x * 2;
    y.diagonal().zero_();     // writes through a view of a result
    return y.t() + 1;
  }
)";

Tensor program(const Tensor& x) {
  x.select(0, 1).add_(10);
  Tensor y = x * 2;
  y.diagonal().zero_();
  return y.t() + 1;
}

struct Run {
  std::string mode;
  Tensor input, result;
  std::vector<std::string> operators;
};

template <class Program>
Run observe(std::string mode, const Program& run) {
  const Tensor x = limpid::arange(6.0).view({2, 3});
  limpid::OpLog log;  // A mode: it sits just above the backend, beneath any guard.
  Tensor result = run(x);
  return {std::move(mode), x, std::move(result), log.names()};
}

void print_side_by_side(std::span<const Run> runs) {
  const auto print_row = [&](const auto& cell) {
    std::string row;
    for (const Run& run : runs) row += fmt::format("  {:24}", cell(run));
    std::cout << row.erase(row.find_last_not_of(' ') + 1) << '\n';
  };
  print_row([](const Run& run) { return run.mode; });
  print_row([](const Run& run) { return std::string(run.mode.size(), '-'); });
  std::size_t longest = 0;
  for (const Run& run : runs) longest = std::max(longest, run.operators.size());
  for (std::size_t i = 0; i < longest; ++i) {
    print_row([&](const Run& run) { return i < run.operators.size() ? run.operators[i] : ""; });
  }
}

bool same(const Tensor& a, const Tensor& b) {
  return a.spec() == b.spec() && a.to_vector<float>() == b.to_vector<float>();
}

}  // namespace

int main() {
  const std::array runs{
      observe("eager", program),
      observe("Remove::Mutations", limpid::functionalize(program, Remove::Mutations)),
      observe("Remove::MutationsAndViews",
              limpid::functionalize(program, Remove::MutationsAndViews)),
  };
  const Run& eager = runs.front();

  std::cout << "A program with views and writes:\n\n" << kListing;
  std::cout << "\nThe operators that reach the backend (a trailing _ marks a write):\n\n";
  print_side_by_side(runs);
  std::cout << "\nThe result:\n\n"
            << eager.result << "\n\nx afterwards:\n\n"
            << eager.input << "\n\n";

  const bool agree = std::ranges::all_of(runs, [&](const Run& run) {
    return same(run.result, eager.result) && same(run.input, eager.input);
  });
  std::cout << (agree ? "All three modes agree on the values and strides of both.\n"
                      : "The modes disagree.\n");
  return agree ? 0 : 1;
}
