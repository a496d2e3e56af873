cmake_minimum_required(VERSION 3.16)
project(tested C)
enable_testing()
find_package(OpenCL REQUIRED)
find_program(CLMUX clmux REQUIRED)
add_executable(triple ../link/triple.c)
target_link_libraries(triple OpenCL::OpenCL)

add_test(NAME no_misuse_or_leak COMMAND ${CLMUX} run --check=strict -- $<TARGET_FILE:triple>)

add_test(NAME out_of_memory COMMAND ${CLMUX} run --check --fail clEnqueueNDRangeKernel=CL_OUT_OF_RESOURCES -- $<TARGET_FILE:triple>)
set_tests_properties(out_of_memory PROPERTIES PASS_REGULAR_EXPRESSION "OpenCL error -5" FAIL_REGULAR_EXPRESSION "clmux:")
