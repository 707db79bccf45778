// A minimum vertex cut: the cheapest set of items that blocks all flow. Internal to the library.
#pragma once

#include <cstdint>
#include <vector>

namespace limpid {

class Cut {
 public:
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 56;

  /// Items are numbered below `items`. Nothing flows through one that was not added.
  explicit Cut(std::size_t items) : items_(items) {}

  void add(std::size_t item, std::int64_t price) { edges_.push_back({in(item), out(item), price}); }
  void connect(std::size_t from, std::size_t to) { edges_.push_back({out(from), in(to)}); }
  void feed(std::size_t item) { edges_.push_back({kSource, in(item)}); }
  void drain(std::size_t item) { edges_.push_back({out(item), kSink}); }

  /// For each item, whether it is in the cut. Among equal cuts, picks the nearest to the drains.
  std::vector<bool> solve() const;

 private:
  struct Edge {
    std::size_t from, to;
    std::int64_t capacity = kUnbounded;
  };
  static constexpr std::size_t kSource = 0, kSink = 1;
  static std::size_t in(std::size_t item) { return 2 * item + 2; }
  static std::size_t out(std::size_t item) { return 2 * item + 3; }

  std::size_t items_;
  std::vector<Edge> edges_;
};

}  // namespace limpid
