// A backend with immutable values, as many compilers and accelerators have, cannot run imperative
// code. Under a FunctionalizeGuard the same code runs on it unchanged.
#include <limpid/limpid.h>

#include <iostream>

namespace {

using limpid::Tensor;

/// Stands for such a backend: it refuses writes and views, and lets the CPU do the rest.
class PureBackend : public limpid::Mode {
 public:
  limpid::Results intercept(const limpid::Call& call) override {
    if (call.writes()) throw limpid::Error("this backend cannot write to a tensor");
    if (call.is_view()) throw limpid::Error("this backend cannot alias a tensor");
    std::cout << "  backend runs " << call.str() << '\n';
    return redispatch(call);
  }
};

/// Turns each row into the sum of the rows up to it.
void accumulate_rows(const Tensor& table) {
  for (int64_t row = 1; row < table.size(0); ++row) table[row] += table[row - 1];
}

bool is_refused_without_guard(const Tensor& table) {
  try {
    PureBackend backend;
    accumulate_rows(table);
    return false;
  } catch (const limpid::Error& error) {
    std::cout << "  " << error.what() << '\n';
    return true;
  }
}

void run_with_guard(const Tensor& table) {
  PureBackend backend;
  const limpid::FunctionalizeGuard guard(limpid::Remove::MutationsAndViews);
  accumulate_rows(table);
}

}  // namespace

int main() {
  const Tensor table = limpid::tensor({{1, 2}, {3, 4}, {5, 6}});
  const Tensor expected = table.clone();
  accumulate_rows(expected);

  std::cout << "Without the guard:\n";
  const bool refused = is_refused_without_guard(table);
  std::cout << "\nWith the guard:\n";
  run_with_guard(table);
  std::cout << "\nThe table afterwards:\n" << table << '\n';
  return refused && table.to_vector<int64_t>() == expected.to_vector<int64_t>() ? 0 : 1;
}
