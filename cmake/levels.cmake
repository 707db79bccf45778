# Compiles kernels/simd once for each instruction-set level; kernels/runtime/level.h picks one.
#
# The linker keeps one copy of an inline function, from any level, so no level may define one that
# another can use. Hence each gets an Eigen namespace of its own, and is optimised in every build
# type so that the standard library's small functions are inlined.

file(GLOB simd_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/simd/*.cpp)

function(limpid_add_level level)
  set(target limpid_${level})
  add_library(${target} OBJECT ${simd_sources})
  limpid_library_options(${target})
  # A product is fused with a sum only where the source says so: left to itself, the compiler could
  # round a loop's body and its tail differently. The rest lets `omp simd` loops be vectorised.
  target_compile_options(${target} PRIVATE -O2 ${ARGN}
    -ffp-contract=off -fopenmp-simd -fno-trapping-math $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  # With these, Clang takes minutes over one file. ASan sees a bad pointer when it is used.
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=.*undefined")
    target_compile_options(${target} PRIVATE
      -fno-sanitize=alignment,float-cast-overflow,null,object-size,pointer-overflow)
  endif()
  target_compile_definitions(${target} PRIVATE
    LIMPID_LEVEL=${level} Eigen=Eigen_${level} EIGEN_DONT_PARALLELIZE EIGEN_NO_DEBUG
    ${limpid_hwy_definitions})
  target_link_libraries(${target} PRIVATE Eigen3::Eigen hwy::hwy)
  target_sources(limpid PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

if(simd_sources)
  limpid_add_level(Baseline)
  if(limpid_is_x86 AND NOT CMAKE_CXX_FLAGS MATCHES LIMPID_BASELINE_ONLY)
    # Without the two extensions that hwy::SupportedTargets, which picks the level, does not check.
    limpid_add_level(Avx2 -march=x86-64-v3 -mno-movbe)
    limpid_add_level(Avx512 -march=x86-64-v4 -mno-movbe -mno-avx512cd)
  endif()
endif()

# GCC interleaves independent chains of instructions, such as two polynomials, only when asked to.
limpid_gcc_options(SOURCES kernels/simd/pointwise_loops.cpp OPTIONS -fschedule-insns -fsched-pressure)
# GCC 12 takes the deliberately undefined vectors inside its own AVX-512 intrinsics for mistakes.
limpid_gcc_options(
  SOURCES kernels/simd/pool_loops.cpp kernels/simd/reduce_loops.cpp kernels/simd/row_loops.cpp
  OPTIONS -Wno-maybe-uninitialized -Wno-uninitialized)
