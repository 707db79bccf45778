// What LIMPID_LOGS=functionalize prints.
#pragma once

#include "core/check.h"
#include "core/log.h"

namespace limpid::detail::functional {

template <class... Args>
[[gnu::cold, gnu::noinline]] void print_trace(const char* format, const Args&... args) {
  logs::print(logs::Topic::Functionalize, text(format, args...));
}

template <class... Args>
void trace(const char* format, const Args&... args) {
  if (logs::enabled(logs::Topic::Functionalize)) print_trace(format, args...);
}

}  // namespace limpid::detail::functional
