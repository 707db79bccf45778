#pragma once

#include <limpid/ops/functions.h>
