# cmake -DSOURCES=FOLDER -DHEADER=FILE -P source_digest.cmake
#
# Writes a digest of the sources that decide what a rank sends. Ranks whose digests differ refuse
# each other, so nobody has to notice that a change alters a plan or a frame. It depends on the
# files' names and text alone: not on the compiler, the processor, the folder or the line ends.
cmake_minimum_required(VERSION 3.21)
file(GLOB_RECURSE files RELATIVE ${SOURCES} ${SOURCES}/*.[ch] ${SOURCES}/*.def)
list(FILTER files EXCLUDE REGEX "^(cli|study)/") # no running job depends on these
list(SORT files)

set(digest "")
foreach(name ${files})
  file(READ ${SOURCES}/${name} text)
  string(REPLACE "\r" "" text "${text}")
  string(SHA256 digest "${digest}${name}\n${text}")
endforeach()
string(SUBSTRING ${digest} 0 16 digest)
file(CONFIGURE OUTPUT ${HEADER} CONTENT "#define SOURCE_DIGEST \"${digest}\"\n")
