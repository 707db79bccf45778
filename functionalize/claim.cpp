#include "functionalize/claim.h"

#include <limpid/dispatch/keys.h>
#include "core/check.h"
#include "core/mutex.h"

#include <algorithm>
#include <unordered_map>

namespace limpid::detail::functional {
namespace {

constexpr std::uint16_t kKeyBit = KeySet(Key::Functionalize).bits();

using Claims = std::unordered_multimap<const Storage*, const Claim*>;

constinit Mutex mutex;

// Needs the lock. Never destroyed, for a thread may still end a guard while the process exits.
Claims& claims() {
  static Claims& claims = *new Claims;
  return claims;
}

}  // namespace

Bytes Bytes::with(Bytes other) const {
  if (empty() || other.empty()) return empty() ? other : *this;
  return {std::min(begin, other.begin), std::max(end, other.end)};
}

void Claim::extend(Bytes bytes) {
  if (!empty() && bytes_.holds(bytes)) return;
  const std::lock_guard lock(mutex);
  if (empty()) {
    claims().emplace(&storage_, this);
    // The key routes other threads' calls to the handler, which checks for claims.
    if (storage_.claims++ == 0) storage_.keys |= kKeyBit;
  }
  bytes_ = bytes_.with(bytes);
}

Claim::~Claim() {
  if (empty()) return;
  const std::lock_guard lock(mutex);
  auto entry = claims().equal_range(&storage_).first;
  while (entry->second != this) ++entry;
  claims().erase(entry);
  if (--storage_.claims == 0) storage_.keys &= ~std::uint64_t{kKeyBit};
}

void Claim::check_rivals(const Spec& spec) const {
  const Bytes wanted = Bytes::of(spec);
  const std::lock_guard lock(mutex);
  for (auto [entry, end] = claims().equal_range(&storage_); entry != end; ++entry) {
    if (entry->second != this && entry->second->bytes_.meets(wanted)) refuse_held_elsewhere();
  }
}

void refuse_held_elsewhere() {
  fail(
      "this tensor's elements are held by a FunctionalizeGuard of another thread or further out; "
      "end that guard first, or suspend it with NoFunctionalizeGuard");
}

}  // namespace limpid::detail::functional
