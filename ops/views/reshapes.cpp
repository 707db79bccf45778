// Composites of the views: those that copy where the strides demand it, and those with several
// results. Each result is a view by itself, so one that is never read costs a guard nothing.
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/views/views.h"

#include <algorithm>

namespace limpid {
namespace {

int64_t length_along(const Tensor& self, int64_t dim) {
  require(self.dim() > 0, "expected at least 1 dimension, got a 0-dim tensor");
  return self.sizes()[wrap_dim(dim, self.dim())];
}

template <Form form, class Op>
Tensor take(const Op& view, const Tensor& self) {
  return form == Form::View ? call(view, self) : ops::call_copy(view, self);
}

template <Form form>
Tensors cut_into(const Tensor& self, const Dims& lengths, int64_t dim) {
  return with_op_name(form == Form::View ? "split_with_sizes" : "split_with_sizes_copy", [&] {
    int64_t total = 0;
    for (const int64_t length : lengths) {
      require(length >= 0, "expected lengths that are not negative, got {}", lengths);
      total = checked_sum(total, length);
    }
    require(total == length_along(self, dim), "expected lengths that add up to {}, got {}",
            length_along(self, dim), lengths);
    Tensors parts;
    for (int64_t start = 0; const int64_t length : lengths) {
      parts.push_back(take<form>(ops::Slice{dim, start, start + length, 1}, self));
      start += length;
    }
    return parts;
  });
}

template <Form form>
Tensors cut_evenly(const Tensor& self, int64_t part, int64_t dim) {
  return with_op_name(form == Form::View ? "split" : "split_copy", [&] {
    const int64_t length = length_along(self, dim);
    require(part > 0 || (part == 0 && length == 0),
            "expected a positive length for the parts, got {}", part);
    Dims lengths = Dims::filled(length == 0 ? 0 : (length - 1) / part, part);
    lengths.push_back(length - std::ssize(lengths) * part);
    return cut_into<form>(self, lengths, dim);
  });
}

template <Form form>
Tensors rows_of(const Tensor& self, int64_t dim) {
  return with_op_name(form == Form::View ? "unbind" : "unbind_copy", [&] {
    Tensors rows(length_along(self, dim));
    for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = take<form>(ops::Select{dim, i}, self);
    return rows;
  });
}

Tensor contiguous(const Tensor& self) {
  return with_op_name("contiguous", [&] {
    if (!self.spec().is_contiguous()) return alias_copy(self);
    // The view tells a capture that other strides would give a copy.
    if (detail::thread_state.is_active(Key::Capture)) call(ops::View{self.sizes()}, self);
    return self;
  });
}

}  // namespace

Tensors split(const Tensor& self, int64_t split_size, int64_t dim) {
  return cut_evenly<Form::View>(self, split_size, dim);
}
Tensors split_copy(const Tensor& self, int64_t split_size, int64_t dim) {
  return cut_evenly<Form::Fresh>(self, split_size, dim);
}
Tensors split_with_sizes(const Tensor& self, const Dims& split_sizes, int64_t dim) {
  return cut_into<Form::View>(self, split_sizes, dim);
}
Tensors split_with_sizes_copy(const Tensor& self, const Dims& split_sizes, int64_t dim) {
  return cut_into<Form::Fresh>(self, split_sizes, dim);
}
Tensors unbind(const Tensor& self, int64_t dim) { return rows_of<Form::View>(self, dim); }
Tensors unbind_copy(const Tensor& self, int64_t dim) { return rows_of<Form::Fresh>(self, dim); }

Tensors chunk(const Tensor& self, int64_t chunks, int64_t dim) {
  return with_op_name("chunk", [&] {
    require(chunks > 0, "expected at least 1 chunk, got {}", chunks);
    const int64_t length = length_along(self, dim);
    return length == 0 ? split_with_sizes(self, Dims::filled(chunks, 0), dim)
                       : split(self, (length - 1) / chunks + 1, dim);
  });
}

Tensor reshape(const Tensor& self, const Dims& shape) {
  return with_op_name("reshape", [&] {
    const ops::View view{shape};
    return view.fits(self.spec()) ? call(view, self) : ops::call_copy(view, self);
  });
}

Tensor flatten(const Tensor& self, int64_t start_dim, int64_t end_dim) {
  return with_op_name("flatten", [&] {
    const int64_t first = wrap_dim(start_dim, self.dim()), last = wrap_dim(end_dim, self.dim());
    require(first <= last, "expected dimension {} to come no later than {}", start_dim, end_dim);
    if (first == last && self.dim() > 0) return self;
    Dims sizes = self.sizes().slice(0, first);
    sizes.push_back(product(self.sizes().slice(first, last - first + 1)));
    sizes.append(self.sizes().slice(last + 1));
    return reshape(self, sizes);
  });
}

Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  return with_op_name("narrow", [&] {
    const int64_t size = length_along(self, dim), first = start < 0 ? start + size : start;
    require(first >= 0 && length >= 0 && length <= size - first,
            "cannot take {} elements from {} on in dimension {} of sizes {}", length, start, dim,
            self.sizes());
    return self.slice(dim, first, first + length);
  });
}

