#include <limpid/dispatch/ops/tensor_index.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/handlers.h"
#include "ops/indexing/indexing.h"

#include <algorithm>

namespace limpid {
namespace {

using indexing::TensorIndex;
using Items = std::vector<TensorIndex>;

int64_t dimensions_taken(const TensorIndex& item) {
  if (!item.is_tensor()) return item.is_integer() || item.is_slice() ? 1 : 0;
  require(item.tensor().defined(), "expected a tensor as an index, got an undefined one");
  return ops::dimensions_taken(item.tensor());
}

// Whether the tensor stands for one integer. A 0-dim uint8 is a mask.
bool is_position(const Tensor& index) {
  return index.defined() && index.dim() == 0 && is_integer(index.dtype()) && !ops::is_mask(index);
}

bool is_position(const TensorIndex& item) { return item.is_tensor() && is_position(item.tensor()); }

bool gives_view(const TensorIndex& item) {
  return item.is_tensor() ? is_position(item) : !item.is_boolean();
}

// The items with each tensor read as an integer. On Meta, any position gives the same sizes and
// strides.
Items with_integers(const Tensor& self, Items items) {
  for (TensorIndex& item : items) {
    if (!item.is_tensor()) continue;
    item = self.is_meta() && item.tensor().is_meta() ? 0 : item.tensor().item<int64_t>();
  }
  return items;
}

// The items in two parts: the view that those other than tensors ask for, and indices into it.
class Subscript {
 public:
  Subscript(const Tensor& self, const Items& items) : view(self) {
    for (const TensorIndex& item : items) spare_ += dimensions_taken(item);
    require(spare_ <= self.dim(), "expected indexes for at most {} dimensions, got {}", self.dim(),
            spare_);
    spare_ = self.dim() - spare_;
    for (const TensorIndex& item : items) apply(item);
    if (has_scalars_) set_scalars_aside();
  }

  Tensor view;
  detail::SmallVector<Tensor, 8> indices;

 private:
  void apply(const TensorIndex& item) {
    if (item.is_integer()) {
      view = view.select(dim_, item.integer());
    } else if (item.is_slice()) {
      const indexing::Slice& slice = item.slice();
      if (slice.start() != 0 || slice.stop() != INT64_MAX || slice.step() != 1) {
        view = view.slice(dim_, slice.start(), slice.stop(), slice.step());
      }
      ++dim_;
    } else if (item.is_ellipsis()) {
      dim_ += std::exchange(spare_, 0);
    } else if (item.is_tensor() && dimensions_taken(item) > 0) {
      add(item.tensor());
    } else {  // None adds a dimension. So does a bool, which then picks its one element or none.
      view = view.unsqueeze(dim_);
      if (item.is_boolean()) add(zeros(item.boolean() ? 1 : 0, view.options().dtype(kInt64)));
      if (item.is_tensor()) add(item.tensor().unsqueeze(0));
      if (item.is_none()) ++dim_;
    }
  }

  void add(const Tensor& index) {
    indices.resize(indices.size() + dim_ - indexed_);
    indices.push_back(is_position(index) && index.dtype() != kInt32 ? index.to(kInt64) : index);
    indexed_ = dim_ += ops::dimensions_taken(index);
    has_scalars_ |= index.dim() == 0;
  }

  // Like an integer, a 0-dim index has no say in where the other indices' sizes go: x[i, :, rows]
  // is x[i][:, rows]. It has none if its dimension comes just before the first of theirs.
  void set_scalars_aside() {
    Dims order[3];  // The dimensions before that place, at it and after it.
    Results parts[3];
    int64_t dim = 0;
    for (const Tensor& index : indices) {
      const bool scalar = index.defined() && index.dim() == 0;
      const int part = scalar ? 1 : index.defined() || !parts[2].empty() ? 2 : 0;
      parts[part].push_back(index);
      for (int64_t n = ops::dimensions_taken(index); n > 0; --n) order[part].push_back(dim++);
    }
    if (parts[2].empty()) return;
    while (dim < view.dim()) order[2].push_back(dim++);
    for (const int part : {1, 2}) order[0].append(order[part]);
    if (!std::ranges::is_sorted(order[0])) view = view.permute(order[0]);
    indices.clear();
    for (const Results& part : parts) indices.append(part);
  }

  int64_t dim_ = 0;      // The view's next dimension.
  int64_t indexed_ = 0;  // How many of its dimensions `indices` cover.
  int64_t spare_ = 0;    // How many an ellipsis stands for.
  bool has_scalars_ = false;
};

// As in NumPy, values may have more dimensions than their place, if those in front are of size 1.
Tensor without_leading_ones(const Tensor& values, const Subscript& at) {
  const int64_t rank = at.indices.empty()
                           ? at.view.dim()
                           : std::ssize(ops::Selection(at.view.sizes(), at.indices).sizes);
  int64_t ones = 0;
  while (values.dim() - ones > rank && values.sizes()[ones] == 1) ++ones;
  return ones == 0 ? values : values.view(values.sizes().slice(ones));
}

void write_at(const Subscript& at, const Tensor& values, bool accumulate) {
  const bool may_exceed = values.dim() > 0 && values.sizes()[0] == 1;
  const Tensor fitted = may_exceed ? without_leading_ones(values, at) : values;
  if (!at.indices.empty()) {
    ops::put(Form::InPlace, at.view, at.indices, fitted, accumulate);
  } else if (accumulate) {
    at.view.add_(fitted);
  } else {
    at.view.copy_(fitted);
  }
}

}  // namespace

TensorIndex::TensorIndex(const char* ellipsis) : item_(Ellipsis) {
  require(ellipsis != nullptr && std::string_view(ellipsis) == "...",
          "index: expected \"...\", the only text that is an index");
}

Tensor Tensor::index(const Items& indices) const {
  return with_op_name("index", [&] {
    const bool is_view = std::ranges::all_of(indices, gives_view);
    if (is_view && std::ranges::any_of(indices, &TensorIndex::is_tensor) &&
        !detail::thread_state.is_active(Key::Capture)) {
      return index(with_integers(*this, indices));
    }
    const Subscript at(*this, indices);
    if (!at.indices.empty()) {
      Tensor copy = ops::take(at.view, at.indices);
      if (is_view) detail::note_copied_view(copy, *this);
      return copy;
    }
    return at.view.is_same(*this) ? alias() : at.view;
  });
}

const Tensor& Tensor::index_put_(const Items& indices, const Tensor& values,
                                 bool accumulate) const {
  with_op_name("index_put_", [&] { write_at(Subscript(*this, indices), values, accumulate); });
  return *this;
}

const Tensor& Tensor::index_put_(const Items& indices, const Scalar& value) const {
  with_op_name("index_put_", [&] {
    const Subscript at(*this, indices);
    if (at.indices.empty()) {
      at.view.fill_(value);
    } else {
      write_at(at, scalar_tensor(value, options()), false);
    }
  });
  return *this;
}

}  // namespace limpid
