// A program as a skeleton and a flat list of numbers. Internal to the library.
//
// The list has each graph's numbers and then the plan's. A graph's are the geometry of each input,
// the elements of each small constant, and for each node its attributes, with those of its
// subgraphs, and the sizes and count of each result. Saved formulas refer to positions in it, so
// this order is part of the file format.
#pragma once

#include "graph/program/program.h"
#include "graph/sizes/generalize.h"

namespace limpid::sizes {

/// A literal of more elements is part of the skeleton.
inline constexpr int64_t kLongestLiteral = 2 * kMaxRank;

/// Where a number is. In the plan, both pointers are null.
struct Place {
  enum Role : std::uint8_t { Size, Layout, Element, Attribute } role;
  const ir::Node* node = nullptr;
  const ir::Value* value = nullptr;
  /// The position among the node's attributes.
  std::size_t attribute = 0;
  /// For a number of the plan: its address in the plan that the reading returns.
  int64_t* address = nullptr;
};

/// The skeleton is the digest, and the plan with its numbers at zero.
detail::Plan read_numbers(const detail::Program& program, Digest& skeleton,
                          detail::FunctionRef<void(const Number&, const Place&)> visit);

/// The same for a program with a family: each number, and the position of its formula if it has
/// one. Throws if a formula is for a number that is not there, or that has another formula.
detail::Plan read_formulas(
    const detail::Program& program,
    detail::FunctionRef<void(const Scalar&, std::optional<std::uint32_t>, const Place&)> visit);

/// Is given each number in turn, and may change it.
using Renumbering = detail::FunctionRef<void(Scalar&)>;
/// A node's operator and attributes, or a constant's elements, with other numbers.
BoundOp renumbered(const ir::Node& node, Renumbering change);
Tensor renumbered(const ir::Value& constant, Renumbering change);

/// The program with the formulas' values for its numbers, and no family. Each node passes its shape
/// rule again, and the plan is verified, so any formulas at all give a valid program or an Error.
detail::Program with_numbers(const detail::Program& program, std::span<const Formula> formulas,
                             const Point& point);

/// Of a tensor on the CPU, in row-major order.
std::vector<Scalar> elements_of(const Tensor& literal);
/// For a literal that is too long for that.
std::uint64_t digest_of(const Tensor& literal);

}  // namespace limpid::sizes
