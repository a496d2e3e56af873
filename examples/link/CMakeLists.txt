cmake_minimum_required(VERSION 3.16)
project(triple C CXX)

# Either name gives OpenCL::OpenCL.
set(PACKAGE OpenCL CACHE STRING "OpenCL or OpenCLICDLoader")
find_package(${PACKAGE} REQUIRED)

add_executable(triple triple.c)
target_link_libraries(triple OpenCL::OpenCL)
add_executable(triple_cpp triple.cpp)
target_link_libraries(triple_cpp OpenCL::OpenCL)

# With OpenCLICDLoader, a program can carry its loader.
if(TARGET OpenCL::OpenCL_static)
  add_executable(triple_static triple.c)
  target_link_libraries(triple_static OpenCL::OpenCL_static)
endif()
