// The Meta backend, which runs only the shape rule.
#include "core/check.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"

namespace limpid::detail {

Results run_on_meta(const Call& call) {
  if (call.op->has(kView)) {
    return copies_view(call) ? Results{make_meta(view_copy_spec(call))} : apply_view(call);
  }
  Specs specs;
  infer(call, specs);
  if (call.op->has(kDataDependent)) {
    fail(
        "the result's sizes depend on values, which are not known {}; keep the sizes fixed with "
        "where, masked_fill or a masked index_put",
        thread_state.included.has(Key::Capture) ? "while a graph is captured" : "on Meta");
  }
  if (call.form == Form::Out) {
    if (const auto spec = resized_for(*call.out, specs[0])) resize(*call.out, *spec);
  }
  Results results;
  const std::size_t count = specs.size() - call.written().size();
  for (std::size_t i = 0; i < count; ++i) results.push_back(make_meta(specs[i]));
  return results;
}

}  // namespace limpid::detail
