// Composites that join, repeat and turn tensors, and that make or take diagonals.
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "ops/composite.h"
#include "ops/value_checks.h"

#include <algorithm>

namespace limpid {
namespace {

Tensor cat_as(Tensor (*shaped)(const Tensor&), Tensors tensors, int64_t dim) {
  for (Tensor& tensor : tensors) tensor = shaped(tensor);
  return cat(tensors, dim);
}

Tensor as_columns(const Tensor& self) {
  return self.dim() > 1 ? self : atleast_1d(self).unsqueeze(1);
}

}  // namespace

Tensor hstack(const std::vector<Tensor>& tensors) {
  return with_op_name("hstack", [&] {
    return cat_as(atleast_1d, tensors, !tensors.empty() && tensors[0].dim() > 1 ? 1 : 0);
  });
}

Tensor vstack(const std::vector<Tensor>& tensors) {
  return with_op_name("vstack", [&] { return cat_as(atleast_2d, tensors, 0); });
}

Tensor dstack(const std::vector<Tensor>& tensors) {
  return with_op_name("dstack", [&] { return cat_as(atleast_3d, tensors, 2); });
}

Tensor column_stack(const std::vector<Tensor>& tensors) {
  return with_op_name("column_stack", [&] { return cat_as(as_columns, tensors, 1); });
}

Tensor concat(const std::vector<Tensor>& tensors, int64_t dim) {
  return with_op_name("concat", [&] { return cat(tensors, dim); });
}

Tensor block_diag(const std::vector<Tensor>& tensors) {
  return with_op_name("block_diag", [&] {
    if (tensors.empty()) return empty({1, 0});
    int64_t before = 0, after = 0;
    for (const Tensor& tensor : tensors) {
      require(tensor.dim() <= 2, "expected at most 2 dimensions, got sizes {}", tensor.sizes());
      after += tensor.dim() > 0 ? tensor.size(-1) : 1;
    }
    Tensors bands;
    for (const Tensor& tensor : tensors) {
      const Tensor block = atleast_2d(tensor);
      after -= block.size(1);
      bands.push_back(constant_pad_nd(block, {before, after}));
      before += block.size(1);
    }
    return cat(bands);
  });
}

Tensor cartesian_prod(const std::vector<Tensor>& tensors) {
  return with_op_name("cartesian_prod", [&] {
    for (const Tensor& tensor : tensors)
      require(tensor.dim() == 1, "expected vectors, got sizes {}", tensor.sizes());
    if (tensors.size() == 1) return tensors[0];
    Tensors columns = meshgrid(tensors);
    for (Tensor& column : columns) column = column.flatten();
    return stack(columns, 1);
  });
}

Tensor tile(const Tensor& self, const Dims& dims) {
  return with_op_name("tile", [&] {
    Dims counts = Dims::filled(std::max<int64_t>(self.dim() - std::ssize(dims), 0), 1);
    counts.append(dims);
    return self.repeat(counts);
  });
}

Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size) {
  return with_op_name("repeat_interleave", [&] {
    require(repeats.dim() == 1 && (repeats.dtype() == kInt64 || repeats.dtype() == kInt32),
            "expected a vector of int64 or int32 as the counts, got {}", repeats.spec());
    const Tensor total = repeats.sum();
    const int64_t size = output_size ? *output_size : std::max<int64_t>(total.item<int64_t>(), 0);
    require(size >= 0, "expected an output_size that is not negative, got {}", size);
    const Tensor ends =
        assert_all(repeats.cumsum(0), (repeats >= 0).all() & (total == size),
                   "expected counts that are not negative, and that add up to any output_size");
    // Each place belongs to the count after all those that have ended by then.
    const Tensor endings =
        ends.new_zeros(checked_sum(size, 1)).index_add_(0, ends, ones_like(ends));
    return endings.narrow(0, 0, size).cumsum(0).to(repeats.dtype());
  });
}

Tensor repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim,
                         std::optional<int64_t> output_size) {
  return with_op_name("repeat_interleave", [&] {
    const Tensor source = dim ? self : self.flatten();
    const int64_t length = source.size(dim.value_or(0));
    require(repeats.dim() <= 1 && (repeats.numel() == 1 || repeats.numel() == length),
            "expected one count, or {} of them, got sizes {}", length, repeats.sizes());
    return source.index_select(dim.value_or(0),
                               repeat_interleave(repeats.expand(length), output_size));
  });
}

Tensor repeat_interleave(const Tensor& self, int64_t repeats, std::optional<int64_t> dim,
                         std::optional<int64_t> output_size) {
  return with_op_name("repeat_interleave", [&] {
    require(repeats >= 0, "expected a count that is not negative, got {}", repeats);
    const Tensor source = dim ? self : self.flatten();
    const int64_t along = wrap_dim(dim.value_or(0), source.dim());
    const int64_t length = checked_product(source.size(along), repeats);
    require(output_size.value_or(length) == length, "expected an output_size of {}, got {}", length,
            output_size.value_or(length));
    Dims spread = source.sizes(), sizes = source.sizes();
    spread.insert_at(along + 1, repeats);
    sizes[along] = length;
    return view_copy(source.unsqueeze(along + 1).expand(spread), sizes);
  });
}

