"""Checks the layout of src/, and prints each fault.

usage: check_layout.py REPOSITORY
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from posixpath import basename, dirname, splitext

# The folders under src/, from the bottom up. A file may include from its own folder and from the
# layers before it. Folders that share a layer do not include each other.
#
# Below all layers lie the installed headers. They count as one folder, wherever they are.
LIBRARY_LAYERS = [
    ["msg/rpc"],  # First, as it is built on the installed headers alone.
    ["msg/os"],
    ["msg/internal"],
    ["msg"],  # The sources of the installed headers.
    ["msg/config"],
    ["msg/async/memory"],
    ["msg/async/loop"],
    # The stacks come before the protocol, so they know no frame, session or connection.
    ["msg/async/tcp"],  # What the two stacks whose wire is TCP have in common.
    ["msg/async/posix", "msg/async/uring", "msg/async/shm", "msg/async/rdma/wire"],
    ["msg/async/rdma/device"],
    ["msg/async/rdma/memory"],
    ["msg/async/rdma/queues"],
    ["msg/async/rdma/bulk"],
    ["msg/async/rdma/stream"],
    ["msg/async/rdma/setup"],
    ["msg/async/rdma"],
    ["msg/async/select", "msg/auth", "msg/stats"],
    ["msg/auth/cephx"],
    ["msg/async/protocol", "msg/ceph"],
    ["msg/async/address", "msg/async/dispatch"],
    ["msg/async/core"],
    ["msg/async/link"],
    ["msg/async/connection", "msg/async/admin"],
    ["msg/async"],
]

# The command sees only the installed headers of the library, like any other program.
TOOL_LAYERS = [
    ["tools/common"],
    ["tools/admin", "tools/bench", "tools/selftest", "tools/serve", "tools/stats"],
    ["tools"],
]

STACKS = ["msg/async/posix", "msg/async/uring", "msg/async/shm", "msg/async/rdma"]

# Includes that the order would allow, but that are ruled out too. Subfolders count.
MUST_NOT_INCLUDE = {
    "msg/async": ["msg/rpc"],
    **{stack: [other for other in STACKS if other != stack] for stack in STACKS},
    "msg/async/select": ["msg/async/uring", "msg/async/shm", "msg/async/rdma"],
    "msg/async/protocol": ["msg/async/loop", "msg/async/select", *STACKS],
    "msg/auth": ["msg/async"],
    "msg/stats": ["msg/async"],
}

# The aim is about 25. Installed headers cannot move, so they are not counted.
MOST_FILES_IN_A_FOLDER = 30

SOURCE_SUFFIXES = {".h", ".cc", ".py", ".sh"}
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<((?:msg|tools|test)/[^>]+)>)', re.MULTILINE)


@dataclass
class Tree:
    """Every path is relative to src/."""

    sources: list[str]
    includes: dict[str, list[str]]  # For the sources of the library and the command.
    installed: set[str]


def read_tree(repository: Path) -> Tree:
    listed = re.search(r"set\(headers\s([^)]+)\)", (repository / "cmake/Install.cmake").read_text())
    if not listed:
        sys.exit("cmake/Install.cmake has no set(headers ...) to name the installed headers")
    src = repository / "src"
    sources = sorted(path.relative_to(src).as_posix()
                     for path in src.rglob("*") if path.suffix in SOURCE_SUFFIXES)
    includes = {
        source: [quoted or angled for quoted, angled in INCLUDE.findall((src / source).read_text())]
        for source in sources if not is_under(source, "test")}
    return Tree(sources, includes, {f"msg/{name}.h" for name in listed[1].split()})


def is_under(path: str, folder: str) -> bool:
    return path.startswith(folder + "/")


def folders_below(folder: str) -> list[str] | None:
    """The folders in the layers before `folder`, or None if it is in no layer."""
    for layers in LIBRARY_LAYERS, TOOL_LAYERS:
        for height, layer in enumerate(layers):
            if folder in layer:
                return [lower for lower_layer in layers[:height] for lower in lower_layer]
    return None


def objection_to_include(tree: Tree, source: str, header: str) -> str | None:
    if header not in tree.sources:
        return "which is not a path from src/"
    if header in tree.installed:
        return None
    if source in tree.installed:
        return "but an installed header may include only installed headers"
    if is_under(source, "tools") and is_under(header, "msg"):
        return "but the command may use only the installed headers"
    for folder, ruled_out in MUST_NOT_INCLUDE.items():
        for other in ruled_out:
            if is_under(source, folder) and is_under(header, other):
                return f"but {folder}/ must not know {other}/"
    own = dirname(source)
    below = folders_below(own)
    if below is not None and dirname(header) not in [own, *below]:
        return f"but {dirname(header)}/ is not in a layer below {own}/"
    return None


def check_layers(tree: Tree) -> Iterator[str]:
    for folder in sorted({dirname(source) for source in tree.includes}):
        if folders_below(folder) is None:
            yield f"{folder}/ is in no layer; give it a place in {basename(__file__)}"
    for source, headers in tree.includes.items():
        for header in headers:
            if objection := objection_to_include(tree, source, header):
                yield f"{source} includes {header}, {objection}"


def check_cycles(tree: Tree) -> Iterator[str]:
    """A part that includes its owner, even from its .cc file, closes a cycle."""

    def component(path: str) -> str:
        # X.h and X.cc are one component, unless X.h is installed and so in a layer of its own.
        return path if path in tree.installed else splitext(path)[0]

    included_by: dict[str, list[str]] = defaultdict(list)
    for source, headers in tree.includes.items():
        for part in sorted({component(header) for header in headers} - {component(source)}):
            included_by[part].append(component(source))
    while True:
        try:
            TopologicalSorter(included_by).prepare()
            return
        except CycleError as error:
            cycle: list[str] = error.args[1]
            yield "these include each other: " + " -> ".join(cycle)
            included_by[cycle[1]].remove(cycle[0])  # Break this cycle, to find the next.


def check_names(tree: Tree) -> Iterator[str]:
    by_name = defaultdict(list)
    for source in tree.sources:
        by_name[basename(source)].append(source)
    for name, paths in by_name.items():
        if len(paths) > 1:
            yield f"the name {name} is used more than once: {', '.join(paths)}"


def check_folder_sizes(tree: Tree) -> Iterator[str]:
    sizes = Counter(dirname(source) for source in tree.sources if source not in tree.installed)
    for folder, size in sizes.items():
        if size > MOST_FILES_IN_A_FOLDER:
            yield f"{folder}/ holds {size} source files; sort them into folders of about 25 at most"


def faults_of(repository: Path) -> list[str]:
    tree = read_tree(repository)
    return [*check_layers(tree), *check_cycles(tree), *check_names(tree), *check_folder_sizes(tree)]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(faults_of(Path(sys.argv[1]))) or 0)
