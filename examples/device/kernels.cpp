#include "kernels.h"

#include <limpid/ops/operators.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <stdexcept>

namespace reference {
namespace {

using limpid::Call;
using limpid::Dims;
using limpid::Scalar;
using In = std::span<Array>;
namespace ops = limpid::ops;

// ---- Walking -----------------------------------------------------------------------------------

/// Calls `body(T{})` for the type of an array of numbers.
void for_number(const Array& x, auto body) {
  if (x.spec.dtype == limpid::kInt64) return body(int64_t{});
  x.spec.dtype == limpid::kFloat32 ? body(float{}) : body(double{});
}

/// In which sums and products are made: integers wrap around, and long sums stay precise.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

/// An array seen as [outer, size, inner].
struct Axis {
  Axis(const Array& x, int64_t dim)
      : outer(product(x.spec.sizes.slice(0, dim))),
        size(x.spec.sizes[dim]),
        inner(x.spec.strides[dim]) {}

  int64_t operator()(int64_t o, int64_t j, int64_t i) const { return (o * size + j) * inner + i; }
  void for_each_line(auto body) const {
    for (int64_t o = 0; o < outer; ++o) {
      for (int64_t i = 0; i < inner; ++i) body(o, i);
    }
  }
  int64_t checked(int64_t index) const {
    if (index < 0 || index >= size) throw std::out_of_range("an index is out of range");
    return index;
  }

