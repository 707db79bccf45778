#pragma once

#include <limpid/ops/reductions.h>
