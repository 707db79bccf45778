find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# Runs a script in each way and compares. The tests in found/ stand on it too.
add_library(trials STATIC ingredients.cpp record.cpp trial.cpp)
target_link_libraries(trials PUBLIC limpid::limpid fmt::fmt)
target_compile_options(trials PRIVATE -O1)

add_executable(fuzz_programs generator.cpp machine.cpp main.cpp printing.cpp shrink.cpp vocabulary.cpp)
target_link_libraries(fuzz_programs PRIVATE trials CLI11::CLI11)
set_source_files_properties(generator.cpp machine.cpp PROPERTIES COMPILE_OPTIONS -O1)
add_test(NAME random_programs COMMAND fuzz_programs --programs 5000)
set_tests_properties(random_programs PROPERTIES LABELS fuzz ENVIRONMENT LIMPID_VERIFY=1)
