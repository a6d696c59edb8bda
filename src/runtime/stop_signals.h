#pragma once

#include <array>
#include <csignal>
#include <vector>

#include "packrun/base/units.h"

namespace packrun::runtime {

constexpr std::array<int, 3> kStopSignals{SIGTERM, SIGINT, SIGUSR1};

/// A descriptor that any thread, or a signal handler, can make readable. There is one per process, and
/// one thread waits for it.
namespace doorbell {
int descriptor();
void ring();
/// Whether it has rung since the last answer. Call before looking at whatever a ring may announce.
bool answer();
/// Sleeps until it rings or `longest` has passed, and answers it.
void wait(Duration longest);
}  // namespace doorbell

/// Holds stop signals back in the calling thread, and in threads and programs that it starts.
void block_stop_signals();
/// From now on a stop signal is noted and rings the doorbell. A third SIGINT ends the process.
void catch_stop_signals();

/// One signal may arrive by several ways at once, and then counts once.
enum class SignalPath { direct, supervisor, sleeper };
void note_stop_signal(int signal, SignalPath path);

/// The signals noted since the last call. For the thread that waits for the doorbell.
std::vector<int> take_stop_signals();

}  // namespace packrun::runtime
