// Tensors, their operators, gradients, modes and functionalization.
#pragma once

#include <limpid/autograd/custom_operator.h>
#include <limpid/autograd/engine.h>
#include <limpid/autograd/function.h>
#include <limpid/autograd/gradcheck.h>
#include <limpid/core/allocator.h>
#include <limpid/core/error.h>
#include <limpid/core/tensor.h>
#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/mode.h>
#include <limpid/dispatch/ops/generator.h>
#include <limpid/dispatch/ops/literals.h>
#include <limpid/dispatch/ops/tensor_index.h>
#include <limpid/dispatch/registry.h>
#include <limpid/functionalize/guard.h>
#include <limpid/kernels/threads.h>
#include <limpid/ops/functions.h>
#include <limpid/optim/optim.h>
#include <limpid/version.h>
