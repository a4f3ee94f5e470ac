# The stand-in for NCCL. Building it needs nothing of NVIDIA's. It lies in a folder of its own, where
# no program finds it by accident.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(rondo-nccl MODULE ${sources} ../os/descriptors.c ../os/system.c ../base/error.c
            ../base/pool.c)
target_include_directories(rondo-nccl PRIVATE ..)
target_link_libraries(rondo-nccl PRIVATE rondo PkgConfig::SODIUM Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(rondo-nccl PROPERTIES OUTPUT_NAME nccl SUFFIX .so.2
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rondo
                      BUILD_RPATH "$ORIGIN/../rondo-libraries"
                      INSTALL_RPATH "$ORIGIN/..;$ORIGIN/../rondo-libraries")
# Its threads, and the destructors that graphs hold, outlive a dlclose.
target_link_options(rondo-nccl PRIVATE LINKER:-soname,libnccl.so.2 LINKER:-z,nodelete
                    LINKER:-Bsymbolic-functions)

# NCCL gives each function a second name, for profilers.
foreach(list nccl.h refused.def)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
  file(STRINGS ${list} lines REGEX "^(EXPORTED|REFUSED)")
  string(REGEX MATCHALL "nccl[A-Za-z0-9]+[()]" names "${lines}")
  list(TRANSFORM names REPLACE "(.*)." "LINKER:--defsym=p\\1=\\1")
  target_link_options(rondo-nccl PRIVATE ${names})
endforeach()

add_dependencies(rondo_cli rondo-nccl)
if(SKBUILD)
  install(TARGETS rondo-nccl DESTINATION rondo/lib/rondo COMPONENT python)
else()
  install(TARGETS rondo-nccl DESTINATION ${CMAKE_INSTALL_LIBDIR}/rondo)
endif()
