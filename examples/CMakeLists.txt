# Each .cpp file here is a program, and so is each folder but common/. All land in build/examples.

find_package(PkgConfig REQUIRED)
pkg_check_modules(example_packages REQUIRED IMPORTED_TARGET libpcre2-8 stb zlib)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

function(limpid_example name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  target_link_libraries(${name} PRIVATE
    limpid::limpid CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::example_packages)
endfunction()

file(GLOB entries CONFIGURE_DEPENDS *)
foreach(entry IN LISTS entries)
  cmake_path(GET entry STEM name)
  if(entry MATCHES "\\.cpp$")
    limpid_example(${name} ${entry})
  elseif(IS_DIRECTORY ${entry} AND NOT name STREQUAL "common")
    file(GLOB sources CONFIGURE_DEPENDS ${entry}/*.cpp)
    if(sources)
      limpid_example(${name} ${sources})
    endif()
  endif()
endforeach()
