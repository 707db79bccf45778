// The kernel behind `sort`, `argsort` and `topk`.
#pragma once

#include <limpid/ops/reductions.h>

namespace limpid::kernels {

void argtopk(const ops::Argtopk& op, Operands in, Operands out);

}  // namespace limpid::kernels
