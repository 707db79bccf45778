// A module in an archive. The paths are the names of its state dict.
#include <limpid/interop/archive.h>

#include <limpid/dispatch/keys.h>
#include <limpid/nn/module.h>
#include "core/check.h"

#include <algorithm>

namespace limpid::nn {
namespace {

// Undefined if the archive lacks it.
Tensor saved_in(const serialize::InputArchive& archive, const std::string& name) {
  Tensor saved;
  archive.try_read(name, saved);
  return saved;
}

// An empty or Meta tensor takes the sizes of the saved one. But sizes are all that a saved empty
// tensor has, so there only a size of 0 gives way.
bool is_placeholder(const Tensor& own, const Tensor& saved) {
  if (own.numel() > 0) return own.is_meta();
  const auto fits = [](int64_t size, int64_t given) { return size == 0 || size == given; };
  return saved.numel() > 0 || saved.dim() != own.dim() ||
         std::ranges::equal(own.sizes(), saved.sizes(), fits);
}

void load_tensor(const serialize::InputArchive& archive, const std::string& name,
                 const Tensor& own) {
  const Tensor saved = saved_in(archive, name);
  require(saved.defined(), "expected the archive to have a tensor named `{}`",
          archive.path_of(name));
  if (is_placeholder(own, saved)) {
    own.set_data(saved.detach().to(own.is_meta() ? saved.device() : own.device(), own.dtype()));
    return;
  }
  require(saved.sizes() == own.sizes(), "expected `{}` to have sizes {}, got {}",
          archive.path_of(name), own.sizes(), saved.sizes());
  own.copy_(saved);
}

// A placeholder may have taken other sizes, or another device.
void restore(const Tensor& own, const Tensor& old) {
  if (own.sizes() != old.sizes() || own.device() != old.device()) return own.set_data(old);
  own.copy_(old);
}

}  // namespace

void Module::save(serialize::OutputArchive& archive) const {
  for (const auto* tensors : {&parameters_, &buffers_}) {
    for (const auto& item : *tensors) {
      if (item->defined()) archive.write(item.key(), *item);
    }
  }
  for (const auto& child : children_) {
    if (!child.value()->is_serializable()) continue;
    serialize::OutputArchive nested;
    child.value()->save(nested);
    archive.write(child.key(), nested);
  }
}

void Module::load(serialize::InputArchive& archive) {
  const NoGradGuard no_grad;
  // A child may have a `load` of its own, so a mismatch is not yet an error. But if there is one,
  // the old values are kept, to be put back.
  NamedTensors state;
  for (const auto& tensors : {named_parameters(), named_buffers()}) {
    for (const auto& item : tensors) state.emplace(item.key(), *item);
  }
  std::vector<std::pair<Tensor, Tensor>> backup;
  if (std::ranges::any_of(state, [&](const auto& named) {
        const Tensor saved = saved_in(archive, named.first);
        return !saved.defined() || saved.sizes() != named.second.sizes();
      })) {
    for (const auto& named : state) backup.emplace_back(named.second, named.second.clone());
  }
  try {
    for (const auto* tensors : {&parameters_, &buffers_}) {
      for (const auto& item : *tensors) {
        if (item->defined()) load_tensor(archive, item.key(), *item);
      }
    }
    for (const auto& child : children_) {
      serialize::InputArchive nested = archive.nested(child.key());
      if (child.value()->is_serializable()) child.value()->load(nested);
    }
  } catch (Error& error) {
    for (const auto& [own, old] : backup) restore(own, old);
    error.set_op_name("load");
    throw;
  }
}

}  // namespace limpid::nn
