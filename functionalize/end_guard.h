// The destructor logic for a guard whose `finish` may throw.
#pragma once

#include "core/check.h"
#include "core/log.h"

#include <exception>

namespace limpid::detail {

/// Calls `finish`. During stack unwinding (more uncaught exceptions than the guard began with), a
/// failure is printed instead of thrown.
template <class Finish>
void end_guard(int exceptions, const Finish& finish) {
  if (std::uncaught_exceptions() == exceptions) return finish();
  const auto report = [](const char* what) {
    logs::print(logs::Topic::Functionalize,
                text("a guard failed to end while another exception was in flight: {}", what));
  };
  try {
    finish();
  } catch (const std::exception& error) {
    report(error.what());
  } catch (...) {
    report("an exception of an unknown type");
  }
}

}  // namespace limpid::detail
