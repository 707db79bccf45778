// Switches off the shortcuts that depend on a coincidence of sizes. Internal to the library.
//
// A view that shows all of its source, as `x.slice(0, 0, 8)` does if x has 8 rows, normally adds no
// step to a view chain, and two views of the same elements share a pending write.
#pragma once

namespace limpid::detail::functional {

/// Set by an export with dynamic sizes, whose graph should be the same at all of them.
inline constinit thread_local bool traces_dynamic_sizes = false;

}  // namespace limpid::detail::functional
