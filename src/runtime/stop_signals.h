#pragma once

#include <csignal>
#include <vector>

#include "packrun/base/units.h"

// Catches and counts the signals that stop a run, and wakes the thread that handles them.
namespace packrun::runtime {

/// The process's eventfd. Any thread or signal handler can make it readable, and one thread waits for it.
namespace wakeup {
int fd();
void notify();
/// Whether notify() was called since the last consume(). Call it before checking for new work.
bool consume();
/// Sleeps until notify() is called or `longest` has passed, and consumes the notification.
void wait(Duration longest);
}  // namespace wakeup

/// Blocks stop signals in the calling thread, and in threads and programs that it starts.
void block_stop_signals();
/// From now on a stop signal is noted and calls wakeup::notify(). A third SIGINT ends the process.
void catch_stop_signals();

/// How a stop signal reached this process. One that arrives by several paths counts once.
enum class SignalPath { direct, supervisor, sleeper };
void note_stop_signal(int signal, SignalPath path);

bool has_had_stop_signal();
/// The signals noted since the last call. For the thread that waits for wakeup::fd().
std::vector<int> take_stop_signals();

}  // namespace packrun::runtime
