#include <limpid/autograd/custom_operator.h>

#include "core/check.h"
#include "core/mutex.h"

namespace limpid {

void detail::publish_operator(std::unique_ptr<Operator> op, Operator*& slot,
                              const std::function<void()>& complete) {
  ensure_builtins();
  static constinit Mutex mutex;
  const std::lock_guard lock(mutex);
  with_op_name("register_operator", [&] {
    require(slot == nullptr, "{} is registered already", op->schema.name);
    slot = op.get();
    try {
      complete();
      add_operator(std::move(op));
    } catch (...) {
      slot = nullptr;
      throw;
    }
  });
}

}  // namespace limpid
