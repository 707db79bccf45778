// Chooses which of a program's own images lie channels-last. Internal to the library.
//
// Convolutions are fastest in that layout, and pointwise operators and pooling pass it on. So a
// network changes layout once on the way in and once on the way out. Images that any other operator
// uses, as those of a backward pass do, stay as they are.
#pragma once

#include "graph/passes/storages.h"

namespace limpid::exec {

/// The same images, dense and with the channels innermost.
Spec channels_last(const Spec& images);
bool is_channels_last(const Spec& spec);

/// For a graph after reinplacing. Every value on these storages covers it.
ir::StorageSet choose_channels_last(const Graph& graph);

}  // namespace limpid::exec
