# limpid::distributed, data-parallel training. It is a library of its own so that only it needs MPI.

if(NOT LIMPID_DISTRIBUTED)
  return()
endif()
set(MPI_CXX_SKIP_MPICXX ON) # Only the C API is used.
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  if(NOT LIMPID_DISTRIBUTED MATCHES "^(AUTO|auto)$")
    message(FATAL_ERROR "LIMPID_DISTRIBUTED is ${LIMPID_DISTRIBUTED}, but MPI was not found. "
      "Install libopenmpi-dev, or set LIMPID_DISTRIBUTED to AUTO or OFF.")
  endif()
  message(STATUS "limpid::distributed is left out: it needs libopenmpi-dev")
  return()
endif()

file(GLOB distributed_sources CONFIGURE_DEPENDS distributed/*.cpp)
add_library(limpid_distributed ${distributed_sources})
add_library(limpid::distributed ALIAS limpid_distributed)
limpid_library_options(limpid_distributed)
set_target_properties(limpid_distributed PROPERTIES EXPORT_NAME distributed DEFINE_SYMBOL ""
  INSTALL_RPATH $ORIGIN
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_options(limpid_distributed PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
target_link_libraries(limpid_distributed PUBLIC limpid PRIVATE MPI::MPI_CXX fmt::fmt)
