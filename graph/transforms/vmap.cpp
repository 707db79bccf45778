// `vmap` maps its arguments, runs the function once, and stacks its results.
#include <limpid/graph/transforms.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "graph/transforms/batching.h"
#include "graph/transforms/written_argument.h"

namespace limpid {

std::optional<int64_t> func::MappedDims::at(std::size_t i, std::size_t count,
                                            const char* what) const {
  require(is_for_all_ || dims_.size() == count, "expected a dimension for each of {} {}, got {}",
          count, what, dims_.size());
  return dims_[is_for_all_ ? 0 : i];
}

namespace detail {
namespace {

// Each tensor with its mapped dimension first, or undefined if it has none.
Results rows_first(Operands tensors, std::span<const std::size_t> counts,
                   const func::MappedDims& dims) {
  Results all;
  for (std::size_t argument = 0; argument < counts.size(); ++argument) {
    const std::optional<int64_t> dim = dims.at(argument, counts.size(), "arguments");
    for (const Tensor& tensor : tensors.subspan(all.size(), counts[argument])) {
      Tensor& moved = all.emplace_back();
      if (!dim || !tensor.defined()) continue;
      require(tensor.dim() > 0,
              "cannot map argument {}, which is 0-dim; give it std::nullopt as its dimension",
              argument);
      moved = wrap_dim(*dim, tensor.dim()) == 0 ? tensor : tensor.movedim(*dim, 0);
    }
  }
  return all;
}

int64_t count_rows(Operands all) {
  std::optional<int64_t> size;
  for (const Tensor& each : all) {
    if (!each.defined()) continue;
    require(size.value_or(each.size(0)) == each.size(0),
            "expected as many rows in each mapped tensor, got {} and {}", size.value_or(0),
            each.size(0));
    size = each.size(0);
  }
  require(size.has_value(), "expected a tensor to map");
  return *size;
}

}  // namespace

Results vmap_flat(FlatBody body, Operands tensors, std::span<const std::size_t> counts,
                  const func::MappedDims& in_dims, const func::MappedDims& out_dims) {
  const Results all = with_op_name("vmap", [&] { return rows_first(tensors, counts, in_dims); });
  std::optional<VmapFrame> frame(with_op_name("vmap", [&] { return count_rows(all); }));
  const batching::Level level = frame->level;
  std::vector<WrittenArgument> mapped;
  Results arguments;
  for (std::size_t i = 0; i < all.size(); ++i) {
    arguments.push_back(all[i].defined()
                            ? mapped.emplace_back(all[i], batching::enter(all[i], level)).handle()
                            : tensors[i]);
  }
  std::vector<Tensor> rows = body(arguments);
  arguments.clear();

  return with_op_name("vmap", [&] {
    Results results;
    for (Tensor& row : rows) {
      const std::optional<int64_t> dim = out_dims.at(results.size(), rows.size(), "results");
      if (!dim && row.defined()) {
        require(!has(batching::levels_of(row), level),
                "result {} differs from row to row, so it needs a dimension", results.size());
      }
      Tensor& result =
          results.emplace_back(dim && row.defined() ? batching::leave(std::move(row), level) : row);
      if (dim.value_or(0) != 0 && result.defined()) result = result.movedim(0, *dim);
    }
    frame.reset();
    WrittenArgument::write_back(mapped, tensors,
                                [&](const Tensor& row) { return batching::leave(row, level); });
    return results;
  });
}

}  // namespace detail
}  // namespace limpid
