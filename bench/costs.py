"""The costs of a message that carry over to a real card, counted on the verbs stand-in."""

import collections
import json
import re
import tempfile
from pathlib import Path

from contenders import Command, output_of
from report import markdown, three_digits

PROGRAM = "bench_costs"
MESSAGES = 64_000
# The program's arguments for each column.
CASES: dict[str, Command] = {
    "64 B": [64, 64],
    "0 to 256 B": [0, 256],
    "4 KiB": [4096, 4096],
    "4 KiB, throttled": [4096, 4096, "throttled"],
}

NOTE = """\
Each figure is the cost of sending one message and receiving one. It is counted on the verbs
stand-in, with 64 messages in flight and a polling worker. callgrind counts the instructions and
system calls, leaving out those of the stand-in. The first figure includes the small dispatcher that
makes and takes the messages."""


def profile(command: Command) -> collections.Counter[str]:
    """Sums callgrind's counts: `own` and `all` instructions, and system `calls`."""
    totals: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        # The program reads these counters after its warm-up and at its end: the second dump.
        output_of(["valgrind", "--tool=callgrind", "--collect-systime=yes", "--compress-strings=no",
                   "--toggle-collect=msgr::standin::post_s*",
                   "--toggle-collect=msgr::standin::poll_completions*", "--collect-atstart=yes",
                   "--dump-before=msgr::standin::counters()", "--fair-sched=yes",
                   f"--callgrind-out-file={folder}/dump", *command])
        place = {"ob": "", "fn": ""}
        previous = ""
        for line in Path(folder, "dump.2").read_text().splitlines():
            key, _, value = line.strip().partition("=")
            if key in place:
                place[key] = value
            # The line after a call holds the callee's costs, which are also listed under its name.
            elif re.match(r"[\d+*-]", line) and not previous.startswith("calls="):
                instructions, calls = [*map(int, line.split()[1:]), 0, 0][:2]
                totals["all"] += instructions
                totals["own"] += instructions if place["ob"].endswith(PROGRAM) else 0
                # Only under valgrind does reading the clock enter the kernel.
                totals["calls"] += 0 if "clock_gettime" in place["fn"] else calls
            previous = line
    return totals


def count(program: Path, case: Command) -> dict[str, float]:
    steady = profile([program, MESSAGES, *case])
    counted = json.loads(output_of([program, MESSAGES, *case]))
    return {"Instructions in msgr": steady["own"] / MESSAGES,
            "The same, with ISA-L and the C library": steady["all"] / MESSAGES,
            "Heap allocations, both ends together": round(counted["allocations"], 3),
            "Doorbells": counted["doorbells"],
            "Send completions": counted["send_completions"],
            "Mutex locks": counted["locks"],
            "System calls": steady["calls"] / MESSAGES}


def table(programs: Path) -> str:
    columns = [count(programs / PROGRAM, case) for case in CASES.values()]
    return markdown([["Figure", *CASES]] + [
        [title, *(three_digits(column[title]) for column in columns)] for title in columns[0]])
