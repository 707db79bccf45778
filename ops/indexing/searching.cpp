// Searching and counting, in terms of sorts, scans and gathers.
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "ops/composite.h"
#include "ops/pointwise/promotion.h"
#include "ops/value_checks.h"

#include <bit>

namespace limpid {
namespace {

using ops::beside;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

// For each value, how many elements of its sorted line come before it. Each round of this binary
// search settles one bit of every count. NaN lies above infinity.
Tensor count_before(const Tensor& lines, const Tensor& values, bool or_equal) {
  const int64_t length = lines.size(-1);
  const Tensor is_nan = values.isnan();
  Tensor count = values.new_zeros(values.sizes(), kInt64);
  for (auto step = static_cast<int64_t>(std::bit_floor<std::uint64_t>(length)); step > 0;
       step /= 2) {
    const Tensor tried = (count + step).clamp_max(length), last = lines.gather(-1, tried - 1);
    count = where((or_equal ? last <= values : last < values) | is_nan, tried, count);
  }
  return count;
}

// Stable sorts from the last column to the first leave the rows in lexicographic order.
Tensor row_order(const Tensor& rows, Tensor order) {
  for (int64_t column = rows.size(1); column-- > 0;) {
    order = order.index_select(0, rows.select(1, column).index_select(0, order).argsort());
  }
  return order;
}

// One of each run of equal slices along `dim`, or else of equal elements.
Triple distinct(const Tensor& self, std::optional<int64_t> dim, bool sorts, bool return_inverse,
                bool return_counts) {
  const Tensor source = dim ? self : self.flatten(), items = source.movedim(dim.value_or(0), 0);
  const int64_t count = items.size(0);
  const Tensor rows = items.reshape({count, product(items.sizes().slice(1))});
  const Tensor places = arange(count, self.options().dtype(kInt64));
  const Tensor order = sorts ? row_order(rows, places) : places,
               sorted = rows.index_select(0, order);
  const Tensor opens_run = (sorted != sorted.roll(1, 0)).any(1) | (places == 0);
  const Tensor starts = opens_run.nonzero().flatten();
  Tensor inverse = places.new_empty(0), counts = places.new_empty(0);
  if (return_inverse)
    inverse = view_copy(places.index_copy(0, order, opens_run.cumsum(0) - 1),
                        dim ? Dims(count) : self.sizes());
  if (return_counts) counts = starts.diff(1, 0, {}, places.new_full(1, count));
  return {source.index_select(dim.value_or(0), order.index_select(0, starts)), inverse, counts};
}

void require_classes(const Tensor& self) {
  require(is_integer(self.dtype()), "expected integers, got {}; convert with to()", self.dtype());
}

int64_t count_classes(const Tensor& self) {
  return self.numel() > 0 ? checked_sum(self.max().item<int64_t>(), 1) : 0;
}

}  // namespace

Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& self, bool out_int32, bool right,
                    std::optional<std::string_view> side, const Tensor& sorter) {
  return with_op_name("searchsorted", [&] {
    const Dims& sizes = sorted_sequence.sizes();
    const std::size_t rank = sizes.size();
    require(rank == 1 || (rank > 1 && self.sizes().size() == rank &&
                          self.sizes().slice(0, rank - 1) == sizes.slice(0, rank - 1)),
            "expected a vector to search, or sizes that differ from the values' {} only in the "
            "last dimension, got {}",
            self.sizes(), sizes);
    require(!side || side == "right" || (side == "left" && !right),
            R"(expected "left" or "right" as the side, in agreement with `right`, got "{}")",
            side.value_or(""));
    if (sorter.defined())
      require(sorter.sizes() == sizes, "expected a sorter of sizes {}, got {}", sizes,
              sorter.sizes());
    const NoGradGuard no_grad;
    const DType dtype = ops::common_type(sorted_sequence, self);
    const Tensor lines = sorter.defined() ? sorted_sequence.gather(-1, sorter) : sorted_sequence;
    const Tensor counts = count_before(
        lines.to(dtype), (rank == 1 ? self.flatten() : self).to(dtype), right || side == "right");
    return view_copy(counts, self.sizes()).to(out_int32 ? kInt32 : kInt64);
  });
}

