#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "msg/async/Worker.h"

namespace msgr::test {

/// A worker that is ready to run tasks. Both functions are called on the test's thread.
struct RunningWorker {
  std::shared_ptr<Worker> worker{};
  /// Stops the worker for good. It is called once, after every handle has been destroyed.
  std::function<void()> stop{};
  /// Only for a loop that has no thread of its own; called again and again while a test waits.
  /// Runs the loop as an application would, and gives up waiting for work after about 10 ms.
  std::function<void()> drive{};
};

/// A kind of Worker that the contract suite examines.
struct WorkerSubject {
  /// Ends the names of its tests: letters, digits and underscores.
  std::string name{};
  /// Called once for each test. It may throw.
  std::function<RunningWorker()> start{};
};

/// The program that links the suite defines this. Every test runs on each subject.
std::vector<WorkerSubject> worker_contract_subjects();

inline std::ostream& operator<<(std::ostream& out, const WorkerSubject& subject) {
  return out << subject.name;
}

}  // namespace msgr::test
