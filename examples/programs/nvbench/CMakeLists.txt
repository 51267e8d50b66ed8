cmake_minimum_required(VERSION 3.30.4)
project(reduce LANGUAGES CXX CUDA)

find_package(nvbench REQUIRED)

add_executable(reduce reduce.cu)
target_link_libraries(reduce PRIVATE nvbench::main)
