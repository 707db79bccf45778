#pragma once

#include <limpid/ops/random.h>
