#include "graph/compiler/executor/product_steps.h"

#include <limpid/ops/conv_pool.h>
#include <limpid/ops/matmul.h>
#include "core/layouts.h"
#include "graph/compiler/layouts.h"
#include "kernels/loops/strided_loop.h"
#include "kernels/nn/channels_last.h"

namespace limpid::exec {
namespace {

using detail::Ref;
using detail::Storage;
using kernels::Epilogue;
using kernels::Matrix;

float* floats_at(const Run& run, const Place& place) {
  return reinterpret_cast<float*>(run.address(place));
}
float* floats_in(const Ref<Storage>& storage) {
  return storage ? reinterpret_cast<float*>(storage->data()) : nullptr;
}

// Calls `body(epilogue, companion)`, with nulls if there is no follower.
template <class Body>
void with_epilogue(const Run& run, const std::optional<FusedLoop>& follower, const Body& body) {
  if (!follower) return body(nullptr, nullptr);
  std::optional<TileProgram> changed;
  const TileProgram& program = follower->program().with(run.attributes, changed);
  const auto follow = [&](int64_t row, int64_t col, int64_t rows, int64_t cols) {
    follower->run_part(run.bases(), program, row, col, rows, cols);
  };
  const Epilogue epilogue(follow);
  body(&epilogue,
       follower->companion() != nullptr ? floats_at(run, *follower->companion()) : nullptr);
}

// The strides of a batch of matrices as one tall matrix.
std::optional<Dims> tall_strides(const Spec& spec) {
  return reshaped_strides(spec, {spec.numel() / spec.sizes.back(), spec.sizes.back()});
}

kernels::Convolution shape_of(const ir::Node& node) {
  const ops::Conv2d& op = *node.as<ops::Conv2d>();
  const Dims &in = node.operand(0)->spec().sizes, &filters = node.operand(1)->spec().sizes;
  const Dims& out = node.result()->spec().sizes;
  return {in[0],
          op.groups,
          filters[1],
          filters[0] / op.groups,
          {{in[2], out[2], filters[2], op.stride.front(), op.padding.front(), op.dilation.front()},
           {in[3], out[3], filters[3], op.stride.back(), op.padding.back(), op.dilation.back()}}};
}

// A place's images as channels-last floats, in a buffer if they lie otherwise.
class Images {
 public:
  Images(const Run& run, const Place& place) : place_(place.spec), first_(run.address(place)) {
    if (!is_channels_last(place_)) buffer_ = detail::make_ref<Storage>(dense_.storage_bytes());
  }
  float* data() const { return buffer_ ? floats_in(buffer_) : reinterpret_cast<float*>(first_); }
  void load() const {
    if (buffer_)
      kernels::strided_copy(buffer_->data(), layout_of(dense_), first_, layout_of(place_));
  }
  void store() const {
    if (buffer_)
      kernels::strided_copy(first_, layout_of(place_), buffer_->data(), layout_of(dense_));
  }

 private:
  const Spec& place_;
  const Spec dense_ = channels_last(place_);
  std::byte* first_;
  Ref<Storage> buffer_;
};

}  // namespace

bool is_plain_product(const ir::Node& node) {
  const bool adds = node.as<ops::Addmm>() != nullptr;
  if ((!adds && node.as<ops::Matmul>() == nullptr) || node.writes() || node.changing) return false;
  const Spec &a = node.operands().end()[-2]->spec(), &b = node.operands().back()->spec();
  const Spec& result = node.result()->spec();
  return result.dtype == kFloat32 && a.rank() >= 2 && b.rank() == 2 && a.numel() > 0 &&
         b.numel() > 0 && tall_strides(a) &&
         (!adds || (node.operand(0)->spec().dtype == kFloat32 &&
                    broadcast_strides(node.operand(0)->spec(), result.sizes)[1] <= 1));
}

// A small operand is packed in the cache in no time, and many rows pay for packing any.
bool gains_by_packing(const ir::Node& node) {
  const Spec& b = node.operands().back()->spec();
  const int64_t rows = node.result()->spec().numel() / b.sizes[1];
  return b.numel() >= 1 << 14 && rows <= 2048 &&
         kernels::reads_packed(rows, b.sizes[1], b.sizes[0]);
}

std::unique_ptr<Step> product_step(const ir::Node& node, std::vector<Place> places,
                                   std::optional<FusedLoop> follower) {
  const auto* addmm = node.as<ops::Addmm>();
  const float alpha = addmm != nullptr ? addmm->alpha.to<float>() : 1;
  const float beta = addmm != nullptr ? addmm->beta.to<float>() : 0;
  const Dims addend =
      addmm != nullptr ? broadcast_strides(places[0].spec, places.back().spec.sizes) : Dims{0, 0};
  const Dims left = tall_strides(places.end()[-3].spec).value();
  const int64_t depth = places.end()[-2].spec.sizes[0], cols = places.end()[-2].spec.sizes[1];
  const int64_t rows = places.back().spec.numel() / cols;
  const bool packs = gains_by_packing(node);
  return step_of([=, places = std::move(places), follower = std::move(follower)](Run& run) {
    const Place &a = places.end()[-3], &b = places.end()[-2];
    const Matrix right(floats_at(run, b), b.spec.strides[0], b.spec.strides[1]);
    const auto pack = [&](float* target) { kernels::pack_operand(right, depth, cols, target); };
    const Ref<Storage> packed =
        packs ? run.packed(
                    b, {run.address(b), b.spec, 0, kernels::packed_size(depth, cols), true, pack})
              : nullptr;
    with_epilogue(run, follower, [&](const Epilogue* epilogue, const float* companion) {
      kernels::gemm(kernels::Product<float>{rows, cols, depth,
                                            Matrix(floats_at(run, a), left[0], left[1]), right,
                                            floats_at(run, places.back()), cols, alpha, beta,
                                            Matrix(floats_at(run, places[0]), addend[0], addend[1]),
                                            epilogue, floats_in(packed), companion});
    });
  });
}

bool is_plain_convolution(const ir::Node& node) {
  if (node.as<ops::Conv2d>() == nullptr || node.changing) return false;
  const auto is_dense = [](const ir::Value* value) {
    return value == nullptr || value->spec().is_contiguous();
  };
  const Spec& result = node.result()->spec();
  return result.dtype == kFloat32 && result.rank() == 4 && result.numel() > 0 &&
         std::ranges::all_of(node.operands().subspan(1), is_dense) &&
         kernels::filter_form(shape_of(node)) != kernels::FilterForm::None;
}

std::unique_ptr<Step> convolution_step(const ir::Node& node, std::vector<Place> places,
                                       std::optional<FusedLoop> follower) {
  const kernels::Convolution shape = shape_of(node);
  return step_of([shape, places = std::move(places), follower = std::move(follower)](Run& run) {
    const Place& weight = places[1];
    const float* filters = floats_at(run, weight);
    const auto pack = [&](float* target) { kernels::pack_filters(shape, filters, target); };
    const Ref<Storage> packed = run.packed(
        weight, {run.address(weight), weight.spec, static_cast<int>(kernels::filter_form(shape)),
                 kernels::packed_filters_size(shape), false, pack});
    const Images input(run, places[0]), output(run, places.back());
    const float* bias = places.size() == 4 ? floats_at(run, places[2]) : nullptr;
    input.load();
    with_epilogue(run, follower, [&](const Epilogue* epilogue, const float* companion) {
      kernels::convolve_channels_last(shape, {input.data(), filters, floats_in(packed), bias,
                                              output.data(), epilogue, companion});
    });
    output.store();
  });
}

}  // namespace limpid::exec
