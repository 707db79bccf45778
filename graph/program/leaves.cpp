#include <limpid/graph/leaves.h>

#include "core/check.h"

#include <algorithm>
#include <charconv>

namespace limpid::detail {

void Leaves::add(const Scalar& number) { text_.append(to_string(number) + ' '); }

// Prefixed with its length, so that no string can be mistaken for other leaves.
void Leaves::add(std::string_view string) {
  add_count(string.size());
  text_.push_back('\'');
  text_.append(string);
  add_word('\'');
}

void Leaves::open(std::size_t count) {
  text_.push_back('[');
  add_count(count);
  text_.push_back(' ');
}

void Leaves::add_count(std::size_t count) {
  char digits[20];
  text_.append(std::string_view(digits, std::to_chars(digits, std::end(digits), count).ptr));
}

void require_structure(const Leaves& expected, const Leaves& given) {
  require(expected.structure() == given.structure() ||
              expected.structure() == text("[1 {}] ", given.structure()),
          "expected a result of the form ( {}), got ( {})", expected.structure(),
          given.structure());
}

void require_same_leaves(const Leaves& before, const Leaves& after) {
  if (before.structure() == after.structure() &&
      std::ranges::equal(before.tensors, after.tensors,
                         [](const Tensor& a, const Tensor& b) { return a.is_same(b); })) {
    return;
  }
  throw Error("capture",
              "the function assigned to one of its arguments, which a graph cannot repeat; return "
              "the new value, or write to the tensor with copy_");
}

}  // namespace limpid::detail
