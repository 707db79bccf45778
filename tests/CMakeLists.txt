find_package(GTest REQUIRED CONFIG)

# Tests spend their time in the library, so their own code is built quickly rather than well.
add_compile_options(-O0 -Wall -Wextra -Wno-missing-field-initializers)
# Some test the library's private headers, which are included from the root.
include_directories(. ${PROJECT_SOURCE_DIR})

add_library(seeding OBJECT support/seeding.cpp)
target_link_libraries(seeding PRIVATE limpid::limpid GTest::gmock)
target_precompile_headers(seeding PRIVATE <gmock/gmock.h> <limpid/limpid.h> <filesystem>)

# One program, selected with `ctest -L label`, from the sources in the given folders.
function(limpid_test label)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(sources)
    add_executable(${label}_tests ${sources})
    target_precompile_headers(${label}_tests REUSE_FROM seeding)
    target_link_libraries(${label}_tests PRIVATE limpid::limpid seeding GTest::gmock_main)
    add_test(NAME ${label} COMMAND ${label}_tests --gtest_brief=1)
    set_tests_properties(${label} PROPERTIES LABELS ${label})
  endif()
endfunction()

limpid_test(cpu core kernels)
limpid_test(meta dispatch/meta)
limpid_test(mode dispatch)
limpid_test(functionalize functionalize)
limpid_test(autograd autograd)
limpid_test(operators operators)
limpid_test(graph graph)
limpid_test(threads threads)
limpid_test(interop interop)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
target_link_libraries(interop_tests PRIVATE Eigen3::Eigen)
target_include_directories(interop_tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(interop_tests PRIVATE DATA_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/interop/data")
if(LIMPID_BUILD_COMMAND)
  limpid_test(command interop/command)
  target_sources(command_tests PRIVATE interop/sample_programs.cpp)
  target_compile_definitions(command_tests PRIVATE COMMAND_PATH="$<TARGET_FILE:limpid_command>")
  add_dependencies(command_tests limpid_command)
  if(TARGET limpid::onnx)
    target_compile_definitions(command_tests PRIVATE LIMPID_HAS_ONNX)
    target_link_libraries(command_tests PRIVATE limpid::onnx)
  endif()
endif()

if(LIMPID_BUILD_EXAMPLES)
  limpid_test(examples examples)
  target_link_libraries(examples_tests PRIVATE example_parts)
  target_compile_definitions(examples_tests PRIVATE EXAMPLES_FOLDER="$<TARGET_FILE_DIR:gpt2>")
  add_executable(replay examples/replay/main.cpp)
  target_link_libraries(replay PRIVATE limpid::limpid)
  set_target_properties(replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:gpt2>)
  add_dependencies(examples_tests convnet gpt2 replay resnet)
endif()

# The manual's code, and its operator reference.
limpid_test(docs docs)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
if(NOT TARGET limpid::onnx)
  list(FILTER pages EXCLUDE REGEX "/onnx\\.md$")
endif()
add_custom_command(OUTPUT pages.cpp DEPENDS docs/extract.awk ${pages}
  COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/docs/extract.awk ${pages} > pages.cpp)
set_source_files_properties(pages.cpp PROPERTIES COMPILE_OPTIONS -Wno-unused)
target_sources(docs_tests PRIVATE pages.cpp)
target_compile_definitions(docs_tests PRIVATE DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
target_link_libraries(docs_tests PRIVATE Eigen3::Eigen $<TARGET_NAME_IF_EXISTS:limpid::onnx>)
target_include_directories(docs_tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})

# Sample calls of every operator, for any program that is to cover them all.
add_library(operator_table STATIC operators/table/rows.cpp operators/table/sample.cpp)
target_link_libraries(operator_table PUBLIC limpid::limpid)
set_source_files_properties(operators/table/sample.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(operators_tests PRIVATE operator_table)

add_subdirectory(fuzz/programs)
limpid_test(found fuzz/programs/found)
target_link_libraries(found_tests PRIVATE trials)

# The programs that run conformance cases.
find_package(nlohmann_json 3.10 REQUIRED)
add_library(conformance STATIC conformance/case.cpp conformance/protocol.cpp conformance/ways.cpp)
target_link_libraries(conformance PUBLIC limpid::limpid PRIVATE nlohmann_json::nlohmann_json)
foreach(program run_cases check_refusals)
  add_executable(${program} conformance/${program}.cpp)
  target_link_libraries(${program} PRIVATE conformance)
endforeach()

if(TARGET limpid::onnx)
  find_package(Protobuf REQUIRED)
  find_package(ONNX CONFIG REQUIRED)
  limpid_test(onnx onnx)
  target_link_libraries(onnx_tests PRIVATE limpid::onnx onnx operator_table)
  if(LIMPID_BUILD_EXAMPLES)
    # For `./dev onnx-check`.
    add_executable(write_onnx_samples EXCLUDE_FROM_ALL onnx/runtime/write_samples.cpp onnx/programs.cpp)
    target_link_libraries(write_onnx_samples PRIVATE
      limpid::onnx conformance example_parts operator_table)
  endif()
endif()

add_subdirectory(file_fuzzers)

if(LIMPID_INSTALL)
  add_test(NAME package
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR} installed)
  # The outside project links as this one does, which matters under a sanitizer.
  set_tests_properties(package PROPERTIES LABELS package
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};LDFLAGS=${CMAKE_CXX_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}")
endif()
