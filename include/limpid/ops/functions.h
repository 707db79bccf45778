// The operators as free functions, spelt as libtorch's. Their definitions are in ops/.
//
// `f_out(out, ...)` writes f's result to `out`, resizing it if need be. An optional tensor is left
// out by passing `{}`.
#pragma once

#include <limpid/ops/functions/creation.h>
#include <limpid/ops/functions/indexing.h>
#include <limpid/ops/functions/manipulation.h>
#include <limpid/ops/functions/matmul.h>
#include <limpid/ops/functions/nn.h>
#include <limpid/ops/functions/pointwise.h>
#include <limpid/ops/functions/random.h>
#include <limpid/ops/functions/reductions.h>
#include <limpid/ops/functions/views.h>
