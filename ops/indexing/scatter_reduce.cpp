// Reads and writes at flat positions, and writes that combine the values that meet in one place.
#include "ops/indexing/gathers.h"

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/precision.h"
#include "ops/value_checks.h"

#include <array>
#include <cmath>

namespace limpid {

using namespace ops;

namespace {

// The number that changes nothing when it is combined with another.
Scalar neutral(std::string_view reduce, DType dtype) {
  if (reduce != "amax" && reduce != "amin") return reduce == "prod" ? 1 : 0;
  if (is_floating(dtype)) return reduce == "amax" ? -HUGE_VAL : HUGE_VAL;
  const int64_t largest = INT64_MAX >> (63 - detail::info(dtype).digits);
  return reduce == "amin" ? largest : is_signed(dtype) ? -largest - 1 : 0;
}

// Crops `tensor`, or pads it at the far ends.
Tensor resized(const Tensor& tensor, const Dims& sizes, const Scalar& value = 0) {
  Dims pad;
  for (int64_t d = tensor.dim(); d-- > 0;) pad.append(Dims{0, sizes[d] - tensor.size(d)});
  return tensor.sizes() == sizes ? tensor : constant_pad_nd(tensor, pad, value);
}

std::string_view modern_name(std::string_view reduce) {
  require(reduce == "add" || reduce == "multiply", R"(expected "add" or "multiply", got "{}")",
          reduce);
  return reduce == "add" ? "sum" : "prod";
}

}  // namespace

Spec ScatterCombine::shape(Operands in) const {
  require(reduce == "prod" || reduce == "amax" || reduce == "amin",
          R"(expected "prod", "amax" or "amin", got "{}")", reduce);
  require(in[0].dim() > 0 && in[1].dim() == in[0].dim() && in[1].numel() > 0 &&
              in[2].sizes() == in[1].sizes(),
          "expected an index and a source of the same sizes, with elements and with the dimensions "
          "of {}, got {} and {}",
          in[0].sizes(), in[1].sizes(), in[2].sizes());
  return Scatter{dim}.shape(in);
}

// Sorted by index, the elements for one place are neighbours. They are combined over doubling
// distances, and the last of them is written. The others go to a spare slice.
Tensor ScatterCombine::decompose(Operands in) const {
  const Tensor self = precise(in[0]);
  const int64_t along = wrap_dim(dim, self.dim()), size = self.size(along);
  const int64_t length = in[1].size(along);
  const auto combine = [&](const Tensor& a, const Tensor& b) {
    return reduce == "prod" ? a * b : reduce == "amax" ? a.maximum(b) : a.minimum(b);
  };
  const Tensor order = in[1].argsort(true, along), index = in[1].gather(along, order).to(kInt64);
  Tensor totals = precise(in[2]).gather(along, order);
  for (int64_t gap = 1; gap < length; gap *= 2) {
    const Tensor place = index.slice(along, gap), own = totals.slice(along, gap);
    const Tensor is_shared = place == index.slice(along, 0, -gap);
    const Tensor both = combine(own, totals.slice(along, 0, -gap));
    totals = cat({totals.slice(along, 0, gap), where(is_shared, both, own)}, along);
  }
  totals = combine(self.gather(along, index), totals);
  const Tensor next = resized(index.slice(along, 1), index.sizes(), -1);
  const Tensor places = index.masked_fill(index == next, size);
  Dims sizes = self.sizes();
  ++sizes[along];
  return resized(self, sizes)
      .scatter(along, places, totals)
      .slice(along, 0, size)
      .to(in[0].dtype());
}

Tensor take(const Tensor& self, const Tensor& index) {
  return with_op_name("take", [&] {
    require_int64(index);
    return limpid::index(self.flatten(), {index});
  });
}

Tensor put(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  return with_op_name("put", [&] {
    require_int64(index);
    require(source.numel() == index.numel(), "expected a source with {} elements, got sizes {}",
            index.numel(), source.sizes());
    return view_copy(index_put(self.flatten(), {index.flatten()}, source.flatten(), accumulate),
                     self.sizes());
  });
}

Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim) {
  return with_op_name("take_along_dim", [&] {
    require_int64(indices);
    if (!dim) return take(self, indices.flatten());
    require(indices.dim() == self.dim(), "expected indices with {} dimensions, got sizes {}",
            self.dim(), indices.sizes());
    if (self.dim() == 0) return self.gather(*dim, indices);
    const int64_t along = wrap_dim(*dim, self.dim());
    Dims own = self.sizes();
    own[along] = indices.size(along);
    const Dims taken = broadcast_sizes(own, indices.sizes());
    own = taken;
    own[along] = self.size(along);
    return self.expand(own).gather(along,
                                   where(indices < 0, indices + own[along], indices).expand(taken));
  });
}

Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  return with_op_name("masked_scatter", [&] {
    require(mask.dtype() == kBool, "expected a mask of bool, got {}", mask.dtype());
    require(source.dtype() == self.dtype(), "expected a source of {}, got {}", self.dtype(),
            source.dtype());
    const Dims sizes = broadcast_sizes(self.sizes(), mask.sizes());
    const Tensor chosen = mask.expand(sizes).flatten(), counted = chosen.cumsum(0);
    const Tensor turns = assert_all(
        counted, counted <= source.numel(),
        text("expected an element of the source for each true one of the mask, got only {}",
             source.numel()));
    const Tensor values = constant_pad_nd(source.flatten(), {1, 0}).index_select(0, turns);
    return view_copy(where(chosen, values, self.expand(sizes).flatten()), sizes);
  });
}

Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value) {
  return with_op_name("index_fill", [&] {
    require(value.dim() == 0, "expected a value with no dimensions, got sizes {}", value.sizes());
    return self.masked_fill(zeros_like(self, kBool).index_fill(dim, index, true), value);
  });
}

Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self) {
  return with_op_name("scatter_reduce", [&] {
    const bool adds = reduce == "sum" || reduce == "mean";
    require(adds || reduce == "prod" || reduce == "amax" || reduce == "amin",
            R"(expected "sum", "prod", "mean", "amax" or "amin", got "{}")", reduce);
    const DType dtype = Scatter{dim}.shape(std::array{self, index, src}).dtype;
    if (index.numel() == 0) return alias_copy(self);
    const Tensor start = include_self ? self : self.scatter(dim, index, neutral(reduce, dtype));
    if (reduce == "sum") return start.scatter_add(dim, index, src);
    if (reduce == "mean") {
      require(dtype != kBool, "expected numbers to average, got bool; convert with to()");
      const DType wide = is_floating(dtype) ? promote_types(dtype, kFloat32) : dtype;
      const Tensor sums = start.to(wide).scatter_add(dim, index, src.to(wide));
      const Dims row = index.sizes().slice(std::max<int64_t>(index.dim() - 1, 0));
      const Tensor ones = index.new_ones(row, is_floating(dtype) ? wide : kInt64);
      const Tensor counts = ones.new_full(self.sizes(), include_self)
                                .scatter_add(dim, index, ones.expand(index.sizes()))
                                .clamp_min(1);
      return (is_floating(dtype) ? sums / counts : sums.floor_divide(counts)).to(dtype);
    }
    const Tensor places = atleast_1d(index), values = resized(atleast_1d(src), places.sizes());
    const Tensor combined =
        call(ScatterCombine{dim, std::string(reduce)}, atleast_1d(start), places, values);
    return self.dim() > 0 ? combined : squeeze_copy(combined);
  });
}

