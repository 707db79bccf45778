// What the library prints to standard error when LIMPID_LOGS names a topic. Internal to the
// library.
#pragma once

#include <cstdint>
#include <string_view>

namespace limpid::logs {

enum class Topic : std::uint8_t { Dispatch, Functionalize, Graph, Recompiles, Fallback };

extern std::uint8_t enabled_topics;

inline bool enabled(Topic topic) { return (enabled_topics >> static_cast<int>(topic) & 1) != 0; }

/// Enables just the topics of a comma-separated list. "help", or an unknown topic, prints the
/// topics.
void configure(std::string_view list);

/// Prints "[topic] message".
void print(Topic topic, std::string_view message);

}  // namespace limpid::logs
