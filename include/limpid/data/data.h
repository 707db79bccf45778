// libtorch's datasets, transforms, samplers and loaders; see docs/data.md.
#pragma once

#include <limpid/data/datasets.h>
#include <limpid/data/loader.h>
#include <limpid/data/samplers.h>
#include <limpid/data/transforms.h>