Tensor index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self) {
  return with_op_name("index_reduce", [&] {
    require(reduce != "sum", R"(expected "prod", "mean", "amax" or "amin"; to sum, use index_add)");
    static_cast<void>(IndexAdd{dim, 1}.shape(std::array{self, index, source}));
    Dims sizes = Dims::filled(self.dim(), 1);
    if (self.dim() > 0) sizes[wrap_dim(dim, self.dim())] = index.numel();
    return scatter_reduce(self, dim, index.view(sizes).expand(source.sizes()), source, reduce,
                          include_self);
  });
}

void declare_scatter_reduce() {
  using namespace signature;
  declare<ScatterCombine>();
  declare_composite<Tensor, In, In>("take(Tensor self, Tensor index) -> Tensor", take);
  declare_composite<Tensor, In, In, In, bool>(
      "put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor | inplace",
      put);
  declare_composite("take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
                    take_along_dim);
  declare_composite("masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor | inplace",
                    masked_scatter);
  declare_composite<Tensor, In, int64_t, In, In>(
      "index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor | inplace",
      index_fill);
  declare_composite(
      "scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, bool "
      "include_self=True) -> Tensor | inplace",
      scatter_reduce);
  declare_composite(
      "scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, str reduce) -> Tensor | "
      "inplace",
      +[](In self, int64_t dim, In index, In src, std::string_view reduce) {
        return scatter_reduce(self, dim, index, src, modern_name(reduce));
      });
  declare_composite(
      "scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, str reduce) -> "
      "Tensor | inplace",
      +[](In self, int64_t dim, In index, Number value, std::string_view reduce) {
        return scatter_reduce(self, dim, index, self.new_full(index.sizes(), value),
                              modern_name(reduce));
      });
  declare_composite(
      "index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, bool "
      "include_self=True) -> Tensor | inplace",
      index_reduce);
}

}  // namespace limpid
