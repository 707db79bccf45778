#include "core/log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace limpid::logs {
namespace {

struct Entry {
  std::string_view name, summary;
};

constexpr std::array<Entry, 5> kTopics{{
    {"dispatch", "each call, at each key that handles it"},
    {"functionalize", "adoptions, queued writes, replays, widenings and write-backs"},
    {"graph", "a captured graph, before and after each pass"},
    {"recompiles", "why a compiled function captures again"},
    {"fallback", "each call that a device leaves to the CPU, or that vmap runs row by row"},
}};

}  // namespace

std::uint8_t enabled_topics = 0;

void configure(std::string_view list) {
  enabled_topics = 0;
  bool wants_help = false;
  for (std::size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find_first_of(", ", start), list.size());
    const std::string_view word = list.substr(start, end - start);
    const auto* topic = std::ranges::find(kTopics, word, &Entry::name);
    if (topic != kTopics.end()) {
      enabled_topics |= 1U << (topic - kTopics.begin());
    } else if (!word.empty()) {
      if (word != "help") fmt::print(stderr, "LIMPID_LOGS: there is no topic \"{}\"\n", word);
      wants_help = true;
    }
  }
  if (!wants_help) return;
  fmt::print(stderr, "LIMPID_LOGS takes a comma-separated list of these topics:\n");
  for (const Entry& topic : kTopics) fmt::print(stderr, "  {:14} {}\n", topic.name, topic.summary);
}

void print(Topic topic, std::string_view message) {
  fmt::print(stderr, "[{}] {}\n", kTopics[static_cast<int>(topic)].name, message);
}

}  // namespace limpid::logs
