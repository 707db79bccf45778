#include <limpid/graph/leaves.h>

#include <limpid/core/check.h>

#include <algorithm>
#include <charconv>

namespace limpid::detail {
namespace {

template <class Number>
void append(std::string& text, Number number) {
  char digits[32];
  text.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
}

}  // namespace

void Leaves::add(const Scalar& number) {
  structure += to_string(number);
  structure += ' ';
}

// With its length, so that no string can pass for other leaves.
void Leaves::add(std::string_view string) {
  append(structure, string.size());
  structure.append("'").append(string).append("' ");
}

void Leaves::open(std::size_t count) {
  structure += '[';
  append(structure, count);
  structure += ' ';
}

void require_same_leaves(const Leaves& before, const Leaves& after) {
  if (before.structure == after.structure &&
      std::ranges::equal(before.tensors, after.tensors,
                         [](const Tensor& a, const Tensor& b) { return a.is_same(b); })) {
    return;
  }
  throw Error("capture",
              "the function assigned to one of its arguments, which a graph cannot repeat; return "
              "the new value, or write to the tensor with copy_");
}

}  // namespace limpid::detail
