# libFuzzer targets for the readers of files; `./dev fuzz-files` runs them. A build without libFuzzer
# only compiles them.

add_library(program_mutator OBJECT program_mutator.cpp)
target_link_libraries(program_mutator PRIVATE nlohmann_json::nlohmann_json)

add_executable(write_seeds write_seeds.cpp)
target_link_libraries(write_seeds PRIVATE limpid::check pt2_writer sample_programs)

foreach(reader npy npz program pt2 safetensors)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzz_${reader} fuzz_${reader}.cpp)
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${reader} OBJECT fuzz_${reader}.cpp)
  endif()
  target_link_libraries(fuzz_${reader} PRIVATE limpid::limpid)
endforeach()
target_link_libraries(fuzz_program PRIVATE program_mutator)

# The mutator's own branches say nothing about an input.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  target_compile_options(program_mutator PRIVATE -O1 -fno-sanitize=all)
endif()
