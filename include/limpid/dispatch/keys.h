// The dispatch keys, and the thread-local state that includes or excludes them.
//
// The keys of a call are those of its tensors, plus the thread's included keys, minus its excluded
// ones. The highest handles the call, and any call that its handler makes goes to lower keys.
#pragma once

#include <limpid/core/device.h>

#include <bit>
#include <cstdint>
#include <string_view>

namespace limpid {

/// Lowest first; later versions may insert keys. Do not include or exclude Record, Device, Track or
/// Capture yourself: without Track, autograd misses writes.
enum class Key : std::uint8_t {
  CPU,            ///< Computes.
  Record,         ///< Under `compile`, records calls to run them together later.
  Device,         ///< Sends pure calls to a registered device.
  Meta,           ///< Gives results a geometry and a dtype, but no elements.
  Mode,           ///< The thread's stack of interceptors.
  Functionalize,  ///< Turns writes, and optionally views, into pure operators.
  Batch,          ///< Under `vmap`, runs a call for all rows at once.
  Track,          ///< Increments version counters, and notes each view's base.
  Autograd,       ///< Records the autograd graph.
  Capture,        ///< While a graph is captured, swaps outside tensors for their stand-ins.
};
inline constexpr int kKeyCount = 10;

std::string_view name(Key key);

class KeySet {
 public:
  constexpr KeySet() = default;
  constexpr KeySet(Key key) : bits_(1U << static_cast<int>(key)) {}
  constexpr explicit KeySet(unsigned bits) : bits_(bits) {}
  /// `key` and all above it.
  static constexpr KeySet from(Key key) { return KeySet((1U << kKeyCount) - KeySet(key).bits_); }

  constexpr std::uint16_t bits() const { return bits_; }
  constexpr bool has(Key key) const { return (bits_ & KeySet(key).bits_) != 0; }
  /// CPU if the set is empty.
  constexpr Key highest() const { return static_cast<Key>(std::bit_width(bits_ | 1U) - 1); }

  constexpr KeySet operator|(KeySet other) const { return KeySet(bits_ | other.bits_); }
  constexpr KeySet operator-(KeySet other) const { return KeySet(bits_ & ~other.bits_); }
  constexpr bool operator==(const KeySet&) const = default;

 private:
  std::uint16_t bits_ = 0;
};

constexpr KeySet operator|(Key a, Key b) { return KeySet(a) | b; }

class Mode;

namespace detail {

struct VmapFrame;

struct ThreadState {
  KeySet included = Key::Track;
  KeySet excluded;
  bool grad_enabled = true;
  bool reapply_views = true;
  bool in_backward = false;
  /// Where results are made while the Device key is included. Operands are then brought there.
  Device device;
  /// The top of the stack of modes.
  Mode* mode = nullptr;
  /// The innermost `vmap` that is running, or null.
  const VmapFrame* vmap = nullptr;
  /// The number of the innermost functionalization scope, or 0.
  std::uint64_t scope = 0;

  bool is_active(Key key) const { return (included - excluded).has(key); }
};

extern constinit thread_local ThreadState thread_state;

/// Sets a variable, and restores it on destruction.
template <class T>
class [[nodiscard]] Setting {
 public:
  Setting(T& variable, T value) : variable_(variable), previous_(variable) { variable = value; }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { variable_ = previous_; }

 private:
  T& variable_;
  T previous_;
};

}  // namespace detail

/// Adds keys to each call on this thread. Under `IncludeGuard(Key::Meta)` nothing is computed.
struct IncludeGuard : detail::Setting<KeySet> {
  explicit IncludeGuard(KeySet keys)
      : Setting(detail::thread_state.included, detail::thread_state.included | keys) {}
};

/// Removes keys from each call on this thread, even if its tensors or an IncludeGuard add them.
struct ExcludeGuard : detail::Setting<KeySet> {
  explicit ExcludeGuard(KeySet keys)
      : Setting(detail::thread_state.excluded, detail::thread_state.excluded | keys) {}
};

/// Turns gradient recording on or off for this thread.
struct AutoGradMode : detail::Setting<bool> {
  explicit AutoGradMode(bool enabled) : Setting(detail::thread_state.grad_enabled, enabled) {}
};

struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};

struct GradMode {
  static bool is_enabled() { return detail::thread_state.grad_enabled; }
  static void set_enabled(bool enabled) { detail::thread_state.grad_enabled = enabled; }
};

}  // namespace limpid
