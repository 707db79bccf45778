#pragma once

#include <limpid/ops/copies.h>