Tensor searchsorted(const Tensor& sorted_sequence, const Scalar& self, bool out_int32, bool right,
                    std::optional<std::string_view> side, const Tensor& sorter) {
  return with_op_name("searchsorted", [&] {
    return searchsorted(sorted_sequence, beside(sorted_sequence, self).to(sorted_sequence.device()),
                        out_int32, right, side, sorter);
  });
}

Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32, bool right) {
  return with_op_name("bucketize", [&] {
    require(boundaries.dim() == 1, "expected a vector of boundaries, got sizes {}",
            boundaries.sizes());
    return searchsorted(boundaries, self, out_int32, right);
  });
}

Tensor bucketize(const Scalar& self, const Tensor& boundaries, bool out_int32, bool right) {
  return with_op_name("bucketize", [&] {
    return bucketize(beside(boundaries, self).to(boundaries.device()), boundaries, out_int32,
                     right);
  });
}

Tensor isin(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/,
            bool invert) {
  return with_op_name("isin", [&] {
    if (test_elements.numel() == 0) return elements.new_full(elements.sizes(), invert, kBool);
    const NoGradGuard no_grad;
    const DType dtype = ops::common_type(elements, test_elements);
    const Tensor wanted = elements.to(dtype),
                 sorted = std::get<0>(test_elements.to(dtype).flatten().sort());
    const Tensor nearest = sorted.take(searchsorted(sorted, wanted).clamp_max(sorted.numel() - 1));
    return invert ? nearest != wanted : nearest == wanted;
  });
}

Tensor isin(const Tensor& elements, const Scalar& test_element, bool assume_unique, bool invert) {
  return with_op_name("isin", [&] {
    return isin(elements, beside(elements, test_element), assume_unique, invert);
  });
}

Tensor isin(const Scalar& element, const Tensor& test_elements, bool assume_unique, bool invert) {
  return with_op_name("isin", [&] {
    return isin(beside(test_elements, element), test_elements, assume_unique, invert);
  });
}

std::tuple<Tensor, Tensor, Tensor> _unique2(const Tensor& self, bool /*sorted*/,
                                            bool return_inverse, bool return_counts) {
  return with_op_name("_unique2", [&]() -> std::tuple<Tensor, Tensor, Tensor> {
    return distinct(self, std::nullopt, true, return_inverse, return_counts);
  });
}

std::tuple<Tensor, Tensor, Tensor> unique_dim(const Tensor& self, int64_t dim, bool /*sorted*/,
                                              bool return_inverse, bool return_counts) {
  return with_op_name("unique_dim", [&]() -> std::tuple<Tensor, Tensor, Tensor> {
    return distinct(self, dim, true, return_inverse, return_counts);
  });
}

std::tuple<Tensor, Tensor, Tensor> unique_consecutive(const Tensor& self, bool return_inverse,
                                                      bool return_counts,
                                                      std::optional<int64_t> dim) {
  return with_op_name("unique_consecutive", [&]() -> std::tuple<Tensor, Tensor, Tensor> {
    return distinct(self, dim, false, return_inverse, return_counts);
  });
}

Tensor bincount(const Tensor& self, const Tensor& weights, int64_t minlength) {
  return with_op_name("bincount", [&] {
    require_classes(self);
    require(self.dim() == 1, "expected a vector, got sizes {}", self.sizes());
    require(minlength >= 0, "expected a minlength that is not negative, got {}", minlength);
    const Tensor index = self.to(kInt64);
    const Tensor shares = !weights.defined() || self.numel() == 0 ? ones_like(index)
                          : weights.dtype() == kFloat32           ? weights
                                                                  : weights.to(kFloat64);
    return shares.new_zeros(std::max(count_classes(self), minlength)).index_add(0, index, shares);
  });
}

