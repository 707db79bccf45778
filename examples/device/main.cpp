// Checks the reference device against the CPU: every operator, or those that are named.
#include <limpid/check/check_device.h>
#include <limpid/core/error.h>

#include <iostream>

#include "reference_device.h"

int main(int argc, char** argv) try {
  const limpid::DeviceReport report =
      limpid::check_device(reference::device(), {.operators = {argv + 1, argv + argc}});
  std::cout << report;
  return report.passed() ? 0 : 1;
} catch (const limpid::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
