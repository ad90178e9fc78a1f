"""Measures msgr and its peers side by side, in alternating runs, on each stack.

TCP is measured on one connection (tcp), as a daemon uses it (daemon), and through io_uring (uring).
Calls and streams (calls) are measured over TCP, and so is an urgent call beside a stream.
Shared memory (shm) is measured between two processes.
RDMA is measured three ways: on one host (rdma), between two guests with a round trip of 50 ms
(long-path), and on a guest's iWARP device (siw).

It writes a table (.md), a plot (.svg) and every run's rate (.json) for each stack to build/bench.
The exit status is 0 unless a run fails.
"""

import argparse
import ctypes.util
import json
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

import costs
import other_host
import report
import scale
import urgent
from contenders import Contenders, RunFailed, StartServer, server
from rows import NAMES, NOTES, ROWS, STACKS, CopiesByName, Rates, Row

RUN_SECONDS = {"tcp": 0.8, "daemon": 0.8, "calls": 0.8, "uring": 0.8, "shm": 0.8, "rdma": 2,
               "long-path": 8, "siw": 4}


def names_from(allowed: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(text.split(",")) <= set(allowed):
            raise argparse.ArgumentTypeError(f"choose from {','.join(allowed)}")
        return text.split(",")
    return parse


def parse_arguments() -> argparse.Namespace:
    keys = list(dict.fromkeys(row.key for row in ROWS)) + ["scale", "costs", "urgent"]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--stack", choices=list(STACKS), help="only this stack")
    parser.add_argument("--rows", type=names_from(keys), default=keys,
                        help=f"only some of {','.join(keys)}")
    parser.add_argument("--only", type=names_from(NAMES), default=list(NAMES), metavar="NAMES",
                        help=f"only some of {','.join(NAMES)}")
    parser.add_argument("--runs", type=int,
                        help="runs for each figure (default: 5, and 3 for long-path)")
    parser.add_argument("--seconds", type=float,
                        help="the length of a run (default: " + ", ".join(
                            f"{length} for {stack}" for stack, length in RUN_SECONDS.items()) + ")")
    parser.add_argument("--quick", action="store_true", help="one short run for each figure")
    for supplied in ("--programs", "--results"):
        parser.add_argument(supplied, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--print-stacks", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if arguments.seconds is None:
        arguments.seconds = 0.2 if arguments.quick else RUN_SECONDS[arguments.stack or "tcp"]
    if arguments.runs is None:
        arguments.runs = 3 if arguments.stack == "long-path" else 5
    if arguments.quick:
        arguments.runs = 1
    if arguments.runs < 1 or not 0 < arguments.seconds <= 30:
        parser.error("--runs must be at least 1, and --seconds above 0 and at most 30")
    wanted = [stack for stack in ("tcp", "shm", "rdma")
              if arguments.stack in (None, stack) and "msgr" in arguments.only]
    arguments.scale = wanted if "scale" in arguments.rows else []
    # The stand-in needs no device, so its counts are taken along with TCP's figures.
    arguments.costs = ["tcp"] if "costs" in arguments.rows and "tcp" in wanted else []
    arguments.urgent = ["calls"] if ("urgent" in arguments.rows and "msgr" in arguments.only
                                     and arguments.stack in (None, "calls")) else []
    arguments.rows = [row for row in ROWS
                      if row.key in arguments.rows and arguments.stack in (None, row.stack)
                      and set(row.contenders) & set(arguments.only)]
    if not arguments.rows + arguments.scale + arguments.costs + arguments.urgent:
        parser.error("no row matches all of --stack, --rows and --only")
    return arguments


def measure(row: Row, contenders: Contenders,
            arguments: argparse.Namespace) -> tuple[Rates, CopiesByName]:
    fewest = max(2 * row.work.depth * row.work.connections, min(200, (16 << 20) // row.work.size))
    counts = {name: fewest for name in row.contenders if name in arguments.only}
    rates: Rates = {name: [] for name in counts}
    copies: CopiesByName = {name: [] for name in counts}
    # The turns before 0 only find out how many operations fill a run. With equal bytes, the fewest
    # take long enough to tell.
    for turn in range(-1 if row.equal_bytes else -2, arguments.runs):
        if row.equal_bytes and turn == 0:
            counts = {name: max(counts.values()) for name in counts}
        for name in list(counts)[::1 if turn % 2 else -1]:
            contenders.copies.clear()
            try:
                rate = getattr(contenders, name)(row.work, counts[name])
            except RunFailed as problem:
                print(f"bench: {NAMES[name]} failed: {problem}", file=sys.stderr)
                rates[name] = []
                del counts[name]
                continue
            if turn < 0:
                seconds = arguments.seconds / (8 if turn == -2 else 1)
                counts[name] = max(fewest, int(rate * seconds))
            else:
                rates[name].append(rate)
                copies[name] += contenders.copies
    return rates, copies


def openssl_version() -> str:
    """That of the library that msgr loads, which LD_LIBRARY_PATH can change."""
    version_of = ctypes.CDLL(ctypes.util.find_library("crypto")).OpenSSL_version
    version_of.restype = ctypes.c_char_p
    return " ".join(version_of(0).decode().split()[:2])


def machine(stack: str) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    words = (f"{cores} core{'s' * (cores > 1)} of "
             f"{model[1] if model else platform.machine()}, "
             f"Linux {platform.release().partition('-')[0]}")
    if stack == "tcp":
        words += f", {openssl_version()}"
    elif "MSGR_VM_HOST" in os.environ:
        words += (f", {'siw' if stack == 'siw' else 'soft-RoCE'} in an emulated guest, "
                  "where only the ratios mean anything")
    return words


def main() -> int:
    arguments = parse_arguments()
    if arguments.print_stacks:
        stacks = [row.stack for row in arguments.rows]
        stacks += arguments.scale + arguments.costs + arguments.urgent
        print(*(stack for stack in STACKS if stack in stacks))
        return 0

    stack, results, copies = arguments.stack, [], []
    start_server: StartServer = server
    if stack == "long-path":
        if other_host.is_this_one():
            other_host.serve()
            return 0
        start_server = other_host.OtherHost().server

    with tempfile.TemporaryDirectory() as scratch:
        contenders = Contenders(arguments.programs, stack, Path(scratch), start_server)
        for number, row in enumerate(arguments.rows, 1):
            print(f"bench: {stack} {number}/{len(arguments.rows)}: {row.title}", file=sys.stderr)
            rates, copied = measure(row, contenders, arguments)
            results.append((row, rates))
            copies.append((row, copied))

    parts = [f"## {STACKS[stack]}",
             f"{machine(stack)}.\nEach figure is the median of {arguments.runs} runs of "
             f"{arguments.seconds} s, ± half their range."]
    if results:
        parts += [report.figures_table(results), NOTES[stack], report.ratios_table(results),
                  report.copies_table(copies)]
    if arguments.scale:
        print(f"bench: {stack}: scale", file=sys.stderr)
        parts += [scale.NOTE, report.findings_table(
            scale.measure(arguments.programs, stack, arguments.runs, arguments.seconds))]
    if arguments.urgent:
        parts += ["### An urgent call beside a transfer", urgent.note(arguments.runs),
                  urgent.table(arguments.programs, arguments.runs)]
    if arguments.costs:
        print("bench: counted costs", file=sys.stderr)
        parts += ["## Counted costs", costs.NOTE, costs.table(arguments.programs)]
    page = "\n\n".join(filter(None, parts)) + "\n"
    print(f"\n{page}")
    base = arguments.results / stack
    base.with_suffix(".md").write_text(page, encoding="utf-8")
    base.with_suffix(".svg").write_text(
        report.plot(results, f"msgr and its peers over {STACKS[stack]}"), encoding="utf-8")
    base.with_suffix(".json").write_text(
        json.dumps({row.title: rates for row, rates in results}, indent=2) + "\n")
    print(f"bench: wrote {base}.md, .svg and .json", file=sys.stderr)
    return 0 if all(runs for _, rates in results for runs in rates.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RunFailed as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
