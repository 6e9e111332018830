cmake_minimum_required(VERSION 3.18)
project(mrgraph_kernels LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# No -march=native: a cluster's login and compute nodes differ.
file(GLOB kernel_sources CONFIGURE_DEPENDS runtime/kernels/*.cpp)
nanobind_add_module(_kernels NOMINSIZE ${kernel_sources})
target_compile_features(_kernels PRIVATE cxx_std_17)
find_package(Threads REQUIRED)
target_link_libraries(_kernels PRIVATE Threads::Threads)
target_compile_options(_kernels PRIVATE -Wall -Wextra -ffp-contract=off)

option(MRGRAPH_SANITIZE "Build with AddressSanitizer and UBSan, for fuzzing" OFF)
if(MRGRAPH_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(_kernels PRIVATE ${sanitizers} -O1 -g1)
  target_link_options(_kernels PRIVATE ${sanitizers})
endif()

install(TARGETS _kernels LIBRARY DESTINATION mrgraph)
