# A project of its own, which builds against an installed opdiff.
cmake_minimum_required(VERSION 3.22)
project(find_limit LANGUAGES CXX)

find_package(opdiff 0.1 REQUIRED)
add_executable(find_limit find_limit.cpp)
target_link_libraries(find_limit PRIVATE opdiff::opdiff)
