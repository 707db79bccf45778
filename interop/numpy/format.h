// One .npy file. Internal to the library.
//
// The file is a magic string, a version, the header's length, the header, and the elements. The
// header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
// Errors here name neither file nor operator.
#pragma once

#include <limpid/core/tensor.h>
#include "interop/io/byte_reader.h"

namespace limpid::detail {

/// Takes any bytes at all: what does not start with a whole array is refused.
Tensor read_npy(ByteReader& file);

/// A file's contents: all that comes before the elements, and those as a `dense_value`.
struct NpyArray {
  std::string header;
  Tensor elements;
};
NpyArray npy_array(const Tensor& tensor);

}  // namespace limpid::detail
