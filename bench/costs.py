"""The costs of a small message that carry over to a real card, counted on the verbs stand-in."""

import collections
import json
import re
import tempfile
from pathlib import Path

from contenders import output_of
from rows import Finding

MESSAGES = 64_000

NOTE = """\
Each figure is the cost of sending one 64-byte message and receiving one. It is counted on the verbs
stand-in, with 64 messages in flight and a polling worker. callgrind counts the instructions and
system calls, leaving out those of the stand-in. The first figure includes the small dispatcher that
makes and takes the messages."""


def profile(program: Path, messages: int) -> collections.Counter[str]:
    """Sums callgrind's counts: `own` and `all` instructions, and system `calls`."""
    totals: collections.Counter[str] = collections.Counter()
    with tempfile.NamedTemporaryFile("r") as output:
        output_of(["valgrind", "--tool=callgrind", "--collect-systime=yes", "--compress-strings=no",
                   "--toggle-collect=msgr::standin::post_s*",
                   "--toggle-collect=msgr::standin::poll_completions*", "--collect-atstart=yes",
                   f"--callgrind-out-file={output.name}", program, messages])
        place = {"ob": "", "fn": ""}
        previous = ""
        for line in output:
            key, _, value = line.strip().partition("=")
            if key in place:
                place[key] = value
            # The line after a call holds the callee's costs, which are also listed under its name.
            elif re.match(r"[\d+*-]", line) and not previous.startswith("calls="):
                instructions, calls = [*map(int, line.split()[1:]), 0, 0][:2]
                totals["all"] += instructions
                totals["own"] += instructions if place["ob"].endswith(program.name) else 0
                # Only under valgrind does reading the clock enter the kernel.
                totals["calls"] += 0 if "clock_gettime" in place["fn"] else calls
            previous = line
    return totals


def measure(programs: Path) -> list[Finding]:
    program = programs / "bench_costs"
    # The difference between two runs leaves out starting and stopping.
    steady = profile(program, 2 * MESSAGES) - profile(program, MESSAGES)
    counted = json.loads(output_of([program, MESSAGES]))
    return [Finding("Instructions in msgr", steady["own"] / MESSAGES),
            Finding("The same, with ISA-L and the C library", steady["all"] / MESSAGES),
            Finding("Heap allocations, both ends together", round(counted["allocations"], 3)),
            Finding("Doorbells", counted["doorbells"]),
            Finding("Send completions", counted["send_completions"]),
            Finding("Mutex locks", counted["locks"]),
            Finding("System calls", steady["calls"] / MESSAGES)]