Tensor fliplr(const Tensor& self) {
  return with_op_name("fliplr", [&] { return self.flip(1); });
}

Tensor flipud(const Tensor& self) {
  return with_op_name("flipud", [&] {
    require(self.dim() > 0, "expected at least 1 dimension, got a 0-dim tensor");
    return self.flip(0);
  });
}

Tensor rot90(const Tensor& self, int64_t k, const Dims& dims) {
  return with_op_name("rot90", [&] {
    require(dims.size() == 2 && wrap_dim(dims[0], self.dim()) != wrap_dim(dims[1], self.dim()),
            "expected two different dimensions, got {}", dims);
    const int64_t turns = (k % 4 + 4) % 4;
    if (turns % 2 == 0) return turns == 0 ? alias_copy(self) : self.flip(dims);
    return self.flip(dims[turns == 1 ? 1 : 0]).transpose(dims[0], dims[1]);
  });
}

Tensor diag_embed(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  return with_op_name("diag_embed", [&] {
    const int64_t first = wrap_dim(dim1, self.dim() + 1), second = wrap_dim(dim2, self.dim() + 1);
    require(first != second, "expected two different dimensions of the result, got {} and {}", dim1,
            dim2);
    const int64_t side = checked_sum(self.size(-1), checked_product(offset, offset < 0 ? -1 : 1));
    Dims sizes = self.sizes().slice(0, self.dim() - 1);
    sizes.insert_at(std::min(first, second), side);
    sizes.insert_at(std::max(first, second), side);
    return self.new_zeros(sizes).diagonal_scatter(self, offset, first, second);
  });
}

Tensor diag(const Tensor& self, int64_t diagonal) {
  return with_op_name("diag", [&] {
    require(self.dim() == 1 || self.dim() == 2, "expected a vector or a matrix, got sizes {}",
            self.sizes());
    return self.dim() == 1 ? diag_embed(self, diagonal) : diagonal_copy(self, diagonal);
  });
}

Tensor diagflat(const Tensor& self, int64_t offset) {
  return with_op_name("diagflat", [&] { return diag_embed(self.flatten(), offset); });
}

Tensor pad_sequence(const std::vector<Tensor>& sequences, bool batch_first, double padding_value,
                    std::string_view padding_side) {
  return with_op_name("pad_sequence", [&] {
    const bool is_left = padding_side == "left";
    require(is_left || padding_side == "right",
            "expected a padding_side of 'left' or 'right', got '{}'", padding_side);
    int64_t longest = 0;
    for (const Tensor& sequence : sequences) longest = std::max(longest, sequence.size(0));
    std::vector<Tensor> padded;
    for (const Tensor& sequence : sequences) {
      Dims amounts = Dims::filled(2 * sequence.dim(), 0);
      amounts[amounts.size() - (is_left ? 2 : 1)] = longest - sequence.size(0);
      padded.push_back(constant_pad_nd(sequence, amounts, padding_value));
    }
    return stack(padded, batch_first ? 0 : 1);
  });
}

void declare_joins() {
  using namespace signature;
  declare_composite("hstack(Tensor[] tensors) -> Tensor", hstack);
  declare_composite("vstack(Tensor[] tensors) -> Tensor", vstack);
  declare_composite("dstack(Tensor[] tensors) -> Tensor", dstack);
  declare_composite("column_stack(Tensor[] tensors) -> Tensor", column_stack);
  declare_composite("block_diag(Tensor[] tensors) -> Tensor", block_diag);
  declare_composite("cartesian_prod(Tensor[] tensors) -> Tensor", cartesian_prod);
  declare_composite(
      "pad_sequence(Tensor[] sequences, bool batch_first=False, float padding_value=0.0,"
      " str padding_side='right') -> Tensor",
      pad_sequence);
  declare_composite("tile(Tensor self, int[] dims) -> Tensor", tile);
  declare_composite<Tensor, In, std::optional<int64_t>>(
      "repeat_interleave.Tensor(Tensor repeats, int? output_size=None) -> Tensor",
      repeat_interleave);
  declare_composite<Tensor, In, In, std::optional<int64_t>, std::optional<int64_t>>(
      "repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, int? "
      "output_size=None) -> Tensor",
      repeat_interleave);
  declare_composite<Tensor, In, int64_t, std::optional<int64_t>, std::optional<int64_t>>(
      "repeat_interleave.self_int(Tensor self, int repeats, int? dim=None, int? output_size=None) "
      "-> Tensor",
      repeat_interleave);
  declare_composite("fliplr(Tensor self) -> Tensor", fliplr);
  declare_composite("flipud(Tensor self) -> Tensor", flipud);
  declare_composite("rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", rot90);
  declare_composite("diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor",
                    diag_embed);
  declare_composite("diag(Tensor self, int diagonal=0) -> Tensor", diag);
  declare_composite("diagflat(Tensor self, int offset=0) -> Tensor", diagflat);
}

}  // namespace limpid
