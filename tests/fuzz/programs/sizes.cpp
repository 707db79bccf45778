// Exports random programs with dynamic sizes, and compares them with eager mode at other sizes.
#include <limpid/graph/compile.h>
#include <limpid/graph/control_flow.h>
#include <limpid/limpid.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "checks.h"
#include "ingredients.h"
#include "nudging.h"

namespace limpid::fuzz {
namespace {

/// A step's two operands, and numbers that it derives from their sizes.
struct Terms {
  const Tensor &a, &b;
  /// A dimension of `a`, its size, and two places from 0 to that size.
  int64_t d, n, i, j;
  double real;
  const Row& row;
};

struct Phrase {
  const char* source;
  Tensor (*run)(const Terms&);
};

#define PHRASE(...)                                       \
  Phrase {                                                \
#__VA_ARGS__, [](const Terms& terms) -> Tensor {        \
      [[maybe_unused]] const auto& [a, b, d, n, i, j, real, row] = terms; \
      return __VA_ARGS__;                                   \
    } \
  }

Tensor branched(const Tensor& a, const Tensor& b) {
  return cond(
      b.sum() > 0, [](const Tensor& x) { return x.flip({0}) * x.size(0); },
      [](const Tensor& x) { return x.cos(); }, a);
}

Tensor mapped(const Tensor& a) {
  return map([](const Tensor& row) { return row.sin() / row.numel(); }, a);
}

/// All of its dimensions but the last as one.
Tensor image(const Tensor& a) { return a.reshape({1, 1, -1, a.size(-1)}); }

Tensor filters(const Tensor& like) { return arange(18, like.options()).sin().view({2, 1, 3, 3}); }

Tensor called(const Row& row, const Tensor& a, const Tensor& b) {
  const Tensors results = row(row.elements.size() == 1 ? Tensors{a} : Tensors{a, b});
  return results.empty() ? a : results[0].to(kFloat64);
}

// The first one is a course that depends on a size, and the second a row of the table of operators.
// clang-format off
constexpr Phrase kPhrases[]{
    PHRASE(n == 1 + d * 2 ? a.cos() : a.sin()), PHRASE(called(row, a, b)),
    PHRASE(a.slice(d, i)), PHRASE(a.slice(d, 0, i + 1)), PHRASE(a.slice(d, i, j + 1)), PHRASE(a.slice(d, 0, n, 2)),
    PHRASE(a.select(d, std::min(i, n - 1))), PHRASE(a.select(d, -1)), PHRASE(a.transpose(d, 0)), PHRASE(a.transpose(d, -1)),
    PHRASE(a.unsqueeze(d)), PHRASE(a.flatten()), PHRASE(a.reshape({n, a.numel() / std::max<int64_t>(n, 1)})),
    PHRASE(a.contiguous()), PHRASE(a.clone()), PHRASE(a.diagonal()), PHRASE(a.expand_as(b)),
    PHRASE(a.unfold(d, (n + 1) / 2, 1)), PHRASE(a.split(std::max<int64_t>(n - 1, 1), d)[0]),
    PHRASE(a + b), PHRASE(a * b), PHRASE(a.tanh()), PHRASE(a * real), PHRASE(a + i), PHRASE(where(a > 0, a, b)),
    PHRASE(a.sum(d)), PHRASE(a.mean(d, true)), PHRASE(a.mean()), PHRASE(a.amax(d)), PHRASE(a.cumsum(d)), PHRASE(a.softmax(d)),
    PHRASE(matmul(a, b.transpose(0, -1))), PHRASE(layer_norm(a, {a.size(-1)})), PHRASE(a.tril(i - j)),
    PHRASE(cat({a, b}, d)), PHRASE(stack({a, a * 2}, d)), PHRASE(a.flip({d})), PHRASE(a.roll({i}, {d})),
    PHRASE(constant_pad_nd(a, {i, j})), PHRASE(a.index_select(d, arange(i, n))), PHRASE(a.repeat(Dims::filled(a.dim(), 2))),
    PHRASE(full({i + 1}, real, a.dtype())), PHRASE(arange(a.numel(), a.dtype()).view(a.sizes())),
    PHRASE(a.add_(b)), PHRASE(a.mul_(real)), PHRASE(a.copy_(b)), PHRASE(a.slice(d, i, j).fill_(n)),
    PHRASE(a.slice(d, 0, i).neg_()), PHRASE(a.select(d, n / 2).add_(1)), PHRASE(a.narrow(d, 0, i).copy_(b.narrow(d, n - i, i))),
    PHRASE(branched(a, b)), PHRASE(mapped(a)),
    PHRASE(a.log_softmax(d)), PHRASE(a.var(d, false)), PHRASE(rms_norm(a, {a.size(-1)}, {}, 1e-3)), PHRASE(group_norm(image(a), 1)),
    PHRASE(conv2d(image(a), filters(a), {}, 1 + d % 2, 1)), PHRASE(max_pool2d(image(a), 3, 2, 1)), PHRASE(avg_pool2d(image(a), 2, 1, 1)),
    PHRASE(adaptive_avg_pool2d(image(a), 1)), PHRASE(upsample_nearest2d(image(a), {2 * n, 3})),
    PHRASE(scaled_dot_product_attention(image(a), image(b), image(b), {}, 0, d == 0)),
    PHRASE(cat({image(a), image(a)}, 1).contiguous(MemoryFormat::ChannelsLast)),
    PHRASE((a.to(kBFloat16) * real).to(a.dtype())), PHRASE(a.to(kFloat16).softmax(d).to(a.dtype()))};
// clang-format on

struct Step {
  const Phrase* phrase;
  std::size_t a, b;
  int64_t dim, first, second, real;
  const Row* row;

