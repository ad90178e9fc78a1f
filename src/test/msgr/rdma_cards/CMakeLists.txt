add_executable(msgr_card_tests InPlaceTest.cc MixedLoadTest.cc)
target_compile_options(msgr_card_tests PRIVATE -O0)
target_link_libraries(msgr_card_tests PRIVATE
  msgr_test_load msgr_verbs_standin_checks msgr_verbs_standin GTest::gtest_main)

# card_run(CARD SUITE COMMAND...): one run on the stand-in's profile of that card.
function(card_run card suite)
  msgr_test(card_${card}_${suite} LABEL standin STACK async+rdma COMMAND ${ARGN})
  set_property(TEST card_${card}_${suite} APPEND PROPERTY ENVIRONMENT MSGR_TEST_CARD=${card})
endfunction()

set(cards mlx5 mlx4 irdma_roce irdma_iwarp bnxt_re hns erdma qedr cxgb4)
# These two differ from irdma_iwarp and hns only in their limits.
foreach(card IN LISTS cards ITEMS irdma_x722 hns_hip09)
  card_run(${card} load msgr_card_tests)
endforeach()

set(slow_cases "")
if(MSGR_SANITIZE)
  # To save time, only the paths that the stand-in's default device does not take.
  set(cards irdma_iwarp bnxt_re)
  set(slow_cases *SixtyFourMebibytes* *TenThousandMessages*)
endif()
foreach(card IN LISTS cards)
  set(left_out ${slow_cases})
  if(NOT card MATCHES "^(mlx5|mlx4|irdma_roce)$")
    # Without windows the stack exposes nothing. The messenger carries puts and gets instead, which
    # the load checks.
    list(APPEND left_out RemoteMemoryContract.*)
  endif()
  list(JOIN left_out ":" left_out)
  card_run(${card} contract msgr_stack_tests_standin --gtest_filter=-${left_out})
endforeach()
