#!/bin/bash
# without-long-cases.sh PATTERN:PATTERN... COMMAND...: runs a GoogleTest program without those cases,
# unless MSGR_TEST_LONG is set or GTEST_FILTER chooses the cases.
set -euo pipefail
long_cases=$1
shift
[[ -z ${MSGR_TEST_LONG:-}${GTEST_FILTER:-} ]] || exec "$@"

filter='*'
for argument in "$@"; do
  [[ $argument != --gtest_filter=* ]] || filter=${argument#*=}
done
[[ $filter == *-* ]] && filter+=: || filter+=-
# The last filter wins.
exec "$@" "--gtest_filter=$filter$long_cases"
