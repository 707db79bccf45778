// The steps for matrix products and convolutions. Each can read a packed weight, and run the
// pointwise operators that follow it on each finished part of its result. Internal to the library.
#pragma once

#include "graph/compiler/executor/fused_loop.h"
#include "graph/compiler/schedule.h"

namespace limpid::exec {

/// Whether `product_step` can compute the node.
bool is_plain_product(const ir::Node& node);
/// For such a node: whether it is faster with a packed right operand.
bool gains_by_packing(const ir::Node& node);
/// The places are the operands', then the result's.
std::unique_ptr<Step> product_step(const ir::Node& node, std::vector<Place> places,
                                   std::optional<FusedLoop> follower);

/// Whether `convolution_step` can compute the node.
bool is_plain_convolution(const ir::Node& node);
/// The places are as above, without an absent bias. It is fastest if the images are channels-last,
/// and has a follower only if its result is.
std::unique_ptr<Step> convolution_step(const ir::Node& node, std::vector<Place> places,
                                       std::optional<FusedLoop> follower);

}  // namespace limpid::exec
