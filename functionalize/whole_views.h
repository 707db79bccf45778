// A view that shows all of its source, as `x.slice(0, 0, 8)` does if x has 8 rows, normally adds no
// step to a view chain, and two views of the same elements share a pending write. Internal to the
// library.
#pragma once

namespace limpid::detail::functional {

/// Set by an export with dynamic sizes, whose graph should be the same whether or not views
/// coincide.
inline constinit thread_local bool keeps_whole_views = false;

}  // namespace limpid::detail::functional
