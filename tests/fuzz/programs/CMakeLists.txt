find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# Unlike in other tests, much of the time goes on this code.
add_compile_options(-O1)

# Runs a script in each way and compares. The tests in found/ stand on it too.
add_library(trials STATIC control.cpp ingredients.cpp record.cpp trial.cpp)
target_link_libraries(trials PUBLIC limpid::limpid fmt::fmt)

add_library(random_programs STATIC chooser.cpp generator.cpp machine.cpp printing.cpp shrink.cpp vocabulary.cpp)
target_link_libraries(random_programs PUBLIC trials CLI11::CLI11)
add_executable(fuzz_programs main.cpp)
add_executable(fuzz_transforms transforms.cpp)
set_source_files_properties(main.cpp transforms.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(fuzz_programs PRIVATE random_programs)
target_link_libraries(fuzz_transforms PRIVATE random_programs)
add_test(NAME random_transforms COMMAND fuzz_transforms --programs 200)
set_tests_properties(random_transforms PROPERTIES LABELS fuzz)
set(LIMPID_FUZZ_PROGRAMS 3000 CACHE STRING "How many random programs the tests run")
add_test(NAME random_programs COMMAND fuzz_programs --programs ${LIMPID_FUZZ_PROGRAMS})
set_tests_properties(random_programs PROPERTIES LABELS fuzz ENVIRONMENT LIMPID_VERIFY=1)

add_executable(fuzz_sizes sizes.cpp)
target_compile_options(fuzz_sizes PRIVATE -O0)
target_link_libraries(fuzz_sizes PRIVATE limpid::limpid fmt::fmt CLI11::CLI11)
math(EXPR sized_programs "${LIMPID_FUZZ_PROGRAMS} / 20")
add_test(NAME random_sizes COMMAND fuzz_sizes --programs ${sized_programs})
set_tests_properties(random_sizes PROPERTIES LABELS fuzz)
