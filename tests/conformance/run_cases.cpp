// `run_cases WAY < cases.jsonl` answers each case with a line of JSON.
#include <iostream>

#include "protocol.h"

int main(int argc, char** argv) {
  using namespace limpid::conformance;
  const Way way = chosen_way(argc, argv);
  for_each_case(way.device(), [&](const Case& test) {
    std::cout << answer(test, way) << '\n' << std::flush;
  });
}