  int64_t outer, size, inner;
};

void move(Array& to, int64_t to_position, Array& from, int64_t from_position, int64_t count = 1) {
  const int64_t size = element_size(to.spec.dtype);
  std::memcpy(&to.at<std::byte>(to_position * size), &from.at<std::byte>(from_position * size),
              count * size);
}

// ---- Making and converting ---------------------------------------------------------------------

void fill(Array& out, const std::function<Scalar(int64_t)>& value) {
  visit_dtype(out.spec.dtype, [&]<class T>(T) {
    for (int64_t i = 0, count = out.spec.numel(); i < count; ++i) out.at<T>(i) = value(i).to<T>();
  });
}

Scalar element(Array& x, int64_t position) {
  return visit_dtype(x.spec.dtype, [&]<class T>(T) { return Scalar(x.at<T>(position)); });
}

void full(const Call& call, In, Array& out) {
  fill(out, [&](int64_t) { return call.as<ops::Full>()->fill_value; });
}

void arange(const Call&, In, Array& out) {
  fill(out, [](int64_t i) { return i; });
}

void convert(const Call&, In in, Array& out) {
  fill(out, [&](int64_t i) { return element(in[0], i); });
}

// ---- Pointwise ---------------------------------------------------------------------------------

using Kernel = std::function<void(const Call&, In, Array&)>;

/// `function` takes the first and the last operand, which for a unary one are the same.
Kernel pointwise(auto function) {
  return [=](const Call&, In in, Array& out) {
    for_number(in[0], [&]<class T>(T) {
      using Result =
          std::conditional_t<std::is_same_v<decltype(function(T{}, T{})), bool>, bool, T>;
      for (int64_t i = 0, count = out.spec.numel(); i < count; ++i) {
        out.at<Result>(i) = static_cast<Result>(function(in[0].at<T>(i), in.back().at<T>(i)));
      }
    });
  };
}

Kernel unary(double (*function)(double)) {
  return pointwise([=](double x, double) { return function(x); });
}

template <class T>
T larger(T x, T y) {
  return std::isnan(x) || x > y ? x : y;
}

double floored_remainder(double x, double y) {
  const double rest = std::fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

std::uint64_t quotient(int64_t x, int64_t y) {
  if (y == 0) throw std::domain_error("division by zero");
  return y == -1 ? -static_cast<std::uint64_t>(x) : x / y;
}

void bitwise_and(const Call&, In in, Array& out) {
  fill(out, [&](int64_t i) { return element(in[0], i).toLong() & element(in[1], i).toLong(); });
}

void where(const Call&, In in, Array& out) {
  for (int64_t i = 0, count = out.spec.numel(); i < count; ++i)
    move(out, i, in[in[0].at<bool>(i) ? 1 : 2], i);
}

// ---- Along one dimension -----------------------------------------------------------------------

/// Writes each partial sum if `is_running`, and else only the last.
void add_along(Array& x, int64_t dim, Array& out, bool is_running) {
  const Axis axis(x, dim);
  for_number(x, [&]<class T>(T) {
    axis.for_each_line([&](int64_t o, int64_t i) {
      Wide<T> total = 0;
      for (int64_t j = 0; j < axis.size; ++j) {
        total += x.at<T>(axis(o, j, i));
        out.at<T>(is_running ? axis(o, j, i) : o * axis.inner + i) = static_cast<T>(total);
      }
    });
  });
}

void sum(const Call& call, In in, Array& out) {
  add_along(in[0], (*call.as<ops::Sum>()->dim)[0], out, false);
}
void cumsum(const Call& call, In in, Array& out) {
  add_along(in[0], call.as<ops::Cumsum>()->dim, out, true);
}

void amax(const Call& call, In in, Array& out) {
  const Axis axis(in[0], call.as<ops::Amax>()->dim[0]);
  for_number(out, [&]<class T>(T) {
    axis.for_each_line([&](int64_t o, int64_t i) {
      T& most = out.at<T>(o * axis.inner + i) = in[0].at<T>(axis(o, 0, i));
      for (int64_t j = 1; j < axis.size; ++j) most = larger(most, in[0].at<T>(axis(o, j, i)));
    });
  });
}

void argtopk(const Call& call, In in, Array& out) {
  const auto& op = *call.as<ops::Argtopk>();
  const Axis from(in[0], op.dim), to(out, op.dim);
  std::vector<int64_t> order(from.size);
  for_number(in[0], [&]<class T>(T) {
    from.for_each_line([&](int64_t o, int64_t i) {
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        const T low = in[0].at<T>(from(o, op.largest ? b : a, i)),
                high = in[0].at<T>(from(o, op.largest ? a : b, i));
        return low < high || (std::isnan(high) && !std::isnan(low));
      });
      for (int64_t j = 0; j < op.k; ++j) out.at<int64_t>(to(o, j, i)) = order[j];
    });
  });
}

void matmul(const Call&, In in, Array& out) {
  const Axis left(in[0], 1), right(in[1], 1), result(out, 1);
  for_number(out, [&]<class T>(T) {
    const T *a = &in[0].at<T>(0), *b = &in[1].at<T>(0);
    result.for_each_line([&](int64_t batch, int64_t column) {
      for (int64_t row = 0; row < result.size; ++row) {
        Wide<T> total = 0;
        for (int64_t k = 0; k < right.size; ++k) {
          total += static_cast<Wide<T>>(a[left(batch, row, k)]) * b[right(batch, k, column)];
        }
        out.at<T>(result(batch, row, column)) = static_cast<T>(total);
      }
    });
  });
}

// ---- Moving elements ---------------------------------------------------------------------------

/// `strides` say how far a step along each dimension of `out` goes in `x`.
void restride(Array& x, const Dims& strides, Array& out) {
  for (int64_t i = 0, count = out.spec.numel(); i < count; ++i) {
    int64_t source = 0;
    for (int64_t d = 0; d < out.spec.rank(); ++d)
      source += i / out.spec.strides[d] % out.spec.sizes[d] * strides[d];
    move(out, i, x, source);
  }
}

void permute(const Call& call, In in, Array& out) {
  Dims strides;
  for (const int64_t d : call.as<ops::Permute>()->dims) strides.push_back(in[0].spec.strides[d]);
  restride(in[0], strides, out);
}

void expand(const Call&, In in, Array& out) {
  Dims strides = in[0].spec.strides;
  for (int64_t d = 0; d < out.spec.rank(); ++d) strides[d] *= in[0].spec.sizes[d] > 1;
  restride(in[0], strides, out);
}

/// Copies position `place(j)` of `whole` to position `j` of `part`, along `dim`, or the other way.
void move_slices(Array& whole, Array& part, int64_t dim, bool into_whole, auto place) {
  const Axis big(whole, dim), small(part, dim);
  for (int64_t o = 0; o < small.outer; ++o) {
    for (int64_t j = 0; j < small.size; ++j) {
      const int64_t there = big(o, big.checked(place(j)), 0), here = small(o, j, 0);
      into_whole ? move(whole, there, part, here, big.inner)
                 : move(part, here, whole, there, big.inner);
    }
  }
}

void slice(const Call& call, In in, Array& out) {
  const auto& op = *call.as<ops::Slice>();
  move_slices(in[0], out, op.dim, false, [&](int64_t j) { return *op.start + j * op.step; });
}

void slice_scatter(const Call& call, In in, Array& out) {
  const auto& op = *call.as<ops::SliceScatter>();
  out.bytes = in[0].bytes;
  move_slices(out, in[1], op.dim, true, [&](int64_t j) { return *op.start + j * op.step; });
}

void cat(const Call& call, In in, Array& out) {
  const int64_t dim = call.as<ops::Cat>()->dim;
  int64_t start = 0;
  for (Array& part : in) {
    move_slices(out, part, dim, true, [&](int64_t j) { return start + j; });
    start += part.spec.sizes[dim];
  }
}

// ---- Indexing ----------------------------------------------------------------------------------

void index_select(const Call& call, In in, Array& out) {
  move_slices(in[0], out, call.as<ops::IndexSelect>()->dim, false,
              [&](int64_t j) { return in[1].at<int64_t>(j); });
}

/// Calls `body` with each position in the index, and the position in operand 0 that it names.
void for_each_index(In in, int64_t dim, auto body) {
  const Axis self(in[0], dim), index(in[1], dim);
  index.for_each_line([&](int64_t o, int64_t i) {
    for (int64_t j = 0; j < index.size; ++j) {
      body(index(o, j, i), self(o, self.checked(in[1].at<int64_t>(index(o, j, i))), i));
    }
  });
}

void gather(const Call& call, In in, Array& out) {
  for_each_index(in, call.as<ops::Gather>()->dim,
                 [&](int64_t i, int64_t place) { move(out, i, in[0], place); });
}

void scatter(const Call& call, In in, Array& out) {
  out.bytes = in[0].bytes;
  for_each_index(in, call.as<ops::Scatter>()->dim,
                 [&](int64_t i, int64_t place) { move(out, place, in[2], i); });
}

void scatter_add(const Call& call, In in, Array& out) {
  out.bytes = in[0].bytes;
  for_number(out, [&]<class T>(T) {
    for_each_index(in, call.as<ops::ScatterAdd>()->dim, [&](int64_t i, int64_t place) {
      out.at<T>(place) = static_cast<T>(static_cast<Wide<T>>(out.at<T>(place)) + in[2].at<T>(i));
    });
  });
}

std::map<std::string, Kernel> all_kernels() {
  return {
      {"full", full},
      {"arange.start_step", arange},
      {"_to_copy", convert},

      {"sqrt", unary(std::sqrt)},
      {"exp", unary(std::exp)},
      {"log", unary(std::log)},
      {"sin", unary(std::sin)},
      {"cos", unary(std::cos)},
      {"tanh", unary(std::tanh)},
      {"atan", unary(std::atan)},
      {"erf", unary(std::erf)},
      {"floor", unary(std::floor)},

      {"add.Tensor", pointwise([]<class T>(T x, T y) { return static_cast<Wide<T>>(x) + y; })},
      {"sub.Tensor", pointwise([]<class T>(T x, T y) { return static_cast<Wide<T>>(x) - y; })},
      {"mul.Tensor", pointwise([]<class T>(T x, T y) { return static_cast<Wide<T>>(x) * y; })},
      {"maximum", pointwise([](auto x, auto y) { return larger(x, y); })},
      {"eq.Tensor", pointwise(std::equal_to())},
      {"lt.Tensor", pointwise(std::less())},
      {"div.Tensor", pointwise(std::divides<double>())},
      {"pow.Tensor_Tensor", pointwise([](double x, double y) { return std::pow(x, y); })},
      {"remainder.Tensor", pointwise(floored_remainder)},
      {"div.Tensor_mode", pointwise(quotient)},
      {"bitwise_and.Tensor", bitwise_and},
      {"where.self", where},

      {"sum.dim_IntList", sum},
      {"amax", amax},
      {"cumsum", cumsum},
      {"argtopk", argtopk},
      {"matmul", matmul},

      {"permute_copy", permute},
      {"expand_copy", expand},
      {"slice_copy.Tensor", slice},
      {"slice_scatter", slice_scatter},
      {"cat", cat},

      {"index_select", index_select},
      {"gather", gather},
      {"scatter.src", scatter},
      {"scatter_add", scatter_add},
  };
}

}  // namespace

void compute(const Call& call, In in, Array& out) {
  static const auto& kernels = *new auto(all_kernels());
  kernels.at(call.name())(call, in, out);
}

}  // namespace reference
