// The operators as free functions, spelt as libtorch's. Their definitions are in ops/.
//
// `f_out(out, ...)` writes f's result to `out`, resizing it if need be. An optional tensor is left
// out by passing `{}`.
#pragma once

#include <limpid/ops/functions/activations.h>
#include <limpid/ops/functions/bitwise.h>
#include <limpid/ops/functions/contractions.h>
#include <limpid/ops/functions/convolution.h>
#include <limpid/ops/functions/creation.h>
#include <limpid/ops/functions/distances.h>
#include <limpid/ops/functions/dropout.h>
#include <limpid/ops/functions/embeddings.h>
#include <limpid/ops/functions/indexing.h>
#include <limpid/ops/functions/linalg.h>
#include <limpid/ops/functions/losses.h>
#include <limpid/ops/functions/manipulation.h>
#include <limpid/ops/functions/matmul.h>
#include <limpid/ops/functions/nn.h>
#include <limpid/ops/functions/norms.h>
#include <limpid/ops/functions/padding.h>
#include <limpid/ops/functions/pointwise.h>
#include <limpid/ops/functions/pooling.h>
#include <limpid/ops/functions/random.h>
#include <limpid/ops/functions/recurrent.h>
#include <limpid/ops/functions/reductions.h>
#include <limpid/ops/functions/resampling.h>
#include <limpid/ops/functions/searching.h>
#include <limpid/ops/functions/shapes.h>
#include <limpid/ops/functions/special.h>
#include <limpid/ops/functions/statistics.h>
#include <limpid/ops/functions/views.h>
