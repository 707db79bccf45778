// Modules, layers and losses, spelt as in libtorch; see docs/nn.md.
#pragma once

#include <limpid/limpid.h>
#include <limpid/nn/activations.h>
#include <limpid/nn/attention.h>
#include <limpid/nn/containers.h>
#include <limpid/nn/convolution.h>
#include <limpid/nn/init.h>
#include <limpid/nn/linear.h>
#include <limpid/nn/losses.h>
#include <limpid/nn/module.h>
#include <limpid/nn/normalization.h>
#include <limpid/nn/parameters.h>
#include <limpid/nn/pooling.h>
#include <limpid/nn/recurrent.h>
#include <limpid/nn/reshaping.h>
