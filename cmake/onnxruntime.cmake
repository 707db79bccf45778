# limpid::onnxruntime, a device and a compile backend. It is built if the runtime's prefix is given.

if(NOT LIMPID_ONNXRUNTIME)
  return()
endif()
if(NOT TARGET limpid_onnx)
  message(FATAL_ERROR "limpid::onnxruntime needs limpid::onnx; install libonnx-dev and libprotobuf-dev.")
endif()
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h REQUIRED NO_CACHE NO_DEFAULT_PATH
  PATHS ${LIMPID_ONNXRUNTIME}/include PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED NO_CACHE NO_DEFAULT_PATH
  PATHS ${LIMPID_ONNXRUNTIME} PATH_SUFFIXES lib lib64)

file(GLOB onnxruntime_sources CONFIGURE_DEPENDS backends/onnxruntime/*.cpp)
add_library(limpid_onnxruntime ${onnxruntime_sources})
add_library(limpid::onnxruntime ALIAS limpid_onnxruntime)
limpid_library_options(limpid_onnxruntime)
set_target_properties(limpid_onnxruntime PROPERTIES EXPORT_NAME onnxruntime DEFINE_SYMBOL ""
  INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(limpid_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(limpid_onnxruntime PUBLIC limpid ${ONNXRUNTIME_LIBRARY}
  PRIVATE limpid_onnx fmt::fmt)
# The runtime may bring a newer libstdc++ than the compiler's, which a program then finds beside it.
target_link_options(limpid_onnxruntime PUBLIC LINKER:--allow-shlib-undefined)
