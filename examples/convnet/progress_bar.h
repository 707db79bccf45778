// A line on standard error that shows how far a job is. Unless that is a terminal, it shows
// nothing.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>

namespace convnet {

class ProgressBar {
 public:
  ProgressBar(std::string title, std::int64_t total) : title_(std::move(title)), total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (visible_) std::fputs("\r\x1B[K", stderr);
  }

  void show(std::int64_t done, std::string_view remark) const {
    constexpr std::int64_t kWidth = 30;
    if (!visible_) return;
    fmt::print(stderr, "\r{} [{:<{}}] {}/{}  {}\x1B[K", title_,
               std::string(kWidth * done / total_, '#'), kWidth, done, total_, remark);
  }

 private:
  std::string title_;
  std::int64_t total_;
  bool visible_ = ::isatty(STDERR_FILENO) != 0;
};

}  // namespace convnet
