# For `./dev demo`: examples/demo.cpp with only the sources that it needs, unoptimised and for one
# instruction set. Its time from nothing does not grow with the rest of the library.

find_package(TBB REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy 1.0 REQUIRED CONFIG)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp dispatch/*.cpp functionalize/*.cpp
  kernels/loops/*.cpp kernels/pointwise/*.cpp kernels/runtime/*.cpp)
add_executable(demo examples/demo.cpp builtins.cpp ${sources}
  autograd/accumulator.cpp autograd/deferred_release.cpp autograd/history.cpp autograd/node.cpp
  autograd/tensor_methods.cpp
  kernels/cpu_backend.cpp kernels/creation/copies.cpp kernels/creation/factories.cpp
  kernels/simd/block_copy.cpp kernels/simd/pointwise_loops.cpp
  ops/aliases.cpp ops/composite.cpp ops/printing.cpp ops/tensor_data.cpp
  ops/creation/copies.cpp ops/creation/factories.cpp ops/creation/literals.cpp
  ops/pointwise/functions.cpp ops/pointwise/pointwise.cpp
  ops/views/reshapes.cpp ops/views/scatters.cpp ops/views/view_rules.cpp ops/views/views.cpp)
target_include_directories(demo PRIVATE . include)
target_compile_definitions(demo PRIVATE
  [[LIMPID_DEMO_PARTS="views","reshapes","scatters","copies","factories","pointwise"]]
  LIMPID_BASELINE_ONLY LIMPID_LEVEL=Baseline ${limpid_hwy_definitions})
target_precompile_headers(demo PRIVATE <algorithm> <fmt/core.h> <limpid/dispatch/call.h>)
target_link_libraries(demo PRIVATE TBB::tbb fmt::fmt hwy::hwy ${CMAKE_DL_LIBS})
# A source may call one that is left out, from a function that the demo never reaches.
target_compile_options(demo PRIVATE -ffunction-sections -fdata-sections)
target_link_options(demo PRIVATE LINKER:--gc-sections)