  Tensor run(const Tensors& variables) const {
    const Tensor& x = variables[a];
    if (x.dim() == 0) return x.unsqueeze(0);
    const int64_t d = dim % x.dim(), n = x.size(d);
    const int64_t places[]{
        0,     n,    n / 2, (n + 1) / 2, std::max<int64_t>(n - 1, 0), std::min<int64_t>(n, 2),
        n % 3, n / 3};
    const auto count = static_cast<double>(x.numel() + 1);
    const double reals[]{0.5, 1 / count, std::sqrt(n), 0.1 * static_cast<double>(n)};
    return phrase->run({x, variables[b], d, n, places[first], places[second], reals[real], *row});
  }
};

class Program {
 public:
  explicit Program(std::uint64_t seed) : random_(seed) {
    // Wide ranges have too many combinations for an export to try them all.
    const bool is_wide = below(20) == 0;
    rows_ = {"rows", 1, is_wide ? 36 : 3 + below(3)};
    columns_ = {"columns", 1 + below(2), is_wide ? 31 : 4};
    has_gradients_ = below(3) == 0;
    const bool may_branch = below(8) == 0;
    for (int64_t tries = 2 + below(10); tries > 0; --tries) {
      const auto pick = [&] {
        return steps_.size() + kInputs - 1 -
               std::min(below(steps_.size() + kInputs), below(steps_.size() + kInputs));
      };
      int64_t phrase = below(6) == 0 ? 1 : 1 + below(std::size(kPhrases) - 1);
      if (may_branch && below(6) == 0) phrase = 0;
      steps_.push_back(
          {&kPhrases[phrase], pick(), pick(), below(4), below(8), below(8), below(4), &some_row()});
      if (!runs_at_the_ends()) steps_.pop_back();
    }
  }

  bool has_branch() const { return std::ranges::count(steps_, &kPhrases[0], &Step::phrase) > 0; }

  /// Throws if the export is refused.
  std::function<Tensors(const Tensors&)> exported() {
    const ExportedProgram program = export_program(
        [this](const Tensors& in) { return run(in); }, copies(leaves(some_sizes())),
        {.remove = below(4) == 0 ? Remove::MutationsAndViews : Remove::Mutations,
         .dynamic_sizes = {{"input0", {{0, rows_}, {1, columns_}}}, {"input1", {{0, columns_}}}}});
    // A first call at some sizes is interpreted, unless they have a program already.
    return [this, program = below(3) == 0 ? compile(program) : program](const Tensors& in) {
      if (below(3) == 0) program.specialize({{"rows", in[0].size(0)}, {"columns", in[0].size(1)}});
      return Tensors(program(in));
    };
  }

  /// Empty if the function agrees with eager mode at some sizes.
  std::string difference(const std::function<Tensors(const Tensors&)>& function) {
    const Dims sizes = some_sizes();
    const auto eager = [this](const Tensors& in) { return run(in); };
    Tensors got = observe(function, sizes), expected = observe(eager, sizes);
    // A captured branch notices the overwriting of what its other side would have saved.
    if (got.size() > 1 && !got.back().defined() && expected.size() >= got.size() &&
        expected.back().defined()) {
      early_end = "a gradient is refused for a course that was not taken";
      got.pop_back();
      expected.resize(got.size());
    }
    const auto are_close = [](const Tensor& x, const Tensor& y) {
      return x.defined() == y.defined() &&
             (!x.defined() || (x.sizes() == y.sizes() && allclose(x, y, 1e-7, 1e-7, true)));
    };
    if (std::ranges::equal(got, expected, are_close)) return "";
    for (unsigned seed = 0; seed < kNudgedRuns; ++seed) {
      const Nudging nudging(seed, /*moves_pointwise=*/true);
      Tensors nudged = observe(eager, sizes);
      nudged.resize(expected.size());
      if (std::ranges::equal(nudged, expected, are_close)) continue;
      early_end = "rounding decides the result";
      return "";
    }
    return fmt::format("differs at {} by {}", sizes[0], sizes[1]);
  }

