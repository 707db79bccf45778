// The library's version. The build reads it from here.
#pragma once

#define LIMPID_VERSION_MAJOR 0
#define LIMPID_VERSION_MINOR 2
#define LIMPID_VERSION_PATCH 0
