#include "test/msgr/sim/scenario/Troubles.h"

#include <utility>

namespace msgr::sim {

void Troubles::run() {
  aim_at_handshakes();
  const std::vector<Action> actions = choose_actions();
  for (uint64_t left = 20 + dice_.below(50); left > 0 && dice_.failure().empty(); --left) {
    if (SimNode& node = world_.any_node(); node.running()) {
      (this->*dice_.pick(actions))(node);
    }
    if (!dice_.one_in(3)) {
      dice_.run_for(
          dice_.up_to(dice_.one_in(2) ? world_.pace() : 4 * network_.weather.max_latency));
    }
  }
}

/// Timed faults seldom hit a handshake.
void Troubles::aim_at_handshakes() {
  if (dice_.one_in(2)) {
    network_.on_dial = [this](SocketEnd& dialler) {
      if (dice_.one_in(3)) {
        (dice_.one_in(2) ? dialler : dialler.peer()).cut_after(dice_.below(600));
      }
    };
  }
  const bool stalls = dice_.one_in(2);
  const bool flips = dice_.one_in(4);
  network_.hold = [this, stalls, flips](SocketEnd& writer, const WireFrame& frame) {
    if (stalls && frame.tag >= Tag::client_ident && frame.tag <= Tag::wait && dice_.one_in(3)) {
      writer.stall(dice_.up_to(dice_.one_in(2) ? 2s : 8 * world_.pace()));
      if (dice_.one_in(2)) {
        dice_.after(dice_.up_to(1ms), [this, &writer] { writer.cut_this_end(world_.notice()); });
      }
    }
    // The banner most of all, since it has no checksum.
    if (flips &&
        (frame.tag == Tag::banner ? dice_.one_in(4) : frame.tag <= Tag::wait && dice_.one_in(32))) {
      const size_t offset = frame.begin + dice_.below(frame.end - frame.begin);
      const auto bit = static_cast<unsigned>(dice_.below(8));
      // Not the one that offers calls: the reader could only believe it.
      if (!world_.has_calls() || offset != 17 || bit != 2) {
        writer.flip(offset, bit);
      }
    }
    return false;
  };
}

SocketEnd* Troubles::any_endpoint(SimNode& node) {
  std::vector<SocketEnd*> ends = network_.ends_of(node.process());
  std::erase_if(ends, [](const SocketEnd* end) { return !end->open(); });
  return ends.empty() ? nullptr : dice_.pick(ends);
}

std::vector<Troubles::Action> Troubles::choose_actions() {
  std::vector<Action> actions{&Troubles::dial_and_send, &Troubles::dial_and_send, &Troubles::send,
                              &Troubles::send, &Troubles::dial_both_ways};
  if (world_.has_calls()) {
    actions.insert(actions.end(), {&Troubles::calls, &Troubles::calls, &Troubles::calls,
                                   &Troubles::stream, &Troubles::quorum});
  }
  if (world_.has_expiries()) {
    actions.push_back(&Troubles::withdraw);
  }
  for (const Action action :
       {&Troubles::cut, &Troubles::cut, &Troubles::cut_one_end, &Troubles::cut_and_race,
        &Troubles::stall, &Troubles::partition, &Troubles::slow_down, &Troubles::freeze,
        &Troubles::crash, &Troubles::ask_and_crash, &Troubles::restart, &Troubles::mark_down,
        &Troubles::close_gently, &Troubles::pause, &Troubles::hold, &Troubles::send_from_worker,
        &Troubles::keepalive, &Troubles::act_in_callback}) {
    if (dice_.one_in(3)) {
      actions.insert(actions.end(), dice_.one_in(4) ? 3 : 1, action);
    }
  }
  return actions;
}

/// Ends a trouble after a while, unless heal() has done so by then.
void Troubles::later(Task remedy) {
  dice_.after(dice_.up_to(dice_.one_in(4) ? 8s : 8 * world_.pace()),
              [this, remedy = std::move(remedy)] {
                if (!healed_) {
                  remedy();
                }
              });
}

void Troubles::dial_and_send(SimNode& node) { world_.send_to(node, world_.other_than(node)); }

void Troubles::dial_both_ways(SimNode& node) {
  SimNode& other = world_.other_than(node);
  world_.send_to(node, other);
  world_.send_to(other, node);
}

void Troubles::send(SimNode& node) {
  if (const ConnectionRef connection = world_.any_connection(node)) {
    world_.send_burst(node, connection);
  }
}

void Troubles::send_from_worker(SimNode& node) {
  if (const ConnectionRef connection = world_.any_connection(node)) {
    Task task = [this, &node, connection] { world_.send_burst(node, connection); };
    if (dice_.one_in(2)) {
      connection->post(std::move(task));
    } else {
      connection->post_after(dice_.up_to(world_.pace()), std::move(task));
    }
  }
}

void Troubles::withdraw(SimNode& node) {
  if (const ConnectionRef connection = world_.any_connection(node)) {
    Task task = [this, &node, connection] {
      world_.send_burst(node, connection);
      node.withdraw(connection, dice_.up_to(World::kTags));
    };
    if (dice_.one_in(2)) {
      connection->post(std::move(task));
    } else {
      task();
    }
  }
}

void Troubles::act_in_callback(SimNode& node) {
  node.in_next_callback([this, &node](const ConnectionRef& connection) {
    if (healed_) {
      return;
    }
    if (dice_.one_in(2)) {
      world_.send_burst(node, connection);
      dial_and_send(node);
      calls(node);
    } else if (dice_.one_in(2)) {
      node.mark_down(connection);
    } else if (dice_.one_in(2)) {
      node.close_after_flush(connection);
    } else {
      restart(node);
    }
  });
}

void Troubles::keepalive(SimNode& node) {
  if (const ConnectionRef connection = world_.any_connection(node)) {
    dice_.trace("{}: send_keepalive", cluster_.oracle.find(connection)->name());
    connection->send_keepalive();
  }
}

void Troubles::cut(SimNode& node) {
  if (SocketEnd* end = any_endpoint(node)) {
    end->cut();
  }
}

void Troubles::cut_one_end(SimNode& node) {
  if (SocketEnd* end = any_endpoint(node)) {
    end->stall(dice_.up_to(2s));
    end->cut_this_end(world_.notice());
  }
}

void Troubles::cut_and_race(SimNode& node) {
  if (SocketEnd* end = any_endpoint(node)) {
    SimNode& other = cluster_[end->peer().host()];
    end->cut();
    world_.send_to(node, other);
    world_.send_to(other, node);
  }
}

void Troubles::stall(SimNode& node) {
  if (SocketEnd* end = any_endpoint(node)) {
    end->stall(dice_.up_to(8s));
  }
}

void Troubles::partition(SimNode& node) {
  const Host other = world_.other_than(node).host();
  if (dice_.one_in(3)) {
    network_.block_dials(node.host(), other);
  } else {
    network_.block(node.host(), other);
    if (dice_.one_in(2)) {
      network_.block(other, node.host());
    }
  }
  later([this] { network_.heal(); });
}

void Troubles::slow_down(SimNode& node) {
  const Host other = world_.other_than(node).host();
  network_.slow_down(node.host(), other, 100 + dice_.up_to(10 * world_.max_data_bytes()));
  later([this] { network_.heal(); });
}

void Troubles::freeze(SimNode& node) {
  const size_t index = dice_.below(node.spec().workers);
  dice_.trace("{}/{} freezes", node.process().name(), index);
  SimWorker& worker = *node.process().workers()[index];
  worker.set_frozen(true);
  later([&worker] { worker.set_frozen(false); });
}

void Troubles::crash(SimNode& node) {
  node.kill(world_.notice());
  revive_later(node);
}

/// Its next life dials while the reply to this one may still be queued.
void Troubles::ask_and_crash(SimNode& node) {
  SimNode& other = world_.other_than(node);
  if (World::can_dial(node, other)) {
    world_.send(node, world_.connect(node, other), {.wants_reply = true});
    dice_.run_for(dice_.up_to(2 * network_.weather.max_latency));
  }
  if (node.running()) {
    node.kill(world_.notice());
    if (dice_.run_until([&] { return node.reap(); }, 1s)) {
      world_.send_to(cluster_.revive(node.id()), other);
    }
  }
}

void Troubles::restart(SimNode& node) {
  node.shutdown();
  revive_later(node);
}

void Troubles::revive_later(SimNode& node) {
  later([this, &node] {
    if (node.reap()) {
      cluster_.revive(node.id());
    } else {
      revive_later(node);
    }
  });
}

void Troubles::mark_down(SimNode& node) {
  if (dice_.one_in(5)) {
    node.mark_down_all();
  } else if (const ConnectionRef connection = world_.any_connection(node)) {
    node.mark_down(connection);
  }
}

void Troubles::close_gently(SimNode& node) {
  if (const ConnectionRef connection = world_.any_connection(node); connection && dice_.one_in(2)) {
    node.close_after_flush(connection);
  } else if (connection) {
    node.mark_disposable(connection);
  }
}

void Troubles::pause(SimNode& node) {
  if (const ConnectionRef connection = world_.any_connection(node); connection && dice_.one_in(2)) {
    node.pause(connection);
  } else {
    node.pause_in_next_handler();
  }
  later([&node] { node.resume(); });
}

void Troubles::hold(SimNode& node) {
  node.hold_messages();
  later([&node] { node.release_messages(); });
}

void Troubles::heal() {
  healed_ = true;
  network_.on_dial = {};
  network_.hold = {};
  network_.heal();
  for (NodeId id = 0; id < cluster_.size(); ++id) {
    SimNode& node = cluster_[id];
    node.process().set_frozen(false);
    node.resume();
    node.release_messages();
    if (!node.running() && dice_.run_until([&] { return node.reap(); }, 1s)) {
      cluster_.revive(id);
    }
  }
}

}  // namespace msgr::sim
