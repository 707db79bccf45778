# libFuzzer targets for the readers of files; `./dev fuzz-files` runs them. In a build without
# libFuzzer, each is a test that reads its seeds.

find_package(ZLIB REQUIRED)

add_library(program_mutator OBJECT program_mutator.cpp)
target_link_libraries(program_mutator PRIVATE nlohmann_json::nlohmann_json)
add_library(training OBJECT training.cpp)
target_link_libraries(training PRIVATE limpid::limpid)

add_executable(write_seeds write_seeds.cpp)
target_link_libraries(write_seeds PRIVATE limpid::check pt2_writer sample_programs training ZLIB::ZLIB)
add_test(NAME write_seeds COMMAND write_seeds seeds)
set_tests_properties(write_seeds PROPERTIES LABELS fuzz FIXTURES_SETUP seeds)

add_library(replay_inputs OBJECT EXCLUDE_FROM_ALL replay.cpp)
foreach(reader archive mnist npy npz program pt2 safetensors shards)
  add_executable(fuzz_${reader} fuzz_${reader}.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE limpid::limpid)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${reader} PRIVATE replay_inputs)
    add_test(NAME seeds_${reader} COMMAND fuzz_${reader} seeds/${reader})
    set_tests_properties(seeds_${reader} PROPERTIES LABELS fuzz FIXTURES_REQUIRED seeds)
  endif()
endforeach()
target_link_libraries(fuzz_archive PRIVATE training)
target_link_libraries(fuzz_program PRIVATE program_mutator)

# The mutator's own branches say nothing about an input.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  target_compile_options(program_mutator PRIVATE -O1 -fno-sanitize=all)
endif()
