#pragma once

#include <limpid/ops/manipulation.h>
