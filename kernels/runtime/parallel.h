// The one way in which a kernel uses several threads.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/kernels/threads.h>

#include <cstdint>

namespace limpid::kernels {

/// Waking a thread costs about as much as adding this many elements.
inline constexpr std::int64_t kGrain = 32768;

using RangeBody = detail::FunctionRef<void(std::int64_t begin, std::int64_t end)>;

/// Calls `body` on ranges that together cover [0, count), none much shorter than `grain`.
/// Where they are cut depends on the number of threads, so no value may depend on the cuts.
/// The body works on memory: it calls no operator.
void parallel_for(std::int64_t count, std::int64_t grain, RangeBody body);

/// The same in ranges of `grain`, for a body that costs nothing to start. Each thread goes through
/// a stretch of its own and then helps the others, so one that is late or slow holds nobody up.
void parallel_for_balanced(std::int64_t count, std::int64_t grain, RangeBody body);

/// The grain for items that each cost as much as `work` elements.
constexpr std::int64_t grain_for(std::int64_t work) { return kGrain / (work > 0 ? work : 1) + 1; }

}  // namespace limpid::kernels
