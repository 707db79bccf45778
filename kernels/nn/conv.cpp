// Convolution as a matrix product with the *columns* of an image: a matrix with a row for each
// channel and tap, and a column for each output. Only a band of it exists at a time.

#include "kernels/nn/conv.h"

#include "kernels/loops/interleave.h"
#include "kernels/matmul/gemm.h"
#include "kernels/nn/conv_thin.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>

namespace limpid::kernels {
namespace {

// Rows of outputs whose columns are handled together.
struct Band {
  int64_t begin, end, pixels;
};

int64_t band_height(const Convolution& c) {
  const int64_t pixels = std::max<int64_t>(256, 65536 / std::max<int64_t>(c.depth(), 1));
  return even_piece(c.window.y.out, ceil_div(pixels, c.window.x.out));
}

template <class Body>
void for_each_band(const Convolution& c, const Body& body) {
  for (int64_t begin = 0, height = band_height(c); begin < c.window.y.out; begin += height) {
    const int64_t end = std::min(begin + height, c.window.y.out);
    body(Band{begin, end, (end - begin) * c.window.x.out});
  }
}

// Calls `body(place in the columns, place in the image, count)` for each stretch of a row of
// outputs whose tap falls on the image. Each channel is left to one thread.
template <class Body>
void for_each_stretch(const Convolution& c, const Band& band, const Body& body) {
  const Axis &y = c.window.y, &x = c.window.x;
  parallel_for(c.in_channels, grain_for(c.taps() * band.pixels), [&](int64_t first, int64_t last) {
    for (int64_t tap = 0; tap < c.taps(); ++tap) {
      const int64_t tap_y = tap / x.taps, tap_x = tap % x.taps;
      const Axis::Range rows = y.outputs_of(tap_y), cols = x.outputs_of(tap_x);
      for (int64_t channel = first; cols.begin < cols.end && channel < last; ++channel) {
        const int64_t column = (channel * c.taps() + tap) * band.pixels + cols.begin;
        const int64_t pixel = channel * c.in_pixels() + x.input_of(cols.begin, tap_x);
        for (int64_t i = std::max(rows.begin, band.begin); i < std::min(rows.end, band.end); ++i) {
          body(column + (i - band.begin) * x.out, pixel + y.input_of(i, tap_y) * x.in,
               cols.end - cols.begin);
        }
      }
    }
  });
}

template <class T>
void image_to_columns(const Convolution& c, const Band& band, const T* image, T* columns) {
  const int64_t step = c.window.x.stride;
  if (c.window.y.padding > 0 || c.window.x.padding > 0) {
    std::fill_n(columns, c.depth() * band.pixels, T{0});
  }
  for_each_stretch(c, band, [=](int64_t column, int64_t pixel, int64_t count) {
    if (step == 1) {
      std::copy_n(image + pixel, count, columns + column);
    } else if (step == 2) {  // A known step is vectorised.
      for (int64_t j = 0; j < count; ++j) columns[column + j] = image[pixel + j * 2];
    } else {
      for (int64_t j = 0; j < count; ++j) columns[column + j] = image[pixel + j * step];
    }
  });
}

template <class T>
void add_columns_to_image(const Convolution& c, const Band& band, const T* columns, T* image) {
  const int64_t step = c.window.x.stride;
  for_each_stretch(c, band, [=](int64_t column, int64_t pixel, int64_t count) {
    for (int64_t j = 0; j < count; ++j) image[pixel + j * step] += columns[column + j];
  });
}

// Calls `body(index, columns)` for each of `count` pieces of work that each take `images` images of
// one group. A lone piece is left to share its own steps among the threads.
template <class T, class Body>
void with_columns(const Convolution& c, int64_t count, int64_t images, const Body& body) {
  const int64_t work = images * product_work(c.out_channels, c.out_pixels(), c.depth());
  parallel_for(count, grain_for(work), [&](int64_t begin, int64_t end) {
    const Workspace<T> columns(c.depth() * band_height(c) * c.window.x.out);
    for (int64_t index = begin; index < end; ++index) body(index, columns.data());
  });
}

template <class T>
Matrix filters_of(const Convolution& c, int64_t group, const T* filters) {
  return {filters + group * c.out_channels * c.depth(), c.depth()};
}

// With a stride of one, the input's gradient is the output's, convolved with the filters turned by
// half a circle and with their two kinds of channel exchanged.
void convolve_with_turned_filters(const Convolution& c, const float* output_grad,
                                  const float* filters, float* input_grad) {
  const int64_t taps = c.taps();
  const Workspace<float> turned(c.groups * c.out_channels * c.depth());
  for (int64_t group = 0; group < c.groups; ++group) {
    for (int64_t out = 0; out < c.out_channels; ++out) {
      for (int64_t in = 0; in < c.in_channels; ++in, filters += taps) {
        const int64_t place = (group * c.in_channels + in) * c.out_channels + out;
        std::reverse_copy(filters, filters + taps, turned.data() + place * taps);
      }
    }
  }
  const auto back = [](const Axis& a) {
    return Axis{a.out, a.in, a.taps, 1, (a.taps - 1) * a.dilation - a.padding, a.dilation};
  };
  const Window window{back(c.window.y), back(c.window.x)};
  convolve<float>({c.batch, c.groups, c.out_channels, c.in_channels, window}, output_grad,
                  turned.data(), nullptr, input_grad);
}

bool is_empty(const Convolution& c) {
  return c.batch * c.out_channels * c.depth() == 0 || c.in_pixels() == 0 || c.out_pixels() == 0;
}

}  // namespace

template <class T>
void convolve(const Convolution& c, const T* input, const T* filters, const T* bias, T* output) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_thin(c)) return convolve_thin(c, input, filters, bias, output);
    if (!is_empty(c)) return convolve_floats(c, input, filters, bias, output);
  }
  with_columns<T>(c, c.batch * c.groups, 1, [&](int64_t image, T* columns) {
    const int64_t group = image % c.groups;
    for_each_band(c, [&](const Band& band) {
      image_to_columns(c, band, input + image * c.in_channels * c.in_pixels(), columns);
      T* out = output + image * c.out_channels * c.out_pixels() + band.begin * c.window.x.out;
      Product<T> p{
          c.out_channels,         band.pixels, c.depth(),     filters_of(c, group, filters),
          {columns, band.pixels}, out,         c.out_pixels()};
      if (bias != nullptr) {
        p.beta = 1;
        p.addend = Matrix(bias + group * c.out_channels, 1, 0);
      }
      gemm(p);
    });
  });
}

