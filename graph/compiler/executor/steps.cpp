#include "graph/compiler/executor/steps.h"

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "graph/ir/control_ops.h"
#include "kernels/loops/copy.h"

namespace limpid::exec {
namespace {

Run& enter(Run& run, std::size_t body, std::span<const Place> places) {
  Run& inner = run.body(body);
  for (std::size_t i = 0; i < places.size(); ++i)
    inner.point(i, run.address(places[i]), run.source(places[i]));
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
  const kernels::Layout layouts[]{layout_of(to.spec), layout_of(from.spec)};
  const kernels::LoopNest nest(to.spec.sizes, layouts);
  if (const auto rows = kernels::Rows::of(nest, to.spec.dtype, from.spec.dtype);
      rows && nest.count() > 0) {
    return step_of(
        [to, from, rows = *rows](Run& run) { rows.copy(run.address(to), run.address(from)); });
  }
  return step_of([to, from](Run& run) {
    kernels::strided_copy(run.address(to), layout_of(to.spec), run.address(from),
                          layout_of(from.spec));
  });
}

std::unique_ptr<Step> view_copy_step(const ir::Node& node, const Place& to, const Place& from) {
  return step_of([&node, to, from](Run& run) {
    const auto copy =
        detail::view_copy_between(node.op(), run.attributes_of(node), from.spec, to.spec);
    const Place source{from.buffer, copy.from}, target{to.buffer, copy.to};
    kernels::strided_copy(run.address(target), layout_of(target.spec), run.address(source),
                          layout_of(source.spec));
  });
}

std::unique_ptr<Step> fused_step(FusedLoop loop) {
  return step_of([loop = std::move(loop)](Run& run) {
    std::optional<TileProgram> changed;
    loop.run(run.bases(), loop.program().with(run.attributes, changed));
  });
}

std::unique_ptr<Step> control_step(const ir::Node& node, std::vector<Place> places,
                                   std::size_t first_body) {
  if (node.as<ops::Cond>() != nullptr) {
    return step_of([places = std::move(places), first_body](Run& run) {
      const bool taken = *run.address(places[0]) != std::byte{0};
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
            body.point(i, run.address(places[i]) + (reverse ? rows - 1 - done : done) * step,
                       run.source(places[i]));
          }
          body.execute();
        }
      });
}

}  // namespace limpid::exec
