msgr_test_program(test_config
  SOURCES DeclaredOptionsTest.cc IniFileTest.cc OptionsPageTest.cc SourcesTest.cc
  LIBRARIES msgr_test_process)
target_compile_definitions(test_config_objects PRIVATE
  MSGR_OPTIONS_PAGE="${PROJECT_SOURCE_DIR}/docs/options.md"
  MSGR_FRESH_OPTIONS_PAGE="${PROJECT_BINARY_DIR}/options.md")
msgr_test(config LABEL native COMMAND test_config)
