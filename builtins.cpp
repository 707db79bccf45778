// Fills every layer's tables, on first use. Nothing registers itself, for a static link would drop
// a file that nothing refers to.
#include "core/log.h"
#include "core/mutex.h"
#include "dispatch/handlers.h"

#include <algorithm>
#include <cstdlib>

namespace limpid {

// A line for each family of operators. It has a function `declare_<family>`, and where the line
// says so `kernels::install_<family>` and `autograd::install_<family>`.
// clang-format off
#define LIMPID_FAMILIES(FAMILY)                           \
  /*     family                kernels  derivatives */    \
  FAMILY(views,                false,   true)             \
  FAMILY(reshapes,             false,   false)            \
  FAMILY(shapes,               false,   false)            \
  FAMILY(scatters,             false,   false)            \
  FAMILY(copies,               true,    false)            \
  FAMILY(factories,            true,    false)            \
  FAMILY(factory_composites,   false,   false)            \
  FAMILY(pointwise,            true,    true)             \
  FAMILY(pointwise_composites, false,   false)            \
  FAMILY(pointwise_math,       false,   false)            \
  FAMILY(special,              true,    true)             \
  FAMILY(gamma,                true,    true)             \
  FAMILY(bitwise,              true,    false)            \
  FAMILY(activations,          false,   false)            \
  FAMILY(indexing,             true,    true)             \
  FAMILY(gathers,              true,    false)            \
  FAMILY(scatter_reduce,       true,    true)             \
  FAMILY(searching,            false,   false)            \
  FAMILY(arrangements,         true,    true)             \
  FAMILY(joins,                false,   false)            \
  FAMILY(random,               true,    false)            \
  FAMILY(distributions,        false,   false)            \
  FAMILY(products,             true,    true)             \
  FAMILY(images,               true,    true)             \
  FAMILY(attention,            true,    true)             \
  FAMILY(reductions,           true,    true)             \
  FAMILY(reduction_composites, false,   false)            \
  FAMILY(statistics,           false,   false)            \
  FAMILY(scans,                true,    true)             \
  FAMILY(norms,                true,    true)             \
  FAMILY(losses,               true,    true)             \
  FAMILY(convolution,          false,   false)            \
  FAMILY(pooling,              true,    false)            \
  FAMILY(padding,              false,   false)            \
  FAMILY(upsampling,           true,    true)             \
  FAMILY(grid_sampling,        false,   false)            \
  FAMILY(group_norms,          true,    true)             \
  FAMILY(dropout,              false,   false)            \
  FAMILY(embeddings,           false,   false)            \
  FAMILY(recurrent,            true,    true)             \
  FAMILY(quantization,         true,    true)             \
  FAMILY(attention_variants,   false,   false)            \
  FAMILY(pointwise_losses,     false,   false)            \
  FAMILY(ctc_loss,             false,   false)            \
  FAMILY(contractions,         false,   false)            \
  FAMILY(distances,            true,    true)             \
  FAMILY(linalg,               true,    true)             \
  FAMILY(graph_calls,          false,   false)            \
  FAMILY(branches_and_loops,   false,   false)            \
  FAMILY(batching,             false,   false)

#define LIMPID_PROTOTYPES(family, ...)            \
  void declare_##family();                        \
  namespace kernels { void install_##family(); }  \
  namespace autograd { void install_##family(); }
#define LIMPID_DECLARE(family, ...) if constexpr (is_built(#family)) declare_##family();
#define LIMPID_INSTALL(family, has_kernels, has_derivatives)                    \
  if constexpr ((has_kernels) && is_built(#family)) kernels::install_##family(); \
  if constexpr ((has_derivatives) && is_built("autograd")) autograd::install_##family();
// clang-format on

LIMPID_FAMILIES(LIMPID_PROTOTYPES)
void declare_synonyms();

namespace decompositions {
void install();
}

// The handlers of the keys above dispatch/.
namespace kernels {
void install_backend();
}

namespace detail {
void install_capture();
}

namespace detail::functional {
void install_handler();
}

namespace autograd {
void install_handler();
}

namespace {

// Only cmake/demo.cmake leaves any family or key out.
constexpr bool is_built([[maybe_unused]] std::string_view part) {
#ifdef LIMPID_DEMO_PARTS
  constexpr std::string_view kParts[]{LIMPID_DEMO_PARTS};
  return std::ranges::count(kParts, part) > 0;
#else
  return true;
#endif
}

void install_all() {
  if (const char* topics = std::getenv("LIMPID_LOGS")) logs::configure(topics);
  detail::set_handler(Key::Meta, {detail::run_on_meta});
  detail::set_handler(Key::Mode, {detail::run_in_mode});
  detail::functional::install_handler();
  if constexpr (is_built("capture")) detail::install_capture();
  kernels::install_backend();
  if constexpr (is_built("autograd")) autograd::install_handler();

  // All are declared first, since one family's file may hold a kernel or a derivative of another's.
  LIMPID_FAMILIES(LIMPID_DECLARE)
  LIMPID_FAMILIES(LIMPID_INSTALL)
  if constexpr (is_built("decompositions")) decompositions::install();
  if constexpr (is_built("synonyms")) declare_synonyms();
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
