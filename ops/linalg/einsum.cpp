// einsum, as a batched matrix product for each pair of operands.
//
// Every dimension has a label, which is a character. Those that "..." stands for are numbered from
// the last, so that they broadcast. A label is summed as soon as nothing later needs it.
#include <limpid/ops/functions.h>
#include "ops/precision.h"

#include <algorithm>

namespace limpid {
namespace {

using Labels = std::string;
constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Those of `labels` that `others` has, or lacks.
Labels filtered(Labels labels, const Labels& others, bool keep_shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != keep_shared; });
  return labels;
}
Labels among(const Labels& labels, const Labels& others) { return filtered(labels, others, true); }
Labels except(const Labels& labels, const Labels& others) {
  return filtered(labels, others, false);
}

// The labels of one term of the equation, with `unnamed` of them in place of any "...". Their codes
// count down to 1, and so lie below the letters.
Labels spelt_out(const std::string& term, int64_t unnamed) {
  const std::size_t at = std::min(term.find(kEllipsis), term.size());
  Labels labels = Labels(term).erase(at, kEllipsis.size());
  require(std::ranges::all_of(labels, is_letter),
          "expected letters and at most one '...' in a term, got '{}'", term);
  for (char code = 1; at < term.size() && code <= unnamed; ++code) labels.insert(at, 1, code);
  return labels;
}

struct Factor {
  Tensor tensor;
  Labels labels;

  Dims dims_of(const Labels& some) const {
    Dims dims;
    for (const char label : some) dims.push_back(static_cast<int64_t>(labels.find(label)));
    return dims;
  }
  Dims sizes_of(const Labels& some) const {
    Dims sizes = dims_of(some);
    for (int64_t& dim : sizes) dim = tensor.size(dim);
    return sizes;
  }

  // A label that comes twice takes the diagonal.
  void merge_repeats() {
    for (std::size_t d = 0; d < labels.size();) {
      const std::size_t again = labels.find(labels[d], d + 1);
      if (again == Labels::npos) {
        ++d;
        continue;
      }
      require(tensor.size(d) == tensor.size(again),
              "expected one size for the repeated '{}', got sizes {}", labels[d], tensor.sizes());
      tensor = tensor.diagonal(0, d, again).movedim(-1, d);
      labels.erase(again, 1);
    }
  }

  void sum_all_but(const Labels& needed) {
    const Labels summed = except(labels, needed);
    if (!summed.empty()) tensor = tensor.sum(dims_of(summed), false, tensor.dtype());
    labels = among(labels, needed);
  }

  // With these dimensions in this order, and one of size 1 for each that it lacks.
  Tensor arranged(const Labels& order) const {
    Dims sizes;
    for (const char label : order) {
      sizes.push_back(has(labels, label) ? tensor.size(labels.find(label)) : 1);
    }
    return tensor.permute(dims_of(among(order, labels))).view(sizes);
  }

  // Gives [batch..., rows, columns], once the shared labels have been broadcast.
  Tensor as_matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    Dims sizes = sizes_of(batch);
    sizes.append(Dims{product(sizes_of(rows)), product(sizes_of(columns))});
    return arranged(batch + rows + columns).reshape(sizes);
  }

  void broadcast(const Labels& some, const Dims& wanted) {
    Dims sizes = tensor.sizes();
    for (std::size_t i = 0; i < some.size(); ++i) sizes[labels.find(some[i])] = wanted[i];
    tensor = tensor.expand(sizes);
  }
};

Factor contracted(Factor a, Factor b, const Labels& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const Labels shared = among(a.labels, b.labels);
  const Labels batch = among(shared, needed), summed = except(shared, needed);
  const Labels rows = except(a.labels, shared), columns = except(b.labels, shared);
  const Labels labels = batch + rows + columns;
  if (summed.empty()) return {a.arranged(labels) * b.arranged(labels), labels};
  const Dims depth = broadcast_sizes(a.sizes_of(summed), b.sizes_of(summed));
  a.broadcast(summed, depth);
  b.broadcast(summed, depth);
  const Tensor left = a.as_matrices(batch, rows, summed);
  const Tensor result = matmul(left, b.as_matrices(batch, summed, columns));
  Dims sizes = result.sizes().slice(0, batch.size());
  sizes.append(a.sizes_of(rows));
  sizes.append(b.sizes_of(columns));
  return {result.view(sizes), labels};
}

struct Equation {
  std::vector<Factor> factors;
  Labels result;
};

// Without an arrow the result has "...", then the letters that come only once, in order.
Equation parsed(std::string line, const std::vector<Tensor>& tensors) {
  std::erase(line, ' ');
  const std::size_t arrow = std::min(line.find("->"), line.size());
  const std::size_t terms = std::count(line.begin(), line.begin() + arrow, ',') + 1;
  require(terms == tensors.size(), "expected {} operands for '{}', got {}", terms, line,
          tensors.size());
  Equation equation;
  Labels all;
  int64_t most_unnamed = 0;
  std::size_t start = 0;
  for (const Tensor& tensor : tensors) {
    const std::string term = line.substr(start, std::min(line.find(',', start), arrow) - start);
    start += term.size() + 1;
    const int64_t unnamed = tensor.dim() - std::ssize(spelt_out(term, 0));
    const Labels labels = spelt_out(term, unnamed);
    require(std::ssize(labels) == tensor.dim(), "the term '{}' does not fit sizes {}", term,
            tensor.sizes());
    most_unnamed = std::max(most_unnamed, unnamed);
    all += labels;
    equation.factors.push_back({tensor, labels});
  }
  std::string term(kEllipsis);
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) term += letter;
  }
  if (arrow < line.size()) term = line.substr(arrow + 2);
  equation.result = spelt_out(term, most_unnamed);
  for (const char label : equation.result) {
    require(has(all, label) && std::ranges::count(equation.result, label) == 1,
            "expected a result with different letters that the operands have, got '{}'", term);
  }
  return equation;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& tensors,
              const std::optional<Dims>& path) {
  return with_op_name("einsum", [&] {
    auto [factors, result] = parsed(std::string(equation), tensors);
    require(!path || path->size() == 2 * (tensors.size() - 1),
            "expected a path of {} pairs, got {}", tensors.size() - 1, path.value_or(Dims()));
    DType dtype = tensors[0].dtype();
    for (const Tensor& tensor : tensors) dtype = promote_types(dtype, tensor.dtype());
    for (Factor& factor : factors) {
      factor.merge_repeats();
      if (tensors.size() > 1) factor.tensor = ops::precise(factor.tensor.to(dtype));
    }
    for (std::size_t step = 0; factors.size() > 1; ++step) {
      const int64_t i = path ? (*path)[2 * step] : 0, j = path ? (*path)[2 * step + 1] : 1;
      const int64_t first = std::min(i, j), second = std::max(i, j);
      require(first >= 0 && first < second && second < std::ssize(factors),
              "expected a path to name 2 of {} operands, got {} and {}", factors.size(), i, j);
      const Factor a = factors[first], b = factors[second];
      factors.erase(factors.begin() + second);
      factors.erase(factors.begin() + first);
      Labels needed = result;
      for (const Factor& later : factors) needed += later.labels;
      factors.insert(path ? factors.end() : factors.begin(), contracted(a, b, needed));
    }
    // As in PyTorch, a lone operand that is not summed gives a view.
    factors[0].sum_all_but(result);
    factors[0].tensor = factors[0].tensor.to(dtype);
    return factors[0].arranged(result);
  });
}

}  // namespace limpid
