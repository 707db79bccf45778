# The public headers are those that the entry points below reach. Whatever is installed has to stay
# compatible, and none of it may need a package that only the library's own sources use.

cmake_policy(VERSION 3.22)

function(limpid_public_headers source_dir result)
  set(entry_points limpid.h graph/compile.h graph/control_flow.h graph/export.h interop/*.h)
  list(TRANSFORM entry_points PREPEND ${source_dir}/limpid/)
  file(GLOB candidates RELATIVE ${source_dir} ${entry_points})

  # A pattern also matches the headers that only serve the others. They say so as they open.
  foreach(header IN LISTS candidates)
    file(READ ${source_dir}/${header} text)
    if(NOT text MATCHES "Internal[ \n/]+to[ \n/]+the[ \n/]+library")
      list(APPEND waiting ${header})
    endif()
  endforeach()

  while(waiting)
    list(POP_FRONT waiting header)
    if(header IN_LIST headers)
      continue()
    endif()
    list(APPEND headers ${header})
    file(STRINGS ${source_dir}/${header} lines REGEX "^ *# *include")
    foreach(line IN LISTS lines)
      if(line MATCHES "<(limpid/[^>]+)>")
        list(APPEND waiting ${CMAKE_MATCH_1})
      elseif(line MATCHES "<(fmt|hwy|nlohmann|oneapi|tbb)/")
        message(FATAL_ERROR "A public header reaches ${header}, which must not have: ${line}")
      endif()
    endforeach()
  endwhile()
  set(${result} ${headers} PARENT_SCOPE)
endfunction()

# For `install(CODE)`.
macro(limpid_install_public_headers source_dir include_dir)
  limpid_public_headers("${source_dir}" public_headers)
  foreach(header IN LISTS public_headers)
    cmake_path(APPEND CMAKE_INSTALL_PREFIX "${include_dir}" ${header} OUTPUT_VARIABLE destination)
    cmake_path(REMOVE_FILENAME destination)
    file(INSTALL "${source_dir}/${header}" DESTINATION "${destination}")
  endforeach()
endmacro()
