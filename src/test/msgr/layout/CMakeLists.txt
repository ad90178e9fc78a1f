msgr_test(layout LABEL native
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/check_layout.py ${PROJECT_SOURCE_DIR})
msgr_test(layout_rules LABEL native
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/check_layout_test.py)
