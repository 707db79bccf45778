#include <limpid/core/error.h>

#include <utility>

namespace limpid {

Error::Error(std::string reason) : reason_(std::move(reason)), message_(reason_) {}

Error::Error(std::string_view op, std::string reason) : reason_(std::move(reason)) {
  set_op_name(op);
}

void Error::set_op_name(std::string_view op) {
  if (!located_) message_.assign(op).append(": ").append(reason_);
}

void Error::locate(std::string_view place) {
  message_.append(" (").append(place).append(")");
  located_ = true;
}

void detail::throw_out_of_memory(std::string_view op) { throw Error(op, "out of memory"); }

}  // namespace limpid
