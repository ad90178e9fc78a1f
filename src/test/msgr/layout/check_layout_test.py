"""Shows on made-up trees that each rule of check_layout.py can fail."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import check_layout

# Each file under src/, with what it includes.
Files = dict[str, list[str]]

SOUND_TREE: Files = {
    "msg/Api.h": [],
    "msg/Api.cc": ["msg/Api.h", "msg/internal/ApiAccess.h"],
    "msg/internal/ApiAccess.h": ["msg/Api.h", "msg/os/Fd.h"],
    "msg/os/Fd.h": ["msg/async/Seam.h"],
    "msg/async/Seam.h": ["msg/Api.h"],
    "msg/async/loop/Loop.h": [],
    "msg/async/posix/Tcp.h": ["msg/async/loop/Loop.h"],
    "msg/async/rdma/device/Nic.h": [],
    "msg/async/protocol/Frame.h": [],
    "msg/async/dispatch/Queue.h": [],
    "msg/async/connection/Owner.h": ["msg/async/connection/Part.h", "msg/async/protocol/Frame.h"],
    "msg/async/connection/Owner.cc": ["msg/async/connection/Owner.h"],
    "msg/async/connection/Part.h": [],
    "tools/Commands.h": ["tools/common/Flags.h"],
    "tools/common/Flags.h": ["msg/Api.h"],
    "test/Helper.h": ["msg/async/connection/Owner.h"],
}


class Layout(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.write("cmake/Install.cmake", "set(headers\n  Api async/Seam)\n")
        self.add(SOUND_TREE)

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def add(self, files: Files) -> None:
        for path, headers in files.items():
            self.write(f"src/{path}", "".join(f'#include "{header}"\n' for header in headers))

    def expect_fault(self, files: Files, words: str) -> None:
        self.add(files)
        faults = check_layout.faults_of(self.root)
        self.assertEqual(len(faults), 1, faults)
        self.assertIn(words, faults[0])

    def test_a_sound_tree_passes(self) -> None:
        self.assertEqual(check_layout.faults_of(self.root), [])

    def test_the_exit_status_tells_of_a_fault(self) -> None:
        command = [sys.executable, check_layout.__file__, str(self.root)]
        self.assertEqual(subprocess.run(command, capture_output=True).returncode, 0)
        self.add({"msg/new/A.h": []})
        self.assertEqual(subprocess.run(command, capture_output=True).returncode, 1)

    def test_an_include_that_points_up(self) -> None:
        self.expect_fault({"msg/os/A.cc": ["msg/async/loop/Loop.h"]}, "not in a layer below")

    def test_an_include_within_a_layer(self) -> None:
        self.expect_fault({"msg/async/address/A.cc": ["msg/async/dispatch/Queue.h"]},
                          "not in a layer below")

    def test_an_include_in_angle_brackets(self) -> None:
        self.write("src/msg/os/A.cc", "#include <vector>\n#include <msg/async/loop/Loop.h>\n")
        self.expect_fault({}, "not in a layer below")

    def test_a_relative_include(self) -> None:
        self.expect_fault({"msg/os/A.cc": ["../async/loop/Loop.h"]}, "not a path from src/")

    def test_the_library_includes_a_test(self) -> None:
        self.expect_fault({"msg/async/A.cc": ["test/Helper.h"]}, "not in a layer below")

    def test_a_folder_with_no_place(self) -> None:
        self.expect_fault({"msg/async/new/A.h": []}, "msg/async/new/ is in no layer")

    def test_an_installed_header_includes_another_kind(self) -> None:
        self.expect_fault({"msg/async/Seam.h": ["msg/async/loop/Loop.h"]},
                          "an installed header may include only")

    def test_a_stack_knows_the_protocol(self) -> None:
        self.expect_fault({"msg/async/rdma/A.cc": ["msg/async/protocol/Frame.h"]},
                          "not in a layer below")

    def test_a_stack_knows_another(self) -> None:
        self.expect_fault({"msg/async/rdma/setup/A.cc": ["msg/async/posix/Tcp.h"]},
                          "must not know msg/async/posix/")

    def test_select_knows_rdma(self) -> None:
        self.expect_fault({"msg/async/select/A.cc": ["msg/async/rdma/device/Nic.h"]},
                          "must not know msg/async/rdma/")

    def test_stats_knows_async(self) -> None:
        self.expect_fault({"msg/stats/A.cc": ["msg/async/loop/Loop.h"]}, "must not know msg/async/")

    def test_the_command_reaches_into_the_library(self) -> None:
        self.expect_fault({"tools/A.cc": ["msg/os/Fd.h"]}, "only the installed headers")

    def test_an_include_that_points_up_in_the_command(self) -> None:
        self.expect_fault({"tools/common/A.cc": ["tools/Commands.h"]}, "not in a layer below")

    def test_a_part_includes_its_owner(self) -> None:
        self.expect_fault({"msg/async/connection/Part.cc": ["msg/async/connection/Owner.h"]},
                          "these include each other")

    def test_every_cycle_is_reported_in_the_order_of_its_includes(self) -> None:
        self.add({f"msg/os/{one}.h": [f"msg/os/{other}.h"]
                  for one, other in zip("ABCXY", "BCAYX")})
        faults = check_layout.faults_of(self.root)
        self.assertEqual(len(faults), 2, faults)
        self.assertIn("msg/os/A -> msg/os/B", "\n".join(faults))

    def test_a_name_used_twice(self) -> None:
        self.expect_fault({"test/Frame.h": []}, "Frame.h is used more than once")

    def test_a_crowded_folder(self) -> None:
        self.add({f"test/unit/{n}.cc": [] for n in range(check_layout.MOST_FILES_IN_A_FOLDER)})
        self.assertEqual(check_layout.faults_of(self.root), [])
        self.expect_fault({"test/unit/OneMore.cc": []}, "test/unit/ holds")


if __name__ == "__main__":
    unittest.main()
