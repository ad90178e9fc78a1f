#!/bin/bash
# Each paragraph of the tutorial's C++ is in TutorialTest.cc, apart from white space.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")"

compiled=$(tr -d ' \n' <TutorialTest.cc)
paragraphs=$(awk '/^```/ { inside = /cpp/; print ""; next } inside { printf "%s", (NF ? $0 : "\n") }' \
  ../../../../docs/tutorial.md | grep .)
while read -r paragraph; do
  if [[ $compiled != *"${paragraph// /}"* ]]; then
    echo "TutorialTest.cc lacks this code from docs/tutorial.md: $paragraph" >&2
    exit 1
  fi
done <<<"$paragraphs"
