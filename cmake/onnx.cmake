# limpid::onnx, the ONNX exporter. It is a library of its own so that only it needs protobuf.

if(NOT LIMPID_ONNX)
  return()
endif()
find_package(Protobuf QUIET)
if(Protobuf_FOUND)
  find_package(ONNX CONFIG QUIET)
endif()
if(NOT ONNX_FOUND)
  if(NOT LIMPID_ONNX MATCHES "^(AUTO|auto)$")
    message(FATAL_ERROR "LIMPID_ONNX is ${LIMPID_ONNX}, but ONNX and protobuf were not both found. "
      "Install libonnx-dev and libprotobuf-dev, or set LIMPID_ONNX to AUTO or OFF.")
  endif()
  message(STATUS "limpid::onnx is left out: it needs libonnx-dev and libprotobuf-dev")
  return()
endif()

file(GLOB_RECURSE onnx_sources CONFIGURE_DEPENDS interop/onnx/*.cpp)
add_library(limpid_onnx ${onnx_sources})
add_library(limpid::onnx ALIAS limpid_onnx)
limpid_library_options(limpid_onnx)
# An export spends its time writing the weights, so this code is better small than fast.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  target_compile_options(limpid_onnx PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
endif()
target_precompile_headers(limpid_onnx PRIVATE <algorithm> <functional> <map> <memory> <variant> <fmt/core.h>)
set_target_properties(limpid_onnx PROPERTIES EXPORT_NAME onnx DEFINE_SYMBOL "" INSTALL_RPATH $ORIGIN
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(limpid_onnx PUBLIC limpid PRIVATE fmt::fmt onnx_proto)
