# The reference device. This folder also builds by itself, against an installed limpid.
cmake_minimum_required(VERSION 3.22)
project(reference_device LANGUAGES CXX)
if(NOT TARGET limpid::limpid)
  find_package(limpid REQUIRED)
endif()

add_library(reference_device STATIC reference_device.cpp kernels.cpp)
target_include_directories(reference_device PUBLIC .)
target_link_libraries(reference_device PUBLIC limpid::limpid)
target_compile_options(reference_device PRIVATE -Wall -Wextra -Wno-missing-field-initializers)

add_executable(check_reference_device main.cpp)
target_link_libraries(check_reference_device PRIVATE reference_device limpid::check)
