#include "dispatch/forms.h"

#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"

#include <algorithm>

namespace limpid::detail {
namespace {

void require_writable(const Call& call, const Tensor& tensor) {
  require(tensor.is_contiguous() || !tensor.spec().overlaps_itself(),
          "cannot write to sizes {} with strides {}, where elements share memory; clone it first",
          tensor.sizes(), tensor.strides());
  unsigned keys = thread_state.included.bits();
  for (const Tensor& operand : call.operands)
    keys |= operand.defined() ? operand.impl()->keys() : 0;
  require(!KeySet(keys).has(Key::Meta) || KeySet(tensor.impl()->keys()).has(Key::Meta),
          "cannot write a Meta result to a tensor that has elements");
}

void check_written_operands(const Call& call, Specs& specs) {
  Call writing = call;
  writing.form = Form::InPlace;
  const auto written = writing.written();
  for (std::size_t i = 0; i < written.size(); ++i) {
    specs.push_back(dense_like(*written[i], written[i]->dtype()));
    if (call.form == Form::Fresh) continue;
    require_writable(call, *written[i]);
    for (std::size_t j = 0; j < i; ++j) {
      require(
          !written[i]->is_alias_of(*written[j]) || !overlap(written[i]->spec(), written[j]->spec()),
          "cannot write two operands that share memory; clone one first");
    }
  }
}

void check_destination(const Call& call, const Specs& specs) {
  require(specs.size() == 1, "expected one result to write, got {}", specs.size());
  const Tensor& target = destination(call);
  const Spec& result = specs[0];
  require(result.dtype == target.dtype() ||
              (call.op->has(kCasts) && can_cast(result.dtype, target.dtype())),
          "cannot write a {} result to a tensor of {}", result.dtype, target.dtype());
  if (call.form == Form::InPlace) {
    require(result.sizes == target.sizes(),
            "cannot write a result of sizes {} to a tensor of sizes {}", result.sizes,
            target.sizes());
  }
  require_writable(call, target);
}

// Positive if `inner` should have the larger stride, negative if `outer` should, else 0.
int compare_dimensions(std::span<const Dims> strides, const Dims& sizes, int64_t inner,
                       int64_t outer) {
  for (const Dims& stride : strides) {
    if (stride[inner] == 0 || stride[outer] == 0) continue;
    if (stride[inner] != stride[outer]) return stride[inner] > stride[outer] ? 1 : -1;
    if (sizes[inner] > sizes[outer]) return 1;
  }
  return 0;
}

[[gnu::noinline]] void reorder(Spec& spec, Operands operands) {
  SmallVector<Dims, 4> strides;
  for (const Tensor& operand : operands) {
    if (operand.defined()) strides.push_back(broadcast_strides(operand.spec(), spec.sizes));
  }
  Dims order;  // From the innermost dimension.
  for (int64_t d = spec.rank(); d-- > 0;) order.push_back(d);
  for (int64_t placed = 1; placed < spec.rank(); ++placed) {
    for (int64_t moving = placed, other = placed - 1; other >= 0; --other) {
      const int verdict = compare_dimensions(strides, spec.sizes, order[other], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  int64_t stride = 1;
  for (const int64_t d : order) {
    spec.strides[d] = stride;
    stride *= spec.sizes[d] > 0 ? spec.sizes[d] : 1;
  }
}

// Whether the operand's strides are consistent with row-major order.
bool keeps_order(const Tensor& operand) {
  if (!operand.defined() || operand.is_contiguous()) return true;
  return std::ranges::adjacent_find(operand.strides(), std::less_equal()) ==
         operand.strides().end();
}

bool strides_forbid(const Call& call) {
  return call.op->fits != nullptr && !call.op->fits(call.attributes, call.operands[0].spec());
}

}  // namespace

void infer(const Call& call, Specs& specs) {
  call.op->shape(call.attributes, call.operands, specs);
  if (call.op->writes_operands) {
    check_written_operands(call, specs);
  } else if (call.form != Form::Fresh) {
    check_destination(call, specs);
  }
}

std::optional<Spec> resized_for(const Tensor& out, const Spec& result) {
  if (out.sizes() == result.sizes) return std::nullopt;
  return Spec({result.sizes, result.strides, out.storage_offset()}, out.dtype());
}

void grow(Storage& storage, int64_t bytes) {
  if (bytes <= storage.size()) return;
  await_recorded(storage, Access::Write);
  if (storage.device().is_external()) synchronize(Key::Device, storage, Access::Write);
  storage.reserve(bytes);
}

void resize(const Tensor& tensor, const Spec& spec) {
  TensorImpl& impl = *tensor.impl();
  const TensorImpl checked(spec, impl.shared_storage());
  grow(impl.storage(), spec.storage_bytes());
  impl.rebind(spec, impl.shared_storage());
}

bool copies_view(const Call& call) {
  return call.form == Form::Fresh || (call.on_values && strides_forbid(call));
}

void require_inside_storage(const Call& call, const Spec& view) {
  const int64_t bytes = call.operands.back().impl()->storage().size();
  require(call.op->has(kGrows) || view.storage_bytes() <= bytes,
          "sizes {} with strides {} and offset {} need {} bytes, but the storage has {}",
          view.sizes, view.strides, view.offset, view.storage_bytes(), bytes);
}

Spec view_spec(const Call& call) {
  Spec spec = call.operands.back().spec();
  call.op->view(call.attributes, spec);
  if (call.op->has(kAddressesStorage)) require_inside_storage(call, spec);
  return spec;
}

Spec view_copy_spec(const Call& call) {
  const bool repacks = (call.on_values || call.op->has(kReshapes)) && strides_forbid(call);
  Spec spec = repacks ? Spec(call.operands[0].sizes(), call.operands[0].dtype()) : view_spec(call);
  if (repacks) call.op->view(call.attributes, spec);
  return {spec.sizes, spec.dtype};
}

ViewCopy view_copy_between(const Operator& op, const void* attributes, Spec source, Spec result) {
  if (op.fits == nullptr || op.fits(attributes, source)) {
    op.view(attributes, source);
  } else {  // Only a view that keeps the row-major order of the bytes can fail to fit.
    result = Spec(source.sizes, source.dtype);
  }
  return {std::move(source), std::move(result)};
}

Results apply_view(const Call& call) {
  Results results;
  if (call.form == Form::View) {
    results.emplace_result_of([&] { return make_view(call); });
    return results;
  }
  const Spec spec = view_spec(call);
  const Tensor &self = call.operands[0], &source = call.operands.back();
  if (call.op->has(kGrows)) {
    resize(self, spec);
  } else {
    require(spec.dtype == self.dtype(), "expected a source of {}, got {}", self.dtype(),
            spec.dtype);
    require(self.device() == source.device(), "expected a source on {}, got one on {}",
            self.device(), source.device());
    if (!self.is_alias_of(source)) self.impl()->base = nullptr;
    self.impl()->rebind(spec, source.impl()->shared_storage());
  }
  return results;
}

Spec dense_like(Operands operands, const Dims& sizes, DType dtype) {
  Spec spec(sizes, dtype);
  if (sizes.size() > 1 && !std::ranges::all_of(operands, keeps_order)) reorder(spec, operands);
  return spec;
}

Tensor make_meta(const Spec& spec) {
  auto storage =
      make_ref<Storage>(Storage::NoBytes(), spec.storage_bytes(), KeySet(Key::Meta).bits());
  return Tensor(make_ref<TensorImpl>(spec, std::move(storage)));
}

void require_unwrapped(const Call& call) {
  const auto is_held = [](const Tensor& tensor) {
    const TensorImpl* impl = tensor.impl();
    return impl != nullptr &&
           (impl->is_wrapped() || (thread_state.scope != 0 && impl->storage().claims > 0));
  };
  require(std::ranges::none_of(call.operands, is_held) &&
              !(call.form == Form::Out && is_held(*call.out)),
          "a tensor whose elements a FunctionalizeGuard holds was used beneath that guard; suspend "
          "the guard with NoFunctionalizeGuard instead of excluding its key");
}

}  // namespace limpid::detail
