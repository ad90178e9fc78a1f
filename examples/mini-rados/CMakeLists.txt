cmake_minimum_required(VERSION 3.22)
project(mini-rados LANGUAGES CXX)

if(NOT TARGET msgr::msgr)
  find_package(msgr REQUIRED)
endif()
find_package(nlohmann_json REQUIRED)

add_library(mini-rados-monitors STATIC Monitors.cc)
target_link_libraries(mini-rados-monitors PUBLIC msgr::msgr nlohmann_json::nlohmann_json)

add_executable(mini-rados Client.cc Files.cc MiniRados.cc)
target_link_libraries(mini-rados PRIVATE mini-rados-monitors)

add_executable(mini-osd MiniOsd.cc)
target_link_libraries(mini-osd PRIVATE mini-rados-monitors)
