find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# Unlike in other tests, much of the time goes on this code.
add_compile_options(-O1)

# Runs a script in each way and compares. The tests in found/ stand on it too.
add_library(trials STATIC capture.cpp control.cpp ingredients.cpp nudging.cpp record.cpp trial.cpp)
target_link_libraries(trials PUBLIC limpid::check fmt::fmt PRIVATE reference_device)

set(quick_sources checks.cpp layers.cpp main.cpp printing.cpp samples.cpp sizes.cpp transforms.cpp
  vocabulary.cpp ways.cpp)
set_source_files_properties(${quick_sources} capture.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_executable(fuzz_programs chooser.cpp generator.cpp machine.cpp shrink.cpp ${quick_sources})
target_link_libraries(fuzz_programs PRIVATE trials CLI11::CLI11)

set(LIMPID_FUZZ_PROGRAMS 3000 CACHE STRING "How many random programs the tests run")
add_test(NAME random_programs COMMAND fuzz_programs --programs ${LIMPID_FUZZ_PROGRAMS})
set_tests_properties(random_programs PROPERTIES LABELS fuzz ENVIRONMENT LIMPID_VERIFY=1)