Tensor movedim(const Tensor& self, int64_t source, int64_t destination) {
  return with_op_name("movedim", [&] {
    const int64_t from = wrap_dim(source, self.dim()), to = wrap_dim(destination, self.dim());
    Dims order;
    for (int64_t d = 0; d < self.dim(); ++d) {
      if (d != from) order.push_back(d);
    }
    if (self.dim() > 0) order.insert_at(to, from);
    return self.permute(order);
  });
}

Tensors Tensor::split(int64_t split_size, int64_t dim) const {
  return limpid::split(*this, split_size, dim);
}
Tensors Tensor::split_with_sizes(const Dims& split_sizes, int64_t dim) const {
  return limpid::split_with_sizes(*this, split_sizes, dim);
}
Tensors Tensor::unbind(int64_t dim) const { return limpid::unbind(*this, dim); }
Tensors Tensor::chunk(int64_t chunks, int64_t dim) const {
  return limpid::chunk(*this, chunks, dim);
}
Tensor Tensor::reshape(const Dims& shape) const { return limpid::reshape(*this, shape); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  return limpid::flatten(*this, start_dim, end_dim);
}
Tensor Tensor::contiguous() const { return limpid::contiguous(*this); }
Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  return limpid::narrow(*this, dim, start, length);
}
Tensor Tensor::movedim(int64_t source, int64_t destination) const {
  return limpid::movedim(*this, source, destination);
}
Tensor Tensor::view_as(const Tensor& other) const { return view(other.sizes()); }
Tensor Tensor::reshape_as(const Tensor& other) const { return reshape(other.sizes()); }
Tensor Tensor::expand_as(const Tensor& other) const { return expand(other.sizes()); }
Tensor Tensor::operator[](int64_t index) const { return select(0, index); }

void declare_reshapes() {
  declare_composite("split.Tensor(Tensor self, int split_size, int dim=0) -> Tensor[]", split);
  declare_composite("split_copy.Tensor(Tensor self, int split_size, int dim=0) -> Tensor[]",
                    split_copy);
  declare_composite("split_with_sizes(Tensor self, int[] split_sizes, int dim=0) -> Tensor[]",
                    split_with_sizes);
  declare_composite("split_with_sizes_copy(Tensor self, int[] split_sizes, int dim=0) -> Tensor[]",
                    split_with_sizes_copy);
  declare_composite("unbind.int(Tensor self, int dim=0) -> Tensor[]", unbind);
  declare_composite("unbind_copy.int(Tensor self, int dim=0) -> Tensor[]", unbind_copy);
  declare_composite("chunk(Tensor self, int chunks, int dim=0) -> Tensor[]", chunk);
  declare_composite("reshape(Tensor self, int[] shape) -> Tensor", reshape);
  declare_composite("flatten.using_ints(Tensor self, int start_dim=0, int end_dim=-1) -> Tensor",
                    flatten);
  declare_composite("contiguous(Tensor self) -> Tensor", contiguous);
  declare_composite<Tensor, const Tensor&, int64_t, int64_t, int64_t>(
      "narrow(Tensor self, int dim, int start, int length) -> Tensor", narrow);
  declare_composite<Tensor, const Tensor&, int64_t, int64_t>(
      "movedim.int(Tensor self, int source, int destination) -> Tensor", movedim);
}

}  // namespace limpid
