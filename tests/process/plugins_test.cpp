#ifdef PLUGIN_PATH
#include <process/fresh_process.h>
#include <support/scratch_folder.h>

#include <dlfcn.h>

#include <thread>

namespace limpid::test {
namespace {

// Far more than would fit the loader's spare room, if they needed static thread-local storage.
constexpr int kPlugins = 12;

TEST(Plugins, ManyWorkSideBySideAndMayBeClosedBeforeAThreadEnds) {
  expect_in_fresh_process([] {
    const ScratchFolder folder;
    std::vector<void*> plugins;
    for (int i = 0; i < kPlugins; ++i) {
      const std::filesystem::path copy = folder / (std::to_string(i) + ".so");
      std::filesystem::copy_file(PLUGIN_PATH, copy);
      plugins.push_back(dlopen(copy.c_str(), RTLD_NOW | RTLD_LOCAL));
      if (plugins.back() == nullptr) return std::cerr << dlerror(), false;
    }
    int working = 0;
    std::thread([&] {
      for (void* plugin : plugins) {
        working += reinterpret_cast<bool (*)()>(dlsym(plugin, "plugin_works"))();
        dlclose(plugin);
      }
    }).join();
    return working == kPlugins;
  });
}

}  // namespace
}  // namespace limpid::test
#endif
