// The factories that are written in terms of others, and the memory formats.
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "ops/composite.h"
#include "ops/creation/factories.h"

#include <algorithm>
#include <numbers>

namespace limpid {
namespace {

// The dimensions from the outermost in memory to the innermost.
Dims order_of(MemoryFormat format, int64_t rank) {
  require(format != MemoryFormat::Preserve, "expected a format that names a layout, got Preserve");
  Dims order;
  for (int64_t d = 0; d < rank; ++d) order.push_back(d);
  if (format == MemoryFormat::Contiguous) return order;
  const int64_t wanted = format == MemoryFormat::ChannelsLast ? 4 : 5;
  require(rank == wanted, "expected {} dimensions for this channels-last format, got {}", wanted,
          rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool names_layout(std::optional<MemoryFormat> format) {
  return format && format != MemoryFormat::Preserve;
}

Tensor copy_as(const Tensor& self, DType dtype, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous) return alias_copy(self.to(dtype));
  return copy(empty(self.sizes(), self.options().dtype(dtype), format), self);
}

// In a schema, a format is spelt as in Python.
MemoryFormat format_named(std::string_view name) {
  if (name == "preserve_format") return MemoryFormat::Preserve;
  if (name == "channels_last") return MemoryFormat::ChannelsLast;
  if (name == "channels_last_3d") return MemoryFormat::ChannelsLast3d;
  require(
      name == "contiguous_format",
      R"(expected "contiguous_format", "preserve_format", "channels_last" or "channels_last_3d", got "{}")",
      name);
  return MemoryFormat::Contiguous;
}

Tensor triangle_indices(int64_t row, int64_t col, int64_t offset, bool lower,
                        const TensorOptions& options) {
  const DType dtype = options.dtype_opt().value_or(kInt64);
  return ops::with_options(options, [&] {
    const Tensor all = ones({row, col}, kBool);
    const int64_t diagonal = std::clamp(offset, -row, col);
    int64_t count = 0;
    for (int64_t i = 0; i < row; ++i)
      count += std::clamp<int64_t>(lower ? i + diagonal + 1 : col - i - diagonal, 0, col);
    return t_copy(nonzero_static(lower ? all.tril(diagonal) : all.triu(diagonal), count)).to(dtype);
  });
}

// A window's height at a place, which runs from -1 at its start to 1 at its end.
using Taper = Tensor (*)(const Tensor& place);

Tensor wave(const Tensor& place) { return (place * std::numbers::pi).cos(); }
Tensor hann(const Tensor& place) { return 0.5 + 0.5 * wave(place); }
Tensor hamming(const Tensor& place) { return 0.54 + 0.46 * wave(place); }
Tensor blackman(const Tensor& place) { return 0.42 + 0.5 * wave(place) + 0.08 * wave(2 * place); }
Tensor bartlett(const Tensor& place) { return 1 - place.abs(); }

Tensor tapered(Taper taper, int64_t length, bool periodic, const TensorOptions& options) {
  const DType dtype = options.dtype_opt().value_or(kFloat32);
  require(is_floating(dtype), "expected floating point, got {}", dtype);
  require(length >= 0, "expected a window_length that is not negative, got {}", length);
  return ops::with_options(options, [&] {
    if (length <= 1) return ones({length}, dtype);
    const double half = static_cast<double>(periodic ? length : length - 1) / 2;
    return taper(arange(length, promote_types(dtype, kFloat32)) / half - 1).to(dtype);
  });
}

template <Taper kTaper>
void declare_window(const std::string& name) {
  declare_composite(
      name + "(int window_length, dtype? dtype=None) -> Tensor",
      +[](int64_t length, const TensorOptions& options) {
        return tapered(kTaper, length, true, options);
      });
  declare_composite(
      name + ".periodic(int window_length, bool periodic, dtype? dtype=None) -> Tensor",
      +[](int64_t length, bool periodic, const TensorOptions& options) {
        return tapered(kTaper, length, periodic, options);
      });
}

}  // namespace

#define LIMPID_WINDOW(name)                                                                  \
  Tensor name##_window(int64_t window_length, bool periodic, const TensorOptions& options) { \
    return with_op_name(#name "_window",                                                     \
                        [&] { return tapered(name, window_length, periodic, options); });    \
  }                                                                                          \
  Tensor name##_window(int64_t window_length, const TensorOptions& options) {                \
    return name##_window(window_length, true, options);                                      \
  }
LIMPID_WINDOW(hann)
LIMPID_WINDOW(hamming)
LIMPID_WINDOW(blackman)
LIMPID_WINDOW(bartlett)

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve)
    return is_contiguous();
  if (dim() != (format == MemoryFormat::ChannelsLast ? 4 : 5)) return false;
  Geometry moved;
  for (const int64_t d : order_of(format, dim())) {
    moved.sizes.push_back(size(d));
    moved.strides.push_back(stride(d));
  }
  return moved.is_contiguous();
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  return with_op_name("contiguous", [&] {
    if (format == MemoryFormat::Contiguous) return contiguous();
    const Dims order = order_of(format, dim());
    if (!is_contiguous(format)) return copy_as(*this, dtype(), format);
    // This copies nothing, but tells a capture that other strides would give a copy.
    permute(order).contiguous();
    return *this;
  });
}

Tensor Tensor::to(DType dtype, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> format) const {
  return with_op_name("to", [&] {
    if (!names_layout(format)) return to(dtype, non_blocking, copy);
    return copy || dtype != this->dtype() ? copy_as(*this, dtype, *format) : contiguous(*format);
  });
}