template <class T>
void convolve_backward_input(const Convolution& c, const T* output_grad, const T* filters,
                             T* input_grad) {
  if constexpr (std::is_same_v<T, float>) {
    if (!is_empty(c) && c.window.y.stride == 1 && c.window.x.stride == 1) {
      return convolve_with_turned_filters(c, output_grad, filters, input_grad);
    }
    if (is_thin(c)) return thin_backward_input(c, output_grad, filters, input_grad);
  }
  with_columns<T>(c, c.batch * c.groups, 1, [&](int64_t image, T* columns) {
    T* target = input_grad + image * c.in_channels * c.in_pixels();
    std::fill_n(target, c.in_channels * c.in_pixels(), T{0});
    const Matrix weights = filters_of(c, image % c.groups, filters).transposed();
    const Matrix grad(output_grad + image * c.out_channels * c.out_pixels(), c.out_pixels());
    for_each_band(c, [&](const Band& band) {
      gemm(Product<T>{c.depth(), band.pixels, c.out_channels, weights,
                      grad.from(0, band.begin * c.window.x.out), columns, band.pixels});
      add_columns_to_image(c, band, columns, target);
    });
  });
}

// The product is taken transposed, so that the large operand, the columns, needs no packing. The
// batch is summed in a few parts, which threads can share and whose number the shape decides.
template <class T>
void convolve_backward_filters(const Convolution& c, const T* output_grad, const T* input,
                               T* filters_grad) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_thin(c)) return thin_backward_filters(c, output_grad, input, filters_grad);
  }
  const int64_t size = c.depth() * c.out_channels;
  if (is_empty(c)) {
    std::fill_n(filters_grad, c.groups * size, T{0});
    return;
  }
  const int64_t most_parts = std::clamp<int64_t>((1 << 20) / (c.groups * size), 1, 16);
  const int64_t images = ceil_div(c.batch, most_parts), parts = ceil_div(c.batch, images);
  const Workspace<T> sums(parts * c.groups * size);
  with_columns<T>(c, parts * c.groups, images, [&](int64_t index, T* columns) {
    T* sum = sums.data() + index * size;
    const int64_t first = index / c.groups * images;
    for (int64_t n = first; n < std::min(first + images, c.batch); ++n) {
      const int64_t image = n * c.groups + index % c.groups;
      const Matrix grad(output_grad + image * c.out_channels * c.out_pixels(), 1, c.out_pixels());
      for_each_band(c, [&](const Band& band) {
        image_to_columns(c, band, input + image * c.in_channels * c.in_pixels(), columns);
        gemm(Product<T>{c.depth(), c.out_channels, band.pixels, Matrix(columns, band.pixels),
                        grad.from(band.begin * c.window.x.out, 0), sum, c.out_channels, 1,
                        T(n > first || band.begin > 0), Matrix(sum, c.out_channels)});
      });
    }
  });
  for (int64_t part = 1; part < parts; ++part) {
    const T* sum = sums.data() + part * c.groups * size;
    for (int64_t i = 0; i < c.groups * size; ++i) sums.data()[i] += sum[i];
  }
  const Interleaving<T> filters{c.out_channels, c.depth(), c.out_channels};
  for (int64_t group = 0; group < c.groups; ++group) {
    filters.separate(sums.data() + group * size, filters_grad + group * size);
  }
}

template void convolve(const Convolution&, const float*, const float*, const float*, float*);
template void convolve(const Convolution&, const double*, const double*, const double*, double*);
template void convolve(const Convolution&, const int64_t*, const int64_t*, const int64_t*,
                       int64_t*);
template void convolve_backward_input(const Convolution&, const float*, const float*, float*);
template void convolve_backward_input(const Convolution&, const double*, const double*, double*);
template void convolve_backward_filters(const Convolution&, const float*, const float*, float*);
template void convolve_backward_filters(const Convolution&, const double*, const double*, double*);

}  // namespace limpid::kernels
