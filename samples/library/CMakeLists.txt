# A project of its own, which builds against an installed opdiff.
cmake_minimum_required(VERSION 3.22)
project(precisions LANGUAGES CXX)

find_package(opdiff 0.1 REQUIRED)
add_executable(precisions precisions.cpp)
target_link_libraries(precisions PRIVATE opdiff::opdiff)
