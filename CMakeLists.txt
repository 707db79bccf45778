cmake_minimum_required(VERSION 3.22)
project(limpid VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Eager C++ tensors whose views and writes can be turned into a pure program")

option(LIMPID_BUILD_COMMAND "Build the limpid command" ${PROJECT_IS_TOP_LEVEL})
option(LIMPID_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LIMPID_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(LIMPID_INSTALL "Add the rules that install the library" ${PROJECT_IS_TOP_LEVEL})
option(LIMPID_ONNX "Build limpid::onnx, if ONNX and protobuf are found" ON)
option(LIMPID_WARNINGS_AS_ERRORS "Fail the library's build on a warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

# So that a precompiled header from a compiler's cache is as good as a new one.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

include(GNUInstallDirs)
add_subdirectory(src)
if(LIMPID_BUILD_COMMAND)
  add_subdirectory(src/limpid/interop/command)
endif()

if(LIMPID_INSTALL)
  include(cmake/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/cpack.cmake)
  endif()
endif()

if(LIMPID_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(LIMPID_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
