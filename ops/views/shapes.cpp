// Further composites of the views: NumPy's ways to add, move and cut up dimensions.
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "ops/composite.h"

#include <algorithm>

namespace limpid {
namespace {

Tensors each_of(Tensors tensors, Tensor (*change)(const Tensor&)) {
  for (Tensor& tensor : tensors) tensor = change(tensor);
  return tensors;
}

void require_rank(const Tensor& self, int64_t least) {
  require(self.dim() >= least, "expected {} or more dimensions, got sizes {}", least, self.sizes());
}

Tensors split_along(const Tensor& self, const Dims& indices, int64_t dim, int64_t least_rank) {
  require_rank(self, least_rank);
  return tensor_split(self, indices, dim);
}

Tensors split_along(const Tensor& self, int64_t sections, int64_t dim, int64_t least_rank) {
  require_rank(self, least_rank);
  require(sections > 0 && self.size(dim) % sections == 0,
          "cannot cut dimension {} of sizes {} into {} equal parts; use tensor_split", dim,
          self.sizes(), sections);
  return tensor_split(self, sections, dim);
}

}  // namespace

Tensor atleast_1d(const Tensor& self) {
  return with_op_name("atleast_1d", [&] { return self.dim() > 0 ? self : self.unsqueeze(0); });
}

Tensor atleast_2d(const Tensor& self) {
  return with_op_name("atleast_2d",
                      [&] { return self.dim() > 1 ? self : atleast_1d(self).unsqueeze(0); });
}

Tensor atleast_3d(const Tensor& self) {
  return with_op_name("atleast_3d",
                      [&] { return self.dim() > 2 ? self : atleast_2d(self).unsqueeze(2); });
}

Tensor broadcast_to(const Tensor& self, const Dims& size) {
  return with_op_name("broadcast_to", [&] { return self.expand(size); });
}

Tensors broadcast_tensors(const Tensors& tensors) {
  return with_op_name("broadcast_tensors", [&] {
    Dims sizes;
    for (const Tensor& tensor : tensors) sizes = broadcast_sizes(sizes, tensor.sizes());
    Tensors views;
    for (const Tensor& tensor : tensors) views.push_back(tensor.expand(sizes));
    return views;
  });
}

Tensors meshgrid(const Tensors& tensors, std::string_view indexing) {
  return with_op_name("meshgrid", [&] {
    require(!tensors.empty(), "expected at least one tensor");
    require(indexing == "ij" || indexing == "xy", R"(expected "ij" or "xy", got "{}")", indexing);
    const auto axis_of = [&](std::size_t i) {
      return indexing == "xy" && tensors.size() > 1 && i < 2 ? 1 - i : i;
    };
    Tensors lines;
    for (const Tensor& tensor : tensors) {
      require(tensor.dim() <= 1 && tensor.dtype() == tensors[0].dtype(),
              "expected vectors of {}, got {}", tensors[0].dtype(), tensor.spec());
      Dims sizes = Dims::filled(tensors.size(), 1);
      sizes[axis_of(lines.size())] = tensor.numel();
      lines.push_back(tensor.view(sizes));
    }
    return broadcast_tensors(lines);
  });
}

Tensor ravel(const Tensor& self) {
  return with_op_name("ravel", [&] { return self.contiguous().view(self.numel()); });
}

Tensor unflatten(const Tensor& self, int64_t dim, const Dims& sizes) {
  return self.unflatten(dim, sizes);
}

Tensor squeeze(const Tensor& self, const Dims& dim) { return self.squeeze(dim); }

Tensor squeeze_copy(const Tensor& self, const Dims& dim) {
  return with_op_name("squeeze_copy", [&] { return alias_copy(self.squeeze(dim)); });
}

Tensor narrow(const Tensor& self, int64_t dim, const Tensor& start, int64_t length) {
  return with_op_name("narrow", [&] {
    require(start.dim() == 0 && is_integer(start.dtype()),
            "expected a 0-dim integer as the start, got {}", start.spec());
    return self.narrow(dim, start.item<int64_t>(), length);
  });
}

Tensor narrow_copy(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  return with_op_name("narrow_copy", [&] { return alias_copy(self.narrow(dim, start, length)); });
}

Tensor movedim(const Tensor& self, const Dims& source, const Dims& destination) {
  return with_op_name("movedim", [&] {
    require(source.size() == destination.size(), "expected a destination for each of {}, got {}",
            source, destination);
    Dims order = Dims::filled(std::max<int64_t>(self.dim(), 1), -1);
    const auto is_placed = [&](int64_t dim) { return std::ranges::count(order, dim) > 0; };
    for (std::size_t i = 0; i < source.size(); ++i) {
      const int64_t from = wrap_dim(source[i], self.dim()),
                    to = wrap_dim(destination[i], self.dim());
      require(order[to] < 0 && !is_placed(from),
              "expected each dimension at most once, got {} and {}", source, destination);
      order[to] = from;
    }
    for (int64_t dim = 0; dim < self.dim(); ++dim) {
      if (!is_placed(dim)) *std::ranges::find(order, -1) = dim;
    }
    return self.permute(order.slice(0, self.dim()));
  });
}

Tensor swapaxes(const Tensor& self, int64_t axis0, int64_t axis1) {
  return with_op_name("swapaxes", [&] { return self.transpose(axis0, axis1); });
}

Tensor adjoint(const Tensor& self) {
  return with_op_name("adjoint", [&] { return self.mT(); });
}

Tensor numpy_T(const Tensor& self) {
  return with_op_name("numpy_T", [&] {
    Dims order;
    for (int64_t dim = self.dim(); dim-- > 0;) order.push_back(dim);
    return self.permute(order);
  });
}

Tensors tensor_split(const Tensor& self, int64_t sections, int64_t dim) {
  return with_op_name("tensor_split", [&] {
    require_rank(self, 1);
    require(sections > 0, "expected at least 1 section, got {}", sections);
    Dims lengths = Dims::filled(sections, self.size(dim) / sections);
    for (int64_t i = 0; i < self.size(dim) % sections; ++i) ++lengths[i];
    return self.split_with_sizes(lengths, dim);
  });
}

Tensors tensor_split(const Tensor& self, const Dims& indices, int64_t dim) {
  return with_op_name("tensor_split", [&] {
    require_rank(self, 1);
    Tensors parts;
    int64_t start = 0;
    for (const int64_t end : indices)
      parts.push_back(self.slice(dim, std::exchange(start, end), end));
    parts.push_back(self.slice(dim, start));
    return parts;
  });
}

Tensors tensor_split(const Tensor& self, const Tensor& tensor_indices_or_sections, int64_t dim) {
  return with_op_name("tensor_split", [&] {
    const Tensor& cuts = tensor_indices_or_sections;
    require(cuts.dtype() == kInt64 && cuts.dim() <= 1,
            "expected a number or a vector of int64, got {}", cuts.spec());
    return cuts.dim() == 0 ? tensor_split(self, cuts.item<int64_t>(), dim)
                           : tensor_split(self, Dims(cuts.to_vector<int64_t>()), dim);
  });
}

// The two overloads of a split along a fixed dimension, of a tensor of at least some rank.
#define LIMPID_SPLIT(name, dim, least_rank)                                                   \
  Tensors name(const Tensor& self, int64_t sections) {                                        \
    return with_op_name(#name, [&] { return split_along(self, sections, dim, least_rank); }); \
  }                                                                                           \
  Tensors name(const Tensor& self, const Dims& indices) {                                     \
    return with_op_name(#name, [&] { return split_along(self, indices, dim, least_rank); });  \
  }

LIMPID_SPLIT(hsplit, self.dim() == 1 ? 0 : 1, 1)
LIMPID_SPLIT(vsplit, 0, 2)
LIMPID_SPLIT(dsplit, 2, 3)

void declare_shapes() {
  using namespace signature;
  declare_composite("atleast_1d(Tensor self) -> Tensor", atleast_1d);
  declare_composite("atleast_2d(Tensor self) -> Tensor", atleast_2d);
  declare_composite("atleast_3d(Tensor self) -> Tensor", atleast_3d);
  declare_composite(
      "atleast_1d.Sequence(Tensor[] tensors) -> Tensor[]",
      +[](const Tensors& tensors) { return each_of(tensors, atleast_1d); });
  declare_composite(
      "atleast_2d.Sequence(Tensor[] tensors) -> Tensor[]",
      +[](const Tensors& tensors) { return each_of(tensors, atleast_2d); });
  declare_composite(
      "atleast_3d.Sequence(Tensor[] tensors) -> Tensor[]",
      +[](const Tensors& tensors) { return each_of(tensors, atleast_3d); });
  declare_composite("broadcast_tensors(Tensor[] tensors) -> Tensor[]", broadcast_tensors);
  declare_composite("meshgrid.indexing(Tensor[] tensors, str indexing='ij') -> Tensor[]", meshgrid);
  declare_composite("ravel(Tensor self) -> Tensor", ravel);
  declare_composite("unflatten.int(Tensor self, int dim, int[] sizes) -> Tensor", unflatten);
  declare_composite<Tensor, In, List>("squeeze.dims(Tensor self, int[] dim) -> Tensor", squeeze);
  declare_composite<Tensor, In, List>("squeeze_copy.dims(Tensor self, int[] dim) -> Tensor",
                                      squeeze_copy);
  declare_composite("narrow_copy(Tensor self, int dim, int start, int length) -> Tensor",
                    narrow_copy);
  declare_composite<Tensor, In, List, List>(
      "movedim.intlist(Tensor self, int[] source, int[] destination) -> Tensor", movedim);
  declare_composite("swapaxes(Tensor self, int axis0, int axis1) -> Tensor", swapaxes);
  declare_composite("numpy_T(Tensor self) -> Tensor", numpy_T);
  declare_composite<Tensors, In, int64_t, int64_t>(
      "tensor_split.sections(Tensor self, int sections, int dim=0) -> Tensor[]", tensor_split);
  declare_composite<Tensors, In, List, int64_t>(
      "tensor_split.indices(Tensor self, int[] indices, int dim=0) -> Tensor[]", tensor_split);
  declare_composite<Tensors, In, In, int64_t>(
      "tensor_split.tensor_indices_or_sections(Tensor self, Tensor tensor_indices_or_sections, int "
      "dim=0) -> Tensor[]",
      tensor_split);
  declare_composite<Tensors, In, int64_t>("hsplit.int(Tensor self, int sections) -> Tensor[]",
                                          hsplit);
  declare_composite<Tensors, In, List>("hsplit.array(Tensor self, int[] indices) -> Tensor[]",
                                       hsplit);
  declare_composite<Tensors, In, int64_t>("vsplit.int(Tensor self, int sections) -> Tensor[]",
                                          vsplit);
  declare_composite<Tensors, In, List>("vsplit.array(Tensor self, int[] indices) -> Tensor[]",
                                       vsplit);
  declare_composite<Tensors, In, int64_t>("dsplit.int(Tensor self, int sections) -> Tensor[]",
                                          dsplit);
  declare_composite<Tensors, In, List>("dsplit.array(Tensor self, int[] indices) -> Tensor[]",
                                       dsplit);
  declare_composite<Tensor, In, int64_t, In, int64_t>(
      "narrow.Tensor(Tensor self, int dim, Tensor start, int length) -> Tensor", narrow);
  declare_composite(
      "mT(Tensor self) -> Tensor", +[](In self) { return self.dim() == 0 ? self : self.mT(); });
  declare_composite(
      "expand_as(Tensor self, Tensor other) -> Tensor",
      +[](In self, In other) { return self.expand_as(other); });
  declare_composite(
      "view_as(Tensor self, Tensor other) -> Tensor",
      +[](In self, In other) { return self.view_as(other); });
  declare_composite(
      "reshape_as(Tensor self, Tensor other) -> Tensor",
      +[](In self, In other) { return self.reshape_as(other); });
  declare_composite(
      "type_as(Tensor self, Tensor other) -> Tensor",
      +[](In self, In other) { return self.type_as(other); });
  declare_composite(
      "split.sizes(Tensor self, int[] split_size, int dim=0) -> Tensor[]",
      +[](In self, List split_size, int64_t dim) { return self.split(split_size, dim); });
}

}  // namespace limpid
