find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(msgr_command ${sources})
set_target_properties(msgr_command PROPERTIES OUTPUT_NAME msgr)
target_compile_definitions(msgr_command PRIVATE MSGR_VERSION="${PROJECT_VERSION}")
target_link_libraries(msgr_command PRIVATE
  msgr::msgr CLI11::CLI11 nlohmann_json::nlohmann_json fmt::fmt)

# These two are slow to compile, so they do it side by side with the rest.
set_source_files_properties(CommandLine.cc common/Json.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Optimising CLI11 more than doubles that time, and it runs once.
set_source_files_properties(CommandLine.cc PROPERTIES COMPILE_OPTIONS -Og)