Tensor Tensor::to(MemoryFormat format) const { return to(dtype(), false, false, format); }

Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base,
                const TensorOptions& options) {
  return with_op_name("logspace", [&] {
    const DType dtype = options.dtype_opt().value_or(kFloat32);
    require(dtype != kBool, "expected a numeric dtype, got bool");
    return ops::with_options(
        options, [&] { return pow(base, linspace(start, end, steps, kFloat64)).to(dtype); });
  });
}

Tensor tril_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return with_op_name("tril_indices",
                      [&] { return triangle_indices(row, col, offset, true, options); });
}

Tensor triu_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return with_op_name("triu_indices",
                      [&] { return triangle_indices(row, col, offset, false, options); });
}

Tensor empty_permuted(const Dims& size, const Dims& physical_layout, const TensorOptions& options) {
  return with_op_name("empty_permuted", [&] {
    Dims strides = Dims::filled(size.size(), 0);
    require(physical_layout.size() == size.size(), "expected an order of {} dimensions, got {}",
            size.size(), physical_layout);
    int64_t stride = 1;
    for (std::size_t i = size.size(); i-- > 0;) {
      const int64_t dim = wrap_dim(physical_layout[i], std::ssize(size));
      require(strides[dim] == 0, "expected each dimension once, got {}", physical_layout);
      strides[dim] =
          std::exchange(stride, checked_product(stride, std::max<int64_t>(size[dim], 1)));
    }
    return empty_strided(size, strides, options);
  });
}

Tensor empty(const Dims& size, const TensorOptions& options,
             std::optional<MemoryFormat> memory_format) {
  return with_op_name("empty", [&] {
    const MemoryFormat format = memory_format.value_or(MemoryFormat::Contiguous);
    if (format == MemoryFormat::Contiguous) return empty(size, options);
    return empty_permuted(size, order_of(format, std::ssize(size)), options);
  });
}

Tensor clone(const Tensor& self, std::optional<MemoryFormat> memory_format) {
  return with_op_name("clone", [&] {
    return names_layout(memory_format) ? copy_as(self, self.dtype(), *memory_format) : self.clone();
  });
}

Tensor fill(const Tensor& self, const Tensor& value) {
  return with_op_name("fill", [&] {
    require(value.dim() == 0, "expected a 0-dim value, got sizes {}; use copy", value.sizes());
    return copy(self, value);
  });
}

void declare_factory_composites() {
  using namespace signature;
  declare_composite(
      "logspace(Scalar start, Scalar end, int steps, float base=10.0, dtype? dtype=None) -> Tensor",
      logspace);
  declare_window<hann>("hann_window");
  declare_window<hamming>("hamming_window");
  declare_window<blackman>("blackman_window");
  declare_window<bartlett>("bartlett_window");
  declare_composite("tril_indices(int row, int col, int offset=0, dtype? dtype=None) -> Tensor",
                    tril_indices);
  declare_composite("triu_indices(int row, int col, int offset=0, dtype? dtype=None) -> Tensor",
                    triu_indices);
  declare_composite(
      "empty_permuted(int[] size, int[] physical_layout, dtype? dtype=None) -> Tensor",
      empty_permuted);
  declare_composite<Tensor, In, In>("fill.Tensor(Tensor self, Tensor value) -> Tensor", fill);
  declare_composite(
      "clone.memory_format(Tensor self, str memory_format) -> Tensor",
      +[](In self, std::string_view memory_format) {
        return self.clone(format_named(memory_format));
      });
  declare_composite(
      "contiguous.memory_format(Tensor self, str memory_format) -> Tensor",
      +[](In self, std::string_view memory_format) {
        return self.contiguous(format_named(memory_format));
      });
  declare_composite<Tensor, Number, Options>("arange(Scalar end, dtype? dtype=None) -> Tensor",
                                             arange);
  declare_composite<Tensor, Number, Number, Options>(
      "arange.start(Scalar start, Scalar end, dtype? dtype=None) -> Tensor", arange);
  declare_composite<Tensor, int64_t, Options>("eye(int n, dtype? dtype=None) -> Tensor", eye);
  declare_composite("scalar_tensor(Scalar s, dtype? dtype=None) -> Tensor", scalar_tensor);
  declare_composite("empty_like(Tensor self, dtype? dtype=None) -> Tensor", empty_like);
  declare_composite("empty_strided(int[] size, int[] stride, dtype? dtype=None) -> Tensor",
                    empty_strided);
  declare_composite(
      "new_empty(Tensor self, int[] size, dtype? dtype=None) -> Tensor",
      +[](In self, List size, Options options) { return self.new_empty(size, options); });
  declare_composite(
      "new_zeros(Tensor self, int[] size, dtype? dtype=None) -> Tensor",
      +[](In self, List size, Options options) { return self.new_zeros(size, options); });
  declare_composite(
      "new_ones(Tensor self, int[] size, dtype? dtype=None) -> Tensor",
      +[](In self, List size, Options options) { return self.new_ones(size, options); });
  declare_composite(
      "new_full(Tensor self, int[] size, Scalar fill_value, dtype? dtype=None) -> Tensor",
      +[](In self, List size, Number fill_value, Options options) {
        return self.new_full(size, fill_value, options);
      });
  declare_composite(
      "new_empty_strided(Tensor self, int[] size, int[] stride, dtype? dtype=None) -> Tensor",
      +[](In self, List size, List stride, Options options) {
        return empty_strided(size, stride,
                             self.options().dtype(options.dtype_opt().value_or(self.dtype())));
      });
}

}  // namespace limpid
