# Programs that see only the headers of their own release, for system/test_released.py.
file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */programs/*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  string(REGEX MATCH "^[^/]+" release ${source})
  add_executable(released-${name} ${source})
  # The last folder is where a path in conformance.h starts from.
  target_include_directories(released-${name} PRIVATE ${release}/include ${release}/programs
                             ../support)
  target_link_libraries(released-${name} PRIVATE $<TARGET_FILE:rondo> m)
  add_dependencies(released-${name} rondo)
  set_target_properties(released-${name} PROPERTIES BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endforeach()
