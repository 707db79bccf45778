// Tests a custom operator's kernel against its schema.
#include <limpid/autograd/custom_operator.h>
#include <limpid/autograd/gradcheck.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/handlers.h"

#include <algorithm>
#include <cstring>

namespace limpid {
namespace {

using Bytes = std::vector<std::byte>;

Bytes bytes_of(const detail::Storage& storage) {
  return {storage.data(), storage.data() + storage.size()};
}

// The elements' bits, in row-major order.
Bytes bits(const Tensor& tensor) { return bytes_of(alias_copy(tensor).impl()->storage()); }

// A tensor whose storage is filled with `filler` and has a margin on both sides, so that a slightly
// out-of-bounds write is detected instead of crashing.
Tensor filled(Spec spec, int filler) {
  constexpr int64_t kMargin = 64;
  spec.offset = kMargin;
  const Tensor flat = detail::allocate({spec.extent() + 2 * kMargin, spec.dtype});
  std::memset(detail::data(flat), filler, flat.nbytes());
  return detail::restride(flat, spec);
}

// With the dimensions in the reverse order, and a gap after each element.
Spec scattered(Spec spec) {
  int64_t stride = 2;
  for (int64_t d = 0; d < spec.rank(); ++d) {
    spec.strides[d] = stride;
    stride *= std::max<int64_t>(spec.sizes[d], 1);
  }
  return spec;
}

// A tensor that is passed to a kernel, and a snapshot of it from before the call.
class Watched {
 public:
  Watched(const Tensor& tensor, std::string role)
      : tensor_(tensor),
        role_(std::move(role)),
        spec_(tensor.spec()),
        storage_(tensor.impl()->shared_storage()),
        bytes_(bytes_of(*storage_)),
        version_(storage_->version()),
        holders_(holders()) {}

  void require_in_place() const {
    require(&tensor_.impl()->storage() == storage_.get(),
            "the kernel made {} an alias of another tensor; copy the elements instead", role_);
  }

  void require_only(bool written, bool resized) const {
    require(resized || tensor_.spec() == spec_, "the kernel changed the geometry of {}", role_);
    require(holders() == holders_, "the kernel kept a reference to {}; keep a clone instead",
            role_);
    if (resized) return;
    if (!written) {
      return require(bytes_of(*storage_) == bytes_ && storage_->version() == version_,
                     "the kernel wrote to {}; declare it as `Tensor!` in the schema", role_);
    }
    const Tensor expected = filled(spec_, 0);
    std::ranges::copy(bytes_, expected.impl()->storage().data());
    expected.copy_(tensor_);
    require(bytes_of(*storage_) == bytes_of(expected.impl()->storage()),
            "the kernel wrote outside the elements of {}; mind its sizes and strides", role_);
  }

 private:
  std::uint32_t holders() const { return storage_->use_count() + tensor_.impl()->use_count(); }

  const Tensor& tensor_;
  std::string role_;
  Spec spec_;
  detail::Ref<detail::Storage> storage_;
  Bytes bytes_;
  std::uint32_t version_, holders_;
};

// Calls the kernel directly and watches it. Returns its results, then the operands that it wrote.
std::vector<Tensor> trial(const BoundOp& bound, Operands samples, bool scatter, int filler) {
  const Operator& op = bound.op();
  const auto parameter = [&](std::size_t i) { return op.schema.parameter_of(i, samples.size()); };
  std::vector<Tensor> operands(samples.size()), results;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    if (!samples[i].defined()) continue;
    const Spec dense(samples[i].sizes(), samples[i].dtype());
    operands[i] = filled(scatter ? scattered(dense) : dense, 0).copy_(samples[i]);
  }
  Specs specs;
  op.shape(bound.attributes(), operands, specs);
  const bool resized = op.has(kDataDependent), any_strides = op.has(kPointwise | kUpdate);
  for (const Spec& spec : specs) {
    results.push_back(resized ? detail::allocate(spec)
                              : filled(scatter && any_strides ? scattered(spec) : spec, filler));
  }
  if (op.has(kUpdate)) results.at(0).copy_(operands.at(0));

  std::vector<Watched> watched;
  std::vector<bool> written;
  for (std::size_t i = 0; i < results.size(); ++i) {
    watched.emplace_back(results[i], text("result {}", i));
    written.push_back(true);
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].defined()) continue;
    watched.emplace_back(operands[i], text("`{}`", parameter(i).name));
    written.push_back(parameter(i).is_written);
  }
  kernels::run_kernel(op, bound.attributes(), operands, results);
  for (const Watched& tensor : watched) tensor.require_in_place();
  for (std::size_t i = 0; i < watched.size(); ++i) {
    watched[i].require_only(written[i], resized && i < results.size());
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].defined() && parameter(i).is_written) results.push_back(operands[i]);
  }
  return results;
}

// Within rounding, since a kernel's summation order may depend on its operands' strides.
bool agree(const Tensor& a, const Tensor& b) {
  if (a.sizes() != b.sizes()) return false;
  const double tolerance = a.element_size() == 2 ? 1e-2 : 1e-4;
  return a.is_floating_point() ? allclose(a, b, tolerance, tolerance / 10, true)
                               : bits(a) == bits(b);
}

void check_kernel(const BoundOp& op, std::vector<Tensor> samples) {
  for (Tensor& sample : samples) {
    if (sample.defined()) sample = detail::readable(sample);
  }
  // Track stays on, so that the version counter reveals even a write that changes no value.
  const ExcludeGuard direct((KeySet::from(Key::Mode) - Key::Track) | Key::Record);
  const std::vector<Tensor> plain = trial(op, samples, false, 0),
                            again = trial(op, samples, false, 1),
                            strided = trial(op, samples, true, 0);
  for (std::size_t i = 0; i < plain.size(); ++i) {
    require(bits(plain[i]) == bits(again[i]),
            "result {} differs between two runs; the kernel must set every element, from its "
            "operands and attributes alone",
            i);
    require(agree(plain[i], strided[i]),
            "result {} differs when the operands are not contiguous; use their strides", i);
  }
}

}  // namespace

void check_operator(const BoundOp& op, const std::vector<Tensor>& operands) {
  if (!op || !kernels::has_kernel(op.op()))
    throw Error("check_operator", "expected an operator with a kernel");
  const auto run = [&](const std::vector<Tensor>& given) {
    const Call call{&op.op(), op.attributes(), given, op.op().plain_form};
    const Results results = dispatch(call);
    std::vector<Tensor> all(results.begin(), results.end());
    for (const Tensor* written : call.written()) all.push_back(*written);
    return all;
  };
  with_op_name(op.op().schema.name, [&] {
    op.op().schema.require_operands(operands.size());
    check_kernel(op, operands);

    bool tracked = false, coarse = false;
    for (const Tensor& operand : operands) {
      if (!operand.defined() || !operand.requires_grad()) continue;
      tracked = true;
      coarse |= operand.dtype() != kFloat64;
    }
    using Options = autograd::GradcheckOptions;
    if (tracked) autograd::gradcheck(run, operands, coarse ? Options{1e-2, 1e-2, 1e-2} : Options{});
  });
}

}  // namespace limpid
