// Fills every layer's tables, on first use. Nothing registers itself, for a static link would drop
// a file that nothing refers to.
#include "core/log.h"
#include "core/mutex.h"
#include "dispatch/handlers.h"

#include <cstdlib>

namespace limpid {

// Each family of operators is declared by its file in dispatch/ops/ ...
void declare_views();
void declare_reshapes();
void declare_scatters();
void declare_copies();
void declare_factories();
void declare_pointwise();
void declare_pointwise_composites();
void declare_indexing();
void declare_gathers();
void declare_arrangements();
void declare_random();
void declare_products();
void declare_images();
void declare_attention();
void declare_reductions();
void declare_reduction_composites();
void declare_norms();
void declare_losses();
void declare_graph_calls();
void declare_branches_and_loops();

// ... and given kernels by its file in kernels/.
namespace kernels {
void install_backend();
void install_copies();
void install_factories();
void install_pointwise();
void install_indexing();
void install_gathers();
void install_arrangements();
void install_random();
void install_products();
void install_images();
void install_attention();
void install_reductions();
void install_norms();
void install_losses();
}  // namespace kernels

namespace detail {
void install_capture();
}

namespace detail::functional {
void install_handler();
}

// ... and derivatives by its file in autograd/derivatives/.
namespace autograd {
void install_handler();
void install_views();
void install_pointwise();
void install_reductions();
void install_norms();
void install_losses();
void install_products();
void install_images();
void install_attention();
void install_indexing();
void install_arrangements();
}  // namespace autograd

namespace {

void install_all() {
  if (const char* topics = std::getenv("LIMPID_LOGS")) logs::configure(topics);
  detail::set_handler(Key::Meta, {detail::run_on_meta});
  detail::set_handler(Key::Mode, {detail::run_in_mode});
  detail::functional::install_handler();
  detail::install_capture();

  declare_views();
  declare_reshapes();
  declare_scatters();
  declare_copies();
  declare_factories();
  declare_pointwise();
  declare_pointwise_composites();
  declare_indexing();
  declare_gathers();
  declare_arrangements();
  declare_random();
  declare_products();
  declare_images();
  declare_attention();
  declare_reductions();
  declare_reduction_composites();
  declare_norms();
  declare_losses();
  declare_graph_calls();
  declare_branches_and_loops();

  kernels::install_backend();
  kernels::install_copies();
  kernels::install_factories();
  kernels::install_pointwise();
  kernels::install_indexing();
  kernels::install_gathers();
  kernels::install_arrangements();
  kernels::install_random();
  kernels::install_products();
  kernels::install_images();
  kernels::install_attention();
  kernels::install_reductions();
  kernels::install_norms();
  kernels::install_losses();

  autograd::install_handler();
  autograd::install_views();
  autograd::install_pointwise();
  autograd::install_reductions();
  autograd::install_norms();
  autograd::install_losses();
  autograd::install_products();
  autograd::install_images();
  autograd::install_attention();
  autograd::install_indexing();
  autograd::install_arrangements();
}

}  // namespace

std::atomic<bool> detail::builtins_installed{false};

void detail::install_builtins() {
  static constinit Mutex mutex;
  const std::lock_guard lock(mutex);
  if (builtins_installed.load(std::memory_order_relaxed)) return;
  install_all();
  builtins_installed.store(true, std::memory_order_release);
}

}  // namespace limpid