Tensor one_hot(const Tensor& self, int64_t num_classes) {
  return with_op_name("one_hot", [&] {
    require_classes(self);
    const int64_t classes = num_classes == -1 ? count_classes(self) : num_classes;
    require(classes > 0, "expected at least 1 class, got {}; pass num_classes", classes);
    Dims sizes = self.sizes();
    sizes.push_back(classes);
    return self.new_zeros(sizes, kInt64).scatter(-1, self.to(kInt64).unsqueeze(-1), 1);
  });
}

Tensor argwhere(const Tensor& self) {
  return with_op_name("argwhere", [&] { return self.nonzero(); });
}

std::vector<Tensor> where(const Tensor& condition) {
  return with_op_name("where", [&] { return atleast_1d(condition).nonzero().unbind(1); });
}

Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value) {
  return with_op_name("nonzero_static", [&] {
    require(size >= 0, "expected a size that is not negative, got {}", size);
    if (self.numel() == 0 || self.dim() == 0)
      return self.new_full({size, self.dim()}, fill_value, kInt64);
    const Tensor seen = (self != 0).flatten().cumsum(0);
    const Tensor places = searchsorted(seen, arange(size, seen.options()), false, true);
    const Spec packed(self.sizes(), kInt64);
    std::vector<Tensor> columns;
    for (int64_t d = 0; d < self.dim(); ++d)
      columns.push_back(places.floor_divide(packed.strides[d]) % self.size(d));
    return stack(columns, 1).masked_fill((places == self.numel()).unsqueeze(1), fill_value);
  });
}

void declare_searching() {
  using namespace signature;
  declare_composite<Tensor, In, In, bool, bool, std::optional<std::string_view>, In>(
      "searchsorted.Tensor(Tensor sorted_sequence, Tensor self, bool out_int32=False, bool "
      "right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      searchsorted);
  declare_composite<Tensor, In, Number, bool, bool, std::optional<std::string_view>, In>(
      "searchsorted.Scalar(Tensor sorted_sequence, Scalar self, bool out_int32=False, bool "
      "right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      searchsorted);
  declare_composite<Tensor, In, In, bool, bool>(
      "bucketize.Tensor(Tensor self, Tensor boundaries, bool out_int32=False, bool right=False) -> "
      "Tensor",
      bucketize);
  declare_composite<Tensor, Number, In, bool, bool>(
      "bucketize.Scalar(Scalar self, Tensor boundaries, bool out_int32=False, bool right=False) -> "
      "Tensor",
      bucketize);
  declare_composite<Tensor, In, In, bool, bool>(
      "isin.Tensor_Tensor(Tensor elements, Tensor test_elements, bool assume_unique=False, bool "
      "invert=False) -> Tensor",
      isin);
  declare_composite<Tensor, In, Number, bool, bool>(
      "isin.Tensor_Scalar(Tensor elements, Scalar test_element, bool assume_unique=False, bool "
      "invert=False) -> Tensor",
      isin);
  declare_composite<Tensor, Number, In, bool, bool>(
      "isin.Scalar_Tensor(Scalar element, Tensor test_elements, bool assume_unique=False, bool "
      "invert=False) -> Tensor",
      isin);
  declare_composite(
      "_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool "
      "return_counts=False) -> (Tensor, Tensor, Tensor)",
      _unique2);
  declare_composite(
      "unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool "
      "return_counts=False) -> (Tensor, Tensor, Tensor)",
      unique_dim);
  declare_composite(
      "unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? "
      "dim=None) -> (Tensor, Tensor, Tensor)",
      unique_consecutive);
  declare_composite("bincount(Tensor self, Tensor? weights=None, int minlength=0) -> Tensor",
                    bincount);
  declare_composite("one_hot(Tensor self, int num_classes=-1) -> Tensor", one_hot);
  declare_composite<Tensors, In>("where(Tensor condition) -> Tensor[]", where);
  declare_composite("nonzero_static(Tensor self, int size, int fill_value=-1) -> Tensor",
                    nonzero_static);
}

}  // namespace limpid
