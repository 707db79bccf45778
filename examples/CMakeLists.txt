# Each .cpp file here is a program, and so is each folder with a main.cpp.
# All land in build/examples.

find_package(PkgConfig REQUIRED)
pkg_check_modules(example_packages REQUIRED IMPORTED_TARGET libexif libpcre2-8 stb zlib)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
add_library(example_common INTERFACE)
target_include_directories(example_common INTERFACE .)
target_link_libraries(example_common INTERFACE
  limpid::limpid CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::example_packages)

# What the folders hold besides main.cpp, for tests, benchmarks and other examples to use too.
file(GLOB parts CONFIGURE_DEPENDS */*.cpp)
list(FILTER parts EXCLUDE REGEX "/main\\.cpp$|/device/[^/]*$")
add_library(example_parts STATIC ${parts})
target_link_libraries(example_parts PUBLIC example_common PRIVATE reference_device)
if(TARGET limpid::onnxruntime)
  target_link_libraries(example_parts PUBLIC limpid::onnxruntime)
  set_source_files_properties(common/devices.cpp PROPERTIES COMPILE_DEFINITIONS LIMPID_HAS_ONNXRUNTIME)
endif()
# These read a little JSON, once, and would take long to optimise.
file(GLOB readers CONFIGURE_DEPENDS */*config.cpp */checkpoint.cpp)
set_source_files_properties(${readers} PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp */main.cpp)
list(FILTER programs EXCLUDE REGEX "^device/")
foreach(program IN LISTS programs)
  string(REGEX REPLACE "(/main)?\\.cpp$" "" name ${program})
  add_executable(${name} ${program})
  # A program's time goes to the library, and optimising CLI11 would double that of its build.
  target_compile_options(${name} PRIVATE -O0)
  if(program MATCHES "/")
    target_link_libraries(${name} PRIVATE example_parts)
  else()
    target_link_libraries(${name} PRIVATE example_common)
  endif()
endforeach()

if(TARGET limpid::distributed)
  target_link_libraries(convnet PRIVATE limpid::distributed)
  target_compile_definitions(convnet PRIVATE LIMPID_HAS_DISTRIBUTED)
endif()

if(LIMPID_BUILD_TESTS)
  foreach(name clipped_gradients custom_operator demo pure_backend rnn)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS examples)
  endforeach()
endif()