  std::string str() const {
    std::string lines = fmt::format("  rows to {}, columns from {} to {}, gradients {}\n",
                                    rows_.max, columns_.min, columns_.max, has_gradients_);
    for (std::size_t i = kInputs;
         const auto& [phrase, a, b, dim, first, second, real, row] : steps_) {
      lines +=
          fmt::format("  v{} = {}  with a = v{}, b = v{}, choices {} {} {} {}, row {} {}\n", i++,
                      phrase->source, a, b, dim, first, second, real, row->name, row->nth);
    }
    return lines;
  }

  std::string_view early_end;

 private:
  static constexpr std::size_t kInputs = 3;

  int64_t below(std::uint64_t count) { return static_cast<int64_t>(random_() % count); }
  const Row& some_row() {
    while (true) {
      const Row& row = table()[below(table().size())];
      if (!row.has(test::kSizedByValues) && takes_any_tensors(row)) return row;
    }
  }
  Dims some_sizes() {
    const auto one = [&](const DynamicSize& size) {
      return size.min + (below(4) == 0 ? 0 : below(size.max - size.min + 1));
    };
    return {one(rows_), one(columns_)};
  }

  Tensors leaves(const Dims& sizes) const {
    Tensors all;
    for (const Dims& each : {sizes, Dims(sizes[1]), Dims{3, 2}}) {
      const Tensor values =
          (arange(product(each), kFloat64) * 1.7 + std::ssize(all) + 0.3).sin().view(each).clone();
      all.push_back(values.requires_grad_(has_gradients_));
    }
    return all;
  }

  // These may be written.
  static Tensors copies(Tensors leaves) {
    for (Tensor& each : leaves) each = each.clone();
    return leaves;
  }

  Tensors run(Tensors variables) const {
    for (const Step& step : steps_) variables.push_back(step.run(variables));
    return {variables.back(), variables[variables.size() * 2 / 3] * 1};
  }

  // The results, the inputs afterwards and their gradients. A refusal ends the list.
  Tensors observe(const std::function<Tensors(const Tensors&)>& function, const Dims& sizes) const {
    const Tensors sources = leaves(sizes), in = copies(sources);
    Tensors seen;
    manual_seed(0);
    try {
      seen = function(in);
      const Tensor loss = (seen[0] * seen[0]).sum() + seen[1].sin().sum();
      seen.insert(seen.end(), in.begin(), in.end());
      if (!loss.requires_grad()) return seen;
      const Tensors gradients = autograd::grad({loss}, sources, {}, false, false, true);
      for (std::size_t i = 0; i < sources.size(); ++i)
        seen.push_back(gradients[i].defined() ? gradients[i] : zeros_like(sources[i]));
    } catch (const Error&) {
      seen.emplace_back();
    }
    return seen;
  }

  bool runs_at_the_ends() const try {
    for (const int64_t rows : {rows_.min, int64_t{2}, rows_.max}) {
      for (const int64_t columns : {columns_.min, columns_.max}) {
        if (run(copies(leaves({rows, columns})))[0].numel() > 50000) return false;
      }
    }
    return true;
  } catch (const Error&) {
    return false;
  }

  std::mt19937_64 random_;
  DynamicSize rows_, columns_;
  bool has_gradients_;
  std::vector<Step> steps_;
};

}  // namespace

void check_sizes(std::uint64_t seed, Tally& tally) {
  constexpr const char* kWay = "dynamic sizes";
  Program program(seed);
  std::function<Tensors(const Tensors&)> exported;
  try {
    exported = program.exported();
  } catch (const Error& error) {
    return tally.note_early_end(kWay, program.has_branch() ? "refused, for it branches on a size"
                                                           : "refused: " + gist(error.what()));
  }
  for (int call = 0; call < 4; ++call) {
    const std::string difference = program.difference(exported);
    if (difference.empty()) continue;
    return tally.note_mismatch(kWay,
                               fmt::format("seed {} {}\n{}", seed, difference, program.str()));
  }
  if (program.early_end.empty()) return tally.note_agreement(kWay);
  tally.note_early_end(kWay, program.early_end);
}

}  // namespace limpid::fuzz
