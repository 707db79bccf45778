find_package(GTest REQUIRED CONFIG)

# Tests spend their time in the library, so their own code is built quickly rather than well.
add_compile_options(-O0 -Wall -Wextra -Wno-missing-field-initializers)
# Some test the library's private headers, which are included from the root.
include_directories(. ${PROJECT_SOURCE_DIR})

add_library(seeding OBJECT support/seeding.cpp)
target_link_libraries(seeding PRIVATE limpid::limpid GTest::gmock)
target_precompile_headers(seeding PRIVATE <gmock/gmock.h> <limpid/limpid.h> <filesystem>)

# Code that several programs use. It is left out of those that gather its folder.
function(limpid_test_library name)
  add_library(${name} STATIC ${ARGN})
  target_link_libraries(${name} PUBLIC limpid::limpid)
  set(shared_sources ${shared_sources} ${ARGN} PARENT_SCOPE)
endfunction()

limpid_test_library(sample_programs interop/sample_programs.cpp)
limpid_test_library(pt2_writer interop/pt2/samples.cpp interop/pt2/writer.cpp)

# One program, selected with `ctest -L label`, from the sources in the given folders.
function(limpid_test label)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
  list(REMOVE_ITEM sources ${shared_sources})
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
limpid_test(device device)
target_link_libraries(device_tests PRIVATE reference_device)
limpid_test(nn nn)
target_link_libraries(nn_tests PRIVATE reference_device)
target_compile_definitions(nn_tests PRIVATE DATA_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/nn")
limpid_test(functionalize functionalize)
limpid_test(autograd autograd)
limpid_test(training training)
target_link_libraries(training_tests PRIVATE limpid::torch reference_device)
limpid_test(operators operators)
limpid_test(graph graph)
limpid_test(sizes graph/sizes)
limpid_test(threads threads)
limpid_test(transforms transforms)
target_link_libraries(transforms_tests PRIVATE limpid::check reference_device)

limpid_test(process process)
target_link_libraries(process_tests PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set_source_files_properties(process/lifetime_test.cpp process/memory_test.cpp PROPERTIES
    COMPILE_DEFINITIONS LIMPID_TEST_SANITIZED)
else()
  add_library(plugin MODULE process/plugin/plugin.cpp)
  target_link_libraries(plugin PRIVATE limpid::limpid)
  add_dependencies(process_tests plugin)
  set_source_files_properties(process/plugins_test.cpp PROPERTIES
    COMPILE_DEFINITIONS PLUGIN_PATH="$<TARGET_FILE:plugin>")
endif()

limpid_test(interop interop)
target_link_libraries(interop_tests PRIVATE sample_programs)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
target_link_libraries(interop_tests PRIVATE Eigen3::Eigen)
target_include_directories(interop_tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(interop_tests PRIVATE DATA_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/interop/data")
limpid_test(pt2 interop/pt2)
target_link_libraries(pt2_tests PRIVATE pt2_writer reference_device)
if(LIMPID_BUILD_COMMAND)
  limpid_test(command interop/command)
  target_link_libraries(command_tests PRIVATE pt2_writer sample_programs)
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
  add_dependencies(examples_tests chat convnet gpt2 replay resnet)
endif()

# Adds a test for each page of the manual in a folder, which runs the page's code.
function(limpid_add_pages target folder)
  file(GLOB pages CONFIGURE_DEPENDS ${folder}/README.md ${folder}/docs/*.md)
  if(NOT TARGET limpid::onnx)
    list(FILTER pages EXCLUDE REGEX "/onnx\\.md$")
  endif()
  set(source ${target}_pages.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS docs/extract.awk ${pages}
    COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/docs/extract.awk ${pages} > ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -Wno-unused)
  target_sources(${target} PRIVATE ${source})
  target_link_libraries(${target} PRIVATE Eigen3::Eigen pt2_writer reference_device
    $<TARGET_NAME_IF_EXISTS:limpid::onnx>)
  target_include_directories(${target} SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
endfunction()

limpid_test(docs docs)
limpid_add_pages(docs_tests ${PROJECT_SOURCE_DIR})
target_compile_definitions(docs_tests PRIVATE DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")

set(LIMPID_OLD_MANUAL "" CACHE PATH "A folder with an earlier README.md and docs/, to test")
if(LIMPID_OLD_MANUAL)
  add_executable(old_manual_tests EXCLUDE_FROM_ALL)
  limpid_add_pages(old_manual_tests ${LIMPID_OLD_MANUAL})
  target_link_libraries(old_manual_tests PRIVATE limpid::limpid seeding GTest::gmock_main)
endif()

target_link_libraries(operators_tests PRIVATE limpid::check)
limpid_test(decompositions decompositions)
target_link_libraries(decompositions_tests PRIVATE limpid::check reference_device)

add_subdirectory(fuzz/programs)
limpid_test(found fuzz/programs/found)
target_link_libraries(found_tests PRIVATE trials)

# The programs that run conformance cases.
find_package(nlohmann_json 3.10 REQUIRED)
add_library(conformance STATIC conformance/case.cpp conformance/protocol.cpp conformance/ways.cpp)
target_link_libraries(conformance PUBLIC limpid::limpid
  PRIVATE nlohmann_json::nlohmann_json reference_device)
foreach(program run_cases check_refusals)
  add_executable(${program} conformance/${program}.cpp)
  target_link_libraries(${program} PRIVATE conformance)
endforeach()
add_custom_target(conformance_tests)
add_dependencies(conformance_tests run_cases check_refusals)
add_executable(run_pt2 conformance/run_pt2.cpp)
target_link_libraries(run_pt2 PRIVATE reference_device)

# A script among the tests, selected with `ctest -L label`.
find_package(Python3 3.10 REQUIRED)
function(limpid_script_test name label script)
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT LIMPID_VERIFY=1)
endfunction()
list(TRANSFORM CMAKE_CROSSCOMPILING_EMULATOR PREPEND --emulator= OUTPUT_VARIABLE emulator)
limpid_script_test(conformance conformance conformance/compare.py ${emulator}
  $<TARGET_FILE_DIR:run_cases> ${CMAKE_CURRENT_SOURCE_DIR}/conformance/sample.jsonl.xz)
limpid_script_test(compare tools conformance/compare_test.py)
limpid_script_test(fetch tools tools/fetch_test.py)

# For `./dev faults`: self-checking programs from outside the repository.
set(LIMPID_FAULTS "" CACHE PATH "A folder whose .cpp files become the programs faults_NAME")
if(LIMPID_FAULTS)
  file(GLOB programs CONFIGURE_DEPENDS ${LIMPID_FAULTS}/*.cpp)
  foreach(program IN LISTS programs)
    cmake_path(GET program STEM name)
    add_executable(faults_${name} EXCLUDE_FROM_ALL ${program})
    target_compile_options(faults_${name} PRIVATE -w)
    target_include_directories(faults_${name} SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
    target_link_libraries(faults_${name} PRIVATE limpid::onnx Eigen3::Eigen)
    set_target_properties(faults_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
endif()

if(TARGET limpid::onnx)
  find_package(Protobuf REQUIRED)
  find_package(ONNX CONFIG REQUIRED)
  limpid_test_library(onnx_programs onnx/programs.cpp)
  limpid_test(onnx onnx)
  target_link_libraries(onnx_tests PRIVATE limpid::onnx onnx onnx_programs limpid::check)
  if(LIMPID_BUILD_EXAMPLES)
    # For `./dev onnx-check`.
    add_executable(write_onnx_samples EXCLUDE_FROM_ALL onnx/runtime/write_samples.cpp)
    target_link_libraries(write_onnx_samples PRIVATE
      limpid::onnx conformance example_parts onnx_programs limpid::check)
  endif()
endif()

if(TARGET limpid::onnxruntime)
  limpid_test(onnxruntime backends)
  target_link_libraries(onnxruntime_tests PRIVATE limpid::onnxruntime limpid::check)
endif()

if(TARGET limpid::distributed)
  limpid_test(distributed distributed)
  target_link_libraries(distributed_tests PRIVATE limpid::distributed reference_device)
  foreach(count 2 3)
    add_test(NAME distributed_${count} COMMAND
      ${PROJECT_SOURCE_DIR}/tools/ranks ${count} $<TARGET_FILE:distributed_tests> --gtest_brief=1)
    set_tests_properties(distributed_${count} PROPERTIES
      LABELS distributed TIMEOUT 120 RESOURCE_LOCK mpirun)
  endforeach()
endif()

add_subdirectory(file_fuzzers)

if(LIMPID_INSTALL)
  add_test(NAME package
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR} installed)
  # The outside project links as this one does, which matters under a sanitizer.
  set_tests_properties(package PROPERTIES LABELS package
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};LDFLAGS=${CMAKE_CXX_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}")
endif()
