# A project outside limpid, whose one program is the README's first example. `check` drives it.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)

set(EXAMPLE "" CACHE FILEPATH "The program's source")
set(COMPONENT "" CACHE STRING "A component to link in place of the core")
set(LIMPID_URL "" CACHE STRING "A git URL to fetch limpid from, instead of finding it installed")
set(LIMPID_TAG main CACHE STRING "The commit to fetch")

if(LIMPID_URL)
  include(FetchContent)
  FetchContent_Declare(limpid GIT_REPOSITORY ${LIMPID_URL} GIT_TAG ${LIMPID_TAG})
  FetchContent_MakeAvailable(limpid)
else()
  find_package(limpid 0.1 REQUIRED ${COMPONENT})
endif()

add_executable(example ${EXAMPLE})
target_compile_options(example PRIVATE -Wall -Wextra -Werror)
target_link_libraries(example PRIVATE limpid::$<IF:$<BOOL:${COMPONENT}>,${COMPONENT},limpid>)
