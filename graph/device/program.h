// Compiles the records of a device. Internal to the library.
#pragma once

#include "graph/compiler/recording/record_cache.h"
#include "graph/device/port.h"

namespace limpid::devices {

/// A program of this policy reads and replaces the values in its storages' Contents.
recording::RecordCache::Policy policy_for(Port& port);

}  // namespace limpid::devices
