# A project of its own, which only scripts/bench builds, so that nothing else needs gRPC.
cmake_minimum_required(VERSION 3.22)
project(bench_grpc CXX)

find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

add_custom_command(
  OUTPUT Sink.pb.cc Sink.pb.h Sink.grpc.pb.cc Sink.grpc.pb.h
  COMMAND ${PROTOC} -I ${PROJECT_SOURCE_DIR} --cpp_out=. --grpc_out=.
          --plugin=protoc-gen-grpc=${GRPC_PLUGIN} Sink.proto
  DEPENDS Sink.proto)

add_executable(bench_grpc Grpc.cc ../Workload.cc Sink.pb.cc Sink.grpc.pb.cc)
target_compile_features(bench_grpc PRIVATE cxx_std_20)
target_include_directories(bench_grpc PRIVATE ..)
target_include_directories(bench_grpc SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(bench_grpc PRIVATE PkgConfig::GRPC)
