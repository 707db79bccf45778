// Kernels of the operators that draw random numbers.
#include <limpid/ops/random.h>

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "kernels/creation/random_bits.h"
#include "kernels/loops/block_copy.h"
#include "kernels/loops/copy.h"
#include "kernels/runtime/parallel.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace limpid::kernels {
namespace {

using namespace ops;
using detail::data;
using std::uint32_t;
using std::uint64_t;

constexpr int64_t kGroup = RandomBits::kGroup;
// How many elements are made at a time: a whole number of groups.
constexpr int64_t kBatch = 512;

// The random words of one call.
class Stream {
 public:
  /// Counts the draw, so a kernel makes its checks first.
  explicit Stream(const Tensor& state) {
    auto* fields = data<uint64_t>(state);
    key_ = fields[kSeed];
    draw_ = fields[kDraws * state.strides()[0]]++;
  }

  /// Covers `count` words from `first`, which begins a group, with whole groups.
  void words(int64_t first, int64_t count, uint32_t* words) const {
    table<RandomBits>().generate(key_, draw_, first / kGroup, (count + kGroup - 1) / kGroup, words);
  }

  /// Another stream, unrelated to this one.
  Stream next() const {
    Stream other = *this;
    other.key_ += 0x9E3779B97F4A7C15;
    return other;
  }

 private:
  uint64_t key_, draw_;
};

// Reads a stream 64 bits at a time. Neighbouring positions are cheap.
class Reader {
 public:
  explicit Reader(const Stream& stream) : stream_(stream) {}

  uint64_t bits(int64_t position) {
    const int64_t word = 2 * position & (kGroup - 1), first = 2 * position - word;
    if (first != first_) stream_.words(first_ = first, kGroup, words_);
    return words_[word] | uint64_t{words_[word + 1]} << 32;
  }

  /// In [0, 1).
  double fraction(int64_t position) {
    return static_cast<double>(static_cast<int64_t>(bits(position) >> 11)) * 0x1p-53;
  }

  /// In [0, range), by Lemire's method: the few bits that would favour a number are drawn again.
  uint64_t below(uint64_t range, int64_t position) {
    __extension__ auto scaled = static_cast<unsigned __int128>(bits(position)) * range;
    const auto number = static_cast<uint64_t>(scaled >> 64), rest = static_cast<uint64_t>(scaled);
    return rest >= range || rest >= -range % range ? number : redraw(range, position);
  }

 private:
  [[gnu::cold, gnu::noinline]] uint64_t redraw(uint64_t range, int64_t position) const {
    return Reader(stream_.next()).below(range, position);
  }

