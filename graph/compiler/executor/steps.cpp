#include "graph/compiler/executor/steps.h"

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "graph/ir/control_ops.h"
#include "kernels/loops/copy.h"
#include "kernels/matmul/gemm.h"
#include "ops/matmul.h"

namespace limpid::exec {
namespace {

template <class Body>
std::unique_ptr<Step> step_of(Body body) {
  struct Made final : Step {
    explicit Made(Body&& body) : body(std::move(body)) {}
    void run(Run& run) const override { body(run); }
    Body body;
  };
  return std::make_unique<Made>(std::move(body));
}

std::byte* address(const Run& run, const Place& place) {
  return run.bases()[place.buffer] + byte_offset(place.spec);
}

kernels::Layout layout_of(const Place& place) {
  return {place.spec.dtype, place.spec.sizes, place.spec.strides};
}

kernels::Matrix matrix_at(const Run& run, const Place& place, const Dims& strides) {
  return {address(run, place), place.spec.dtype, strides[0], strides[1]};
}

Run& enter(Run& run, std::size_t body, std::span<const Place> places) {
  Run& inner = run.body(body);
  for (std::size_t i = 0; i < places.size(); ++i) inner.point(i, address(run, places[i]));
  return inner;
}

}  // namespace

std::unique_ptr<Step> kernel_step(const ir::Node& node, std::size_t first, std::size_t results) {
  if (!kernels::has_kernel(node.op())) throw Error(node.name(), "there is no kernel for the CPU");
  return step_of([&node, first, operands = node.operands().size(), results](Run& run) {
    kernels::run_kernel(node.op(), run.attributes_of(node), run.tensors(first, operands),
                        run.tensors(first + operands, results));
  });
}

std::unique_ptr<Step> copy_step(const Place& to, const Place& from) {
  const kernels::Layout layouts[]{layout_of(to), layout_of(from)};
  const kernels::LoopNest nest(to.spec.sizes, layouts);
  if (const auto rows = kernels::Rows::of(nest, to.spec.dtype, from.spec.dtype);
      rows && nest.count() > 0) {
    return step_of(
        [to, from, rows = *rows](Run& run) { rows.copy(address(run, to), address(run, from)); });
  }
  return step_of([to, from](Run& run) {
    kernels::strided_copy(address(run, to), layout_of(to), address(run, from), layout_of(from));
  });
}

std::unique_ptr<Step> view_copy_step(const ir::Node& node, const Place& to, const Place& from) {
  return step_of([&node, to, from](Run& run) {
    const auto copy =
        detail::view_copy_between(node.op(), run.attributes_of(node), from.spec, to.spec);
    const Place source{from.buffer, copy.from}, target{to.buffer, copy.to};
    kernels::strided_copy(address(run, target), layout_of(target), address(run, source),
                          layout_of(source));
  });
}

std::unique_ptr<Step> fused_step(FusedLoop loop) {
  return step_of([loop = std::move(loop)](Run& run) {
    std::optional<TileProgram> changed;
    loop.run(run.bases(), loop.program().with(run.attributes, changed));
  });
}

bool is_plain_product(const ir::Node& node) {
  const bool adds = node.as<ops::Addmm>() != nullptr;
  if ((!adds && node.as<ops::Matmul>() == nullptr) || node.writes() || node.changing) return false;
  const auto is_matrix = [](const ir::Value* value) {
    return value->spec().rank() == 2 && value->meta().numel() > 0;
  };
  const Spec& result = node.result()->spec();
  return result.dtype == kFloat32 && std::ranges::all_of(node.operands().last(2), is_matrix) &&
         (!adds || (node.operand(0)->spec().dtype == kFloat32 &&
                    broadcast_strides(node.operand(0)->spec(), result.sizes)[1] <= 1));
}

std::unique_ptr<Step> product_step(const ir::Node& node, std::vector<Place> places,
                                   FusedLoop follower) {
  const auto* addmm = node.as<ops::Addmm>();
  const float alpha = addmm != nullptr ? addmm->alpha.to<float>() : 1;
  const float beta = addmm != nullptr ? addmm->beta.to<float>() : 0;
  const Dims addend =
      addmm != nullptr ? broadcast_strides(places[0].spec, places.back().spec.sizes) : Dims{0, 0};
  return step_of([=, places = std::move(places), follower = std::move(follower)](Run& run) {
    const Place &a = places.end()[-3], &b = places.end()[-2], &out = places.back();
    std::optional<TileProgram> changed;
    const TileProgram& program = follower.program().with(run.attributes, changed);
    const auto follow = [&](int64_t row, int64_t col, int64_t rows, int64_t cols) {
      follower.run_part(run.bases(), program, row, col, rows, cols);
    };
    const kernels::Epilogue epilogue(follow);
    kernels::gemm(kernels::Product<float>{
        a.spec.sizes[0], b.spec.sizes[1], a.spec.sizes[1], matrix_at(run, a, a.spec.strides),
        matrix_at(run, b, b.spec.strides), reinterpret_cast<float*>(address(run, out)),
        b.spec.sizes[1], alpha, beta, matrix_at(run, places[0], addend), &epilogue});
  });
}

std::unique_ptr<Step> control_step(const ir::Node& node, std::vector<Place> places,
                                   std::size_t first_body) {
  if (node.as<ops::Cond>() != nullptr) {
    return step_of([places = std::move(places), first_body](Run& run) {
      const bool taken = *address(run, places[0]) != std::byte{0};
      enter(run, first_body + (taken ? 0 : 1), std::span(places).subspan(1)).execute();
    });
  }
  if (node.as<ops::WhileLoop>() != nullptr) {
    return step_of([places = std::move(places), first_body](Run& run) {
      Run &test = enter(run, first_body, places), &body = enter(run, first_body + 1, places);
      std::byte goes_on{};
      test.point(places.size(), &goes_on);
      for (test.execute(); goes_on != std::byte{0}; test.execute()) body.execute();
    });
  }
  const ops::Scan& scan = *node.as<ops::Scan>();
  std::vector<std::size_t> with_rows;
  for (auto i = static_cast<std::size_t>(scan.carried); i < places.size(); ++i) {
    if (std::cmp_less(i, scan.carried + scan.scanned) || i >= node.operands().size())
      with_rows.push_back(i);
  }
  return step_of(
      [places = std::move(places), with_rows, first_body, reverse = scan.reverse](Run& run) {
        Run& body = enter(run, first_body, places);
        const int64_t rows = places[with_rows[0]].spec.sizes[0];
        for (int64_t done = 0; done < rows; ++done) {
          for (const std::size_t i : with_rows) {
            const Spec& spec = places[i].spec;
            const int64_t step = spec.numel() > 0 ? spec.strides[0] * element_size(spec.dtype) : 0;
            body.point(i, address(run, places[i]) + (reverse ? rows - 1 - done : done) * step);
          }
          body.execute();
        }
      });
}

}  // namespace limpid::exec
