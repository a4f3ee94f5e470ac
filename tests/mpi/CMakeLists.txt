# MPI programs, built for each MPI, for system/test_mpi.py. Only transport.c knows of rondo.
# A sanitizer's library must be loaded first, so under one the drop-in is linked and not preloaded.
foreach(mpi ${RONDO_MPIS})
  foreach(name differential invalid meaning transport)
    set(program mpi-${name}-${mpi})
    add_executable(${program} ${name}.c yielding.c)
    target_include_directories(${program} PRIVATE .. ../../include)
    if(name STREQUAL transport)
      target_link_libraries(${program} PRIVATE rondo-mpi-${mpi})
    elseif(RONDO_SANITIZE)
      target_link_libraries(${program} PRIVATE rondo-pmpi-${mpi})
    endif()
    target_link_libraries(${program} PRIVATE PkgConfig::${mpi} Threads::Threads ${CMAKE_DL_LIBS} m)
  endforeach()
endforeach()

# system/test_mpi_loading.py links these in its own ways. This keeps them under warnings and lint.
if(RONDO_MPIS)
  list(GET RONDO_MPIS 0 mpi)
  file(GLOB loading_sources CONFIGURE_DEPENDS loading/*.c)
  add_library(mpi-loading OBJECT ${loading_sources})
  target_link_libraries(mpi-loading PRIVATE PkgConfig::${mpi})
endif()
