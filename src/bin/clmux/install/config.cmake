# Gives OpenCL::OpenCL and OpenCL::OpenCL_static: the clmux loader, with whichever OpenCL headers CMake can find.
get_filename_component(OpenCL_LIBRARY "${CMAKE_CURRENT_LIST_DIR}/../../libOpenCL.so" ABSOLUTE)
find_path(OpenCL_INCLUDE_DIR CL/cl.h)
set(OpenCL_LIBRARIES "${OpenCL_LIBRARY}")

if(NOT TARGET OpenCL::OpenCL)
  add_library(OpenCL::OpenCL SHARED IMPORTED)
  set_target_properties(OpenCL::OpenCL PROPERTIES IMPORTED_LOCATION "${OpenCL_LIBRARY}" IMPORTED_SONAME libOpenCL.so.1)
  if(OpenCL_INCLUDE_DIR)
    set(OpenCL_INCLUDE_DIRS "${OpenCL_INCLUDE_DIR}")
    set_target_properties(OpenCL::OpenCL PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${OpenCL_INCLUDE_DIR}")
  endif()
endif()

get_filename_component(OpenCL_STATIC_LIBRARY "${CMAKE_CURRENT_LIST_DIR}/../../libOpenCL.a" ABSOLUTE)
if(NOT TARGET OpenCL::OpenCL_static AND EXISTS "${OpenCL_STATIC_LIBRARY}")
  add_library(OpenCL::OpenCL_static STATIC IMPORTED)
  # A shared library that carries the loader must stay mapped, since drivers keep pointers into it.
  set_target_properties(OpenCL::OpenCL_static PROPERTIES
    IMPORTED_LOCATION "${OpenCL_STATIC_LIBRARY}" INTERFACE_LINK_LIBRARIES -Wl,-z,nodelete)
  if(OpenCL_INCLUDE_DIR)
    set_target_properties(OpenCL::OpenCL_static PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${OpenCL_INCLUDE_DIR}")
  endif()
endif()
