#!/bin/bash
# The README's first C++ block is examples/hello/hello.cc, which the tests build and run.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../../../.."

awk '/^```$/ && inside { exit } inside { print } /^```cpp$/ { inside = 1 }' README.md |
  diff -u --label README.md - examples/hello/hello.cc
