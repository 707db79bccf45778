// The struct of every built-in operator, by family. Its fields are the operator's attributes, so a
// mode, a pass or a backend can match a call without comparing names:
//
//   if (const ops::Softmax* softmax = call.as<ops::Softmax>()) use(softmax->dim);
//
// limpid.h does not include this.
#pragma once

#include <limpid/ops/attention.h>
#include <limpid/ops/bitwise.h>
#include <limpid/ops/conv_pool.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/factories.h>
#include <limpid/ops/gamma.h>
#include <limpid/ops/gathers.h>
#include <limpid/ops/indexing.h>
#include <limpid/ops/linalg.h>
#include <limpid/ops/losses.h>
#include <limpid/ops/manipulation.h>
#include <limpid/ops/matmul.h>
#include <limpid/ops/norms.h>
#include <limpid/ops/pointwise.h>
#include <limpid/ops/quantization.h>
#include <limpid/ops/random.h>
#include <limpid/ops/recurrent.h>
#include <limpid/ops/reductions.h>
#include <limpid/ops/resampling.h>
#include <limpid/ops/scans.h>
#include <limpid/ops/scatters.h>
#include <limpid/ops/special.h>
#include <limpid/ops/views.h>
