# limpid::limpid, from the sources of each layer.

find_package(Boost REQUIRED CONFIG)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(TBB REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy 1.0 REQUIRED CONFIG)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(ZLIB REQUIRED)
# libzip's own CMake package fails unless its command-line tools are installed too.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip>=1.7)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# What every object file of the library is compiled with.
function(limpid_library_options target)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${LIMPID_WARNINGS_AS_ERRORS}>:-Werror>
    -fno-math-errno -fno-semantic-interposition -ffunction-sections)
  # These versions warn inside system headers too, as for std::stable_sort in libstdc++ 12.
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 19)
    target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  endif()
  # Where every processor can fuse a product with a sum, the compiler would do so at will, and two
  # loops that must agree could round differently.
  if(NOT limpid_is_x86)
    target_compile_options(${target} PRIVATE -ffp-contract=off)
  endif()
  # Each plugin that links the static library has its own operators. GCC would have the loader merge
  # the inline variables that point to them, even across RTLD_LOCAL.
  target_compile_options(${target} PUBLIC $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# Compiles sources with further options, which only GCC has. Fails if one has been moved.
function(limpid_gcc_options)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "SOURCES;OPTIONS")
  foreach(source IN LISTS arg_SOURCES)
    if(NOT EXISTS ${PROJECT_SOURCE_DIR}/${source})
      message(FATAL_ERROR "${source} has compiler options of its own, but is not there")
    endif()
  endforeach()
  set_source_files_properties(${arg_SOURCES} PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:${arg_OPTIONS}>")
endfunction()

set(layers core dispatch ops kernels functionalize autograd graph interop optim nn data)
list(TRANSFORM layers APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
# These make targets of their own.
list(FILTER sources EXCLUDE REGEX "^(kernels/simd/|kernels/linalg/factorizations|interop/onnx/)")

add_library(limpid builtins.cpp ${sources})
add_library(limpid::limpid ALIAS limpid)
limpid_library_options(limpid)
# Programs inline the layout of a tensor, so a minor version may need them compiled again. With no
# DEFINE_SYMBOL, static and shared builds compile the same objects and share a compiler cache.
set_target_properties(limpid PROPERTIES DEFINE_SYMBOL ""
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(limpid PUBLIC cxx_std_20)
target_include_directories(limpid SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(limpid PRIVATE
  TBB::tbb fmt::fmt hwy::hwy PkgConfig::libzip ZLIB::ZLIB ${CMAKE_DL_LIBS}
  $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Reading these is much of the time of a typical source. limpid's own are left out, because GCC
# forgets the warnings that a precompiled header switches off.
target_precompile_headers(limpid PRIVATE
  <algorithm> <array> <atomic> <cmath> <deque> <functional> <map> <memory> <mutex> <numeric>
  <optional> <ranges> <set> <span> <string> <tuple> <unordered_map> <unordered_set> <variant>
  <vector> <fmt/core.h>)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_FLAGS MATCHES -fsanitize)
  target_precompile_headers(limpid PRIVATE
    <filesystem> <ostream> <limpid/graph/graph.h> <limpid/ops/functions.h> [["core/check.h"]])
  # Kernels have functions of their own with the operators' names.
  list(FILTER sources INCLUDE REGEX ^kernels/)
  set_source_files_properties(${sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()

# At -O2, GCC vectorises a loop of unknown length or stride only when asked to.
limpid_gcc_options(SOURCES kernels/loops/indexed_loop.cpp kernels/creation/random.cpp
  kernels/nn/conv.cpp kernels/nn/conv_thin.cpp
  OPTIONS -fvect-cost-model=dynamic -fversion-loops-for-strides -fno-trapping-math)

# Eigen gets a namespace of its own, so that the linker never mixes it with a program's copy.
add_library(limpid_factorizations OBJECT kernels/linalg/factorizations.cpp)
limpid_library_options(limpid_factorizations)
target_compile_definitions(limpid_factorizations PRIVATE
  Eigen=Eigen_limpid EIGEN_DONT_PARALLELIZE EIGEN_NO_DEBUG)
# GCC sees uninitialised reads in Eigen's own code once that is inlined here.
target_compile_options(limpid_factorizations PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(limpid_factorizations PRIVATE Eigen3::Eigen)
target_sources(limpid PRIVATE $<TARGET_OBJECTS:limpid_factorizations>)

include(${PROJECT_SOURCE_DIR}/cmake/levels.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/onnx.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/torch.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/onnxruntime.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/distributed.cmake)
