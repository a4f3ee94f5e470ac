pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# unit/: one cmocka program a file, linked with the library's internals.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE .)
  if(name STREQUAL test_float_kernels) # which is also built for Arm64, and so links little
    target_sources(${name} PRIVATE ../src/engine/reduce.c ../src/engine/types.c)
    target_link_libraries(${name} PRIVATE rondo_kernels PkgConfig::CMOCKA m)
  else()
    target_link_libraries(${name} PRIVATE rondo_objects PkgConfig::CMOCKA)
  endif()
  add_test(NAME unit.${name} COMMAND ${name})
  set_tests_properties(unit.${name} PROPERTIES TIMEOUT 300)
endforeach()

# Some of them test parts of the command that need no processes.
target_sources(test_channel PRIVATE ../src/cli/queue.c ../src/cli/channel/channel.c)
target_sources(test_rpc_requests PRIVATE ../src/cli/llama/rpc_requests.c)
target_sources(test_console PRIVATE ../src/cli/queue.c ../src/cli/console/console.c
  ../src/cli/console/rank_output.c)

# rdma/: the link's bookkeeping, on a model of a device. The emulated machines are not run here.
if(TARGET rondo-rdma)
  get_target_property(rdma_sources rondo-rdma SOURCES)
  list(TRANSFORM rdma_sources PREPEND ${PROJECT_SOURCE_DIR}/src/rdma/)
  add_executable(test_rdma_stream rdma/test_stream.c rdma/model_device.c ${rdma_sources})
  target_include_directories(test_rdma_stream PRIVATE . ${PROJECT_BINARY_DIR}/src)
  target_compile_options(test_rdma_stream PRIVATE -UNDEBUG)
  target_link_libraries(test_rdma_stream PRIVATE rondo_objects PkgConfig::CMOCKA)
  target_link_options(test_rdma_stream PRIVATE LINKER:--wrap=getrlimit)
  add_test(NAME unit.test_rdma_stream COMMAND test_rdma_stream)
  set_tests_properties(unit.test_rdma_stream PROPERTIES TIMEOUT 300)
endif()

# faults/: the control protocols of a whole job, in virtual time.
file(GLOB fault_sources CONFIGURE_DEPENDS faults/*.c)
add_library(fault_simulator OBJECT ${fault_sources})
target_include_directories(fault_simulator PRIVATE .)
target_link_libraries(fault_simulator PRIVATE rondo_objects)
target_link_libraries(test_fault_simulator PRIVATE fault_simulator)
target_link_libraries(test_delivery PRIVATE fault_simulator)

# ranks/: programs on the public API, which the system tests start as real processes.
file(GLOB rank_programs CONFIGURE_DEPENDS ranks/*.c)
foreach(source ${rank_programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(rank-${name} ${source})
  target_include_directories(rank-${name} PRIVATE .)
  target_link_libraries(rank-${name} PRIVATE rondo::rondo m)
endforeach()

# nodes/: whole jobs in one process, on simulated threads and sockets.
add_subdirectory(nodes)

# nccl/: a stand-in for CUDA, and programs that use the NCCL drop-in on it.
add_subdirectory(nccl)

# search/: every interleaving of the control protocols, for a few ranks.
add_executable(search-faults search/main.c search/machine.c)
target_link_libraries(search-faults PRIVATE rondo_objects)

# fuzz/: only the fuzz preset can link these, but every build keeps them compiling.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_objects OBJECT ${fuzzers})
target_link_libraries(fuzz_objects PRIVATE rondo_objects)

# system/: one unittest module a file, which drives the built programs as a user would.
file(GLOB system_tests CONFIGURE_DEPENDS system/test_*.py)
foreach(source ${system_tests})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME system.${name} COMMAND ${Python3_EXECUTABLE} -B ${source})
  set_tests_properties(system.${name} PROPERTIES TIMEOUT 400
    ENVIRONMENT "RONDO_BUILD=${PROJECT_BINARY_DIR};RONDO_SANITIZE=${RONDO_SANITIZE}")
endforeach()
