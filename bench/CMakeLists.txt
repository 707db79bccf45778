# Built only on request; `./dev bench` runs them. With LIMPID_LIBTORCH, the workloads are also built
# against that libtorch.

set(LIMPID_LIBTORCH "" CACHE PATH "A folder with libtorch's include/ and lib/, to compare with")
find_package(fmt REQUIRED)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
add_custom_target(benchmarks)

function(limpid_benchmark name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(benchmarks ${name})
endfunction()

limpid_benchmark(workloads_limpid workloads.cpp limpid::limpid)
foreach(name broad_probe compile graphs limits peers pt2_probe scaling transforms waiting)
  limpid_benchmark(${name} ${name}.cpp limpid::limpid fmt::fmt)
endforeach()
target_compile_definitions(workloads_limpid PRIVATE WITH_LIMPID)
target_compile_definitions(compile PRIVATE WITH_LIMPID)
target_compile_definitions(peers PRIVATE WITH_LIMPID)
# So that the loops which find the machine's limits use its widest vectors.
target_compile_options(limits PRIVATE -march=native -ffp-contract=fast -fopenmp-simd -fno-math-errno)

if(LIMPID_BUILD_EXAMPLES)
  limpid_benchmark(llama_probe llama_probe.cpp example_parts)
  limpid_benchmark(sizes sizes.cpp example_parts)
endif()
if(TARGET limpid::distributed AND LIMPID_BUILD_EXAMPLES)
  limpid_benchmark(ranks ranks.cpp example_common limpid::distributed)
  target_compile_definitions(ranks PRIVATE LIMPID_HAS_DISTRIBUTED)
endif()
if(TARGET limpid::onnxruntime AND LIMPID_BUILD_EXAMPLES)
  limpid_benchmark(onnxruntime onnxruntime.cpp example_parts limpid::onnx)
  target_include_directories(onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
endif()

if(LIMPID_LIBTORCH)
  limpid_benchmark(workloads_libtorch workloads.cpp torch_cpu c10 limpid::limpid)
  target_compile_definitions(workloads_libtorch PRIVATE WITH_LIBTORCH)
  target_include_directories(workloads_libtorch SYSTEM PRIVATE
    ${LIMPID_LIBTORCH}/include ${LIMPID_LIBTORCH}/include/torch/csrc/api/include)
  target_link_directories(workloads_libtorch PRIVATE ${LIMPID_LIBTORCH}/lib)
  set_target_properties(workloads_libtorch PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
