// In eager mode `x.index({i})`, with a 0-dim tensor `i`, is a view. A capture cannot read `i`, and
// gives a copy. The two differ only after a write, so the capture refuses a write to the copy, and
// a read of it once its source has been written.
#pragma once

#include <limpid/core/tensor.h>

#include <unordered_map>

namespace limpid::detail {

class CopiedViews {
 public:
  void add(const Tensor& copy, const Tensor& source);
  void check_read(const Tensor& tensor) const;
  void check_write(const Tensor& tensor) const;

 private:
  struct Entry {
    Ref<Storage> copy, source;
    std::uint32_t version;  ///< The source's, when it was copied.
  };
  std::unordered_map<const Storage*, Entry> by_copy_;
};

}  // namespace limpid::detail
