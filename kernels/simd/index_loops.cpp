#include "kernels/loops/index_loops.h"

namespace limpid::kernels {
namespace {

using std::int64_t, std::uint64_t;

uint64_t outside(const uint64_t* index, int64_t count, int64_t size) {
  uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
  for (int64_t i = 0; i < count; ++i) signs |= index[i] | (size - 1 - index[i]);
  return signs;
}

template <class T>
void reverse(void* to, const void* last, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = static_cast<const T*>(last)[-i];
}

}  // namespace

template <Level>
const IndexLoops& IndexLoops::at() {
  static constexpr IndexLoops kTable{
      kernels::outside,
      {kernels::reverse<std::uint8_t>, kernels::reverse<std::uint16_t>,
       kernels::reverse<std::uint32_t>, kernels::reverse<uint64_t>}};
  return kTable;
}
template const IndexLoops& IndexLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
