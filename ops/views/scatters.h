#pragma once

#include <limpid/ops/scatters.h>
