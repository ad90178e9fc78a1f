msgr_test_program(msgr_worker_tests LIBRARIES msgr_stack_rig
  SOURCES ThreadWorkerTest.cc
          contract/ThreadsTest.cc contract/TurnsTest.cc contract/WatchesAndPollersTest.cc)
msgr_test(worker_contract LABEL native COMMAND msgr_worker_tests)
