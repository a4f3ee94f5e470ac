# The drop-in for one MPI: a front, and a core for each soname that the MPI goes by. See core.h.
set(drop_in_dir ${CMAKE_CURRENT_LIST_DIR})
file(GLOB front_sources CONFIGURE_DEPENDS ${drop_in_dir}/front/*.c)
file(GLOB core_sources CONFIGURE_DEPENDS ${drop_in_dir}/*.c)

# Ranks compare this hash, so no change to how they choose or talk can go unnoticed.
file(GLOB hashed CONFIGURE_DEPENDS ${drop_in_dir}/*.[ch] ${drop_in_dir}/*.def
     ${drop_in_dir}/../mpi/*.[ch])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${hashed})
set(drop_in_build "")
foreach(source ${hashed})
  file(SHA256 ${source} hash)
  string(SHA256 drop_in_build "${drop_in_build}${hash}")
endforeach()
string(SUBSTRING ${drop_in_build} 0 16 drop_in_build)

function(find_sonames mpi result)
  set(libraries ${${mpi}_LINK_LIBRARIES})
  list(FILTER libraries INCLUDE REGEX "/libmpi(ch)?(_[a-z0-9_]+)?[.]so$")
  set(sonames "")
  foreach(library ${libraries})
    get_filename_component(library ${library} REALPATH)
    string(REGEX MATCH "[^/]+[.]so[.][0-9]+" soname ${library})
    list(APPEND sonames ${soname})
  endforeach()
  # MPICH and its descendants share one binary interface, which Debian gives a name of its own.
  if(mpi STREQUAL mpich AND sonames MATCHES "[.]12$")
    list(APPEND sonames libmpi.so.12 libmpich.so.12)
  endif()
  list(REMOVE_DUPLICATES sonames)
  set(${result} ${sonames} PARENT_SCOPE)
endfunction()

file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")

# Linking with an empty library of that soname makes a module ask for it, and says nowhere to look.
function(ask_for module soname)
  string(MAKE_C_IDENTIFIER "stub-${soname}" stub)
  if(NOT TARGET ${stub})
    add_library(${stub} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    set_target_properties(${stub} PROPERTIES NO_SONAME ON
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    # In a file, since older CMakes garble the $ of $ORIGIN in an option.
    file(CONFIGURE OUTPUT ${stub}.options CONTENT "-soname ${soname}\n" @ONLY)
    target_link_options(${stub} PRIVATE LINKER:@${CMAKE_CURRENT_BINARY_DIR}/${stub}.options)
  endif()
  add_dependencies(${module} ${stub})
  target_link_options(${module} PRIVATE
                      LINKER:--push-state,--no-as-needed,$<TARGET_FILE:${stub}>,--pop-state)
endfunction()

# A library that is opened by its path. It is built and installed with the front.
function(add_module mpi module)
  add_library(${module} MODULE ${ARGN})
  set_target_properties(${module} PROPERTIES PREFIX "" SUFFIX "")
  add_dependencies(rondo-pmpi-${mpi} ${module})
endfunction()

function(add_core mpi soname)
  set(core rondo-${mpi}-for-${soname})
  add_module(${mpi} ${core})
  target_link_libraries(${core} PRIVATE rondo-core-${mpi})
  target_link_options(${core} PRIVATE LINKER:-Bsymbolic-functions)
  ask_for(${core} ${soname})
endfunction()

# MLX looks for MPI's functions only in the library that it opens, and in those that this links.
# A shim is an empty library for it to open in place of `name`, which links the front ahead of that.
# It has no search path of its own, which could lead to another MPI.
function(add_mlx_shim name)
  set(shim rondo-mlx-for-${name})
  add_module(openmpi ${shim} ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  set_target_properties(${shim} PROPERTIES INSTALL_RPATH "" BUILD_RPATH "")
  ask_for(${shim} $ORIGIN/librondo-pmpi-openmpi.so)
  ask_for(${shim} ${name})
endfunction()

# The transport's sources follow `mpi`. The core has its own copy, since that library links an MPI.
function(add_drop_in mpi)
  find_sonames(${mpi} sonames)
  if(NOT sonames)
    message(FATAL_ERROR "Cannot find ${mpi}'s shared library among '${${mpi}_LINK_LIBRARIES}'. "
                        "To build without it, add -DRONDO_MPI_MODULE_${mpi}=")
  endif()
  list(JOIN sonames "\",\"" quoted)
  add_library(rondo-pmpi-${mpi} SHARED ${front_sources})
  target_compile_definitions(rondo-pmpi-${mpi} PRIVATE RONDO_PMPI_MPI="${mpi}"
                             RONDO_PMPI_SONAMES="${quoted}")
  target_link_libraries(rondo-pmpi-${mpi} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(rondo-pmpi-${mpi} PROPERTIES INSTALL_RPATH "" BUILD_RPATH "")

  add_library(rondo-core-${mpi} OBJECT ${core_sources} ${ARGN})
  target_link_libraries(rondo-core-${mpi} PUBLIC rondo Threads::Threads ${CMAKE_DL_LIBS} m)

  foreach(target rondo-pmpi-${mpi} rondo-core-${mpi})
    target_include_directories(${target} PRIVATE ${drop_in_dir} ${drop_in_dir}/..)
    target_include_directories(${target} SYSTEM PRIVATE ${${mpi}_INCLUDE_DIRS})
    target_compile_options(${target} PRIVATE ${${mpi}_CFLAGS_OTHER})
    target_compile_definitions(${target} PRIVATE RONDO_PMPI_BUILD="${drop_in_build}")
  endforeach()
  foreach(soname ${sonames})
    add_core(${mpi} ${soname})
  endforeach()
  if(mpi STREQUAL openmpi) # the only one that MLX takes
    foreach(name libmpi.so ${sonames})
      add_mlx_shim(${name})
    endforeach()
  endif()
endfunction()
