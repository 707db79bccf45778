#pragma once

#include <limpid/ops/conv_pool.h>
