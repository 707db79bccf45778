#include "core/per_thread.h"

#include <dlfcn.h>
#include <pthread.h>

#include <memory>
#include <optional>

namespace limpid::detail {
namespace {

struct Cleanup {
  void (*run)();
  Cleanup* next;
};

// Empty if the process has run out of pthread keys. Per-thread objects then leak.
constinit std::optional<pthread_key_t> key;

// If a cleanup registers another, pthreads calls this again.
void run_cleanups(void* list) {
  for (auto* next = static_cast<Cleanup*>(list); next != nullptr;) {
    const std::unique_ptr<Cleanup> cleanup(std::exchange(next, next->next));
    cleanup->run();
  }
}

// Threads may end after `dlclose`, so a plugin that holds this code keeps a reference to itself.
void stay_loaded() {
  Dl_info self;
  if (dladdr(&key, &self) == 0 || dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
    dlerror();  // This code is in the executable, not in a plugin.
  }
}

[[gnu::constructor(101)]] void create_key() {
  if (pthread_key_t created; pthread_key_create(&created, run_cleanups) == 0) key = created;
  stay_loaded();
}

}  // namespace

void at_thread_exit(void (*cleanup)()) {
  if (!key) return;
  pthread_setspecific(*key, new Cleanup{cleanup, static_cast<Cleanup*>(pthread_getspecific(*key))});
}

}  // namespace limpid::detail