  Stream stream_;
  int64_t first_ = -1;
  uint32_t words_[kGroup];
};

// Fills `out` in batches: `make(first, count, numbers)` gives them as T, which is then converted.
template <class T, class Make>
void tabulate(const Tensor& out, const Make& make) {
  const auto convert = table<BlockCopy>().convert;
  const int64_t total = out.numel(), batches = (total + kBatch - 1) / kBatch;
  parallel_for(batches, grain_for(4 * kBatch), [&](int64_t begin, int64_t end) {
    T numbers[kBatch];
    for (int64_t first = begin * kBatch; first < end * kBatch; first += kBatch) {
      const int64_t count = std::min(kBatch, total - first);
      make(first, count, numbers);
      convert(data(out) + first * out.element_size(), out.dtype(), numbers, dtype_of<T>, count);
    }
  });
}

// The same, a number at a time: `make(reader, position)`.
template <class T, class Make>
void tabulate_each(const Tensor& out, const Stream& stream, const Make& make) {
  tabulate<T>(out, [&](int64_t first, int64_t count, T* numbers) {
    Reader reader(stream);
    for (int64_t i = 0; i < count; ++i) numbers[i] = make(reader, first + i);
  });
}

// A number that rounds up to `to` as a T wraps around to `from`.
template <class T>
void narrow_uniform(const Rand& op, const Stream& stream, const Tensor& out) {
  tabulate<float>(out, [&](int64_t first, int64_t count, float* numbers) {
    const auto from = static_cast<float>(op.from), span = static_cast<float>(op.to - op.from);
    const float limit = T(static_cast<float>(op.to));
    uint32_t words[kBatch];
    stream.words(first, count, words);
    for (int64_t i = 0; i < count; ++i) {
      const float number =
          from + static_cast<float>(static_cast<int>(words[i] >> 8)) * 0x1p-24F * span;
      numbers[i] = T(number) < limit ? number : from;
    }
  });
}

void uniform(const Rand& op, Operands in, Operands out) {
  const Stream stream(in[0]);
  if (op.dtype == kFloat32) return narrow_uniform<float>(op, stream, out[0]);
  if (op.dtype == kFloat16) return narrow_uniform<Half>(op, stream, out[0]);
  if (op.dtype == kBFloat16) return narrow_uniform<BFloat16>(op, stream, out[0]);
  tabulate_each<double>(out[0], stream, [&](Reader& reader, int64_t position) {
    const double number = op.from + reader.fraction(position) * (op.to - op.from);
    return number < op.to ? number : op.from;
  });
}

void normal(const Randn& op, Operands in, Operands out) {
  const Stream stream(in[0]);
  if (op.dtype == kFloat64) {
    return tabulate<double>(out[0], [&](int64_t first, int64_t count, double* numbers) {
      Reader reader(stream);
      for (int64_t i = 0; i < count; i += 2) {
        const double radius = op.std * std::sqrt(-2 * std::log(1 - reader.fraction(first + i)));
        const double angle = 2 * std::numbers::pi * reader.fraction(first + i + 1);
        numbers[i] = op.mean + radius * std::cos(angle);
        numbers[i + 1] = op.mean + radius * std::sin(angle);
      }
    });
  }
  tabulate<float>(out[0], [&](int64_t first, int64_t count, float* numbers) {
    const auto mean = static_cast<float>(op.mean), deviation = static_cast<float>(op.std);
    uint32_t words[kBatch];
    stream.words(first, count, words);
    table<RandomBits>().to_normal(words, (count + kGroup - 1) / kGroup, numbers);
    for (int64_t i = 0; i < count; ++i) numbers[i] = mean + numbers[i] * deviation;
  });
}

void bernoulli(const Bernoulli& op, Operands in, Operands out) {
  const Stream stream(in[0]);
  tabulate<bool>(out[0], [&](int64_t first, int64_t count, bool* numbers) {
    const auto limit = static_cast<uint32_t>(std::round(op.p * 0x1p31));
    uint32_t words[kBatch];
    stream.words(first, count, words);
    for (int64_t i = 0; i < count; ++i) numbers[i] = words[i] >> 1 < limit;
  });
}

void integers(const Randint& op, Operands in, Operands out) {
  const uint64_t low = op.low, range = op.high - low;
  tabulate_each<int64_t>(out[0], Stream(in[0]), [=](Reader& reader, int64_t position) {
    return static_cast<int64_t>(low + reader.below(range, position));
  });
}

// Fisher and Yates's shuffle, from the inside out.
void permutation(const Randperm& op, Operands in, Operands out) {
  const Tensor wide = op.dtype == kInt64 ? out[0] : detail::allocate({op.n, kInt64});
  auto* order = data<int64_t>(wide);
  Reader reader{Stream(in[0])};
  for (int64_t i = 0; i < op.n; ++i) {
    order[i] = i;
    std::swap(order[i], order[reader.below(i + 1, i)]);
  }
  if (op.dtype != kInt64) copy(out[0], wide);
}

// Scales a row so that its largest weight is 1, after which no sum of them overflows.
void normalise(std::span<double> weights) {
  double largest = 0;
  for (const double weight : weights) {
    require(weight >= 0 && weight < HUGE_VAL,
            "expected weights that are finite and not negative, got {}", weight);
    largest = std::max(largest, weight);
  }
  require(largest > 0, "expected a weight above 0 in each row");
  for (double& weight : weights) weight /= largest;
}

void sample_with_replacement(std::span<double> weights, Reader& reader, int64_t position,
                             std::span<int64_t> samples) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  for (int64_t& sample : samples) {
    // The point is below the total, since a fraction is at least one last place short of 1.
    const double point = reader.fraction(position++) * weights.back();
    sample = std::ranges::upper_bound(weights, point) - weights.begin();
  }
}

// Each category waits an exponential time at the rate of its weight, and the first to arrive win.
// Those of weight 0 come last, in order.
void sample_without_replacement(std::span<double> weights, Reader& reader, int64_t position,
                                std::span<int64_t> samples) {
  for (double& weight : weights) {
    const double wait = -std::log1p(-reader.fraction(position++));
    weight = weight > 0 ? std::min(wait / weight, std::numeric_limits<double>::max()) : HUGE_VAL;
  }
  std::vector<int64_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort_copy(
      order.begin(), order.end(), samples.begin(), samples.end(),
      [&](int64_t a, int64_t b) { return std::pair(weights[a], a) < std::pair(weights[b], b); });
}

void multinomial(const Multinomial& op, Operands in, Operands out) {
  const Tensor weights = duplicate(in[1], kFloat64);
  const int64_t width = weights.size(-1), rows = weights.numel() / width, count = op.num_samples;
  const auto row_of = [&](int64_t row) {
    return std::span(data<double>(weights) + row * width, width);
  };
  for (int64_t row = 0; row < rows; ++row) normalise(row_of(row));
  const Stream stream(in[0]);
  parallel_for(rows, grain_for(4 * (width + count)), [&](int64_t begin, int64_t end) {
    Reader reader(stream);
    for (int64_t row = begin; row < end; ++row) {
      const std::span samples(data<int64_t>(out[0]) + row * count, count);
      if (op.replacement || count == 1) {
        sample_with_replacement(row_of(row), reader, row * count, samples);
      } else {
        sample_without_replacement(row_of(row), reader, row * width, samples);
      }
    }
  });
}

}  // namespace

void install_random() {
  set_kernel<Rand>(uniform);
  set_kernel<Randn>(normal);
  set_kernel<Bernoulli>(bernoulli);
  set_kernel<Randint>(integers);
  set_kernel<Randperm>(permutation);
  set_kernel<Multinomial>(multinomial);
}

}  // namespace limpid::kernels
