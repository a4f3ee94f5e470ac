# `rondo llama` preloads this into llama.cpp's programs. Building it needs nothing of llama.cpp's.
add_library(rondo-llama MODULE client.c communicator.c hooks.c notes.c server.c sockets.c
            ../os/descriptors.c ../os/system.c ../base/error.c)
target_include_directories(rondo-llama PRIVATE ..)
target_link_libraries(rondo-llama PRIVATE rondo Threads::Threads ${CMAKE_DL_LIBS} m)
add_dependencies(rondo_cli rondo-llama)
if(SKBUILD)
  install(TARGETS rondo-llama DESTINATION rondo/lib COMPONENT python)
else()
  install(TARGETS rondo-llama DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
