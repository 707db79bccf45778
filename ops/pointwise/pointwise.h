#pragma once

#include <limpid/ops/pointwise.h>
