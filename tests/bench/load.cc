// Polls the daemon at MLSTACK_SOCKET from many connections at once, and prints the count of
// errors and the times of the answers.

#include <absl/strings/str_format.h>

#include <atomic>
#include <thread>

#include "client/rpc/daemon.h"
#include "common/base/text.h"

namespace mlstack {
namespace {

Status AskOne(Daemon& daemon, size_t turn) {
  switch (turn % 4) {
    case 0:
      return daemon.Ask(v1::GetHealthRequest()).status();
    case 1:
      return daemon.Ask(v1::GetMetricsRequest()).status();
    case 2:
      return daemon.Ask(v1::GetMachineRequest()).status();
    default:
      return daemon.Ask(v1::GetStatusRequest()).status();
  }
}

void Load(size_t clients, size_t requests) {
  // Each connects again after this many.
  constexpr size_t kPerConnection = 50;
  using Clock = std::chrono::steady_clock;
  std::vector<double> milliseconds(requests);
  std::atomic<size_t> next = 0;
  std::atomic<size_t> errors = 0;
  const auto poll = [&] {
    while (next < requests) {
      Daemon daemon({.may_start = false});
      for (size_t asked = 0, turn = 0; asked < kPerConnection && (turn = next++) < requests;
           ++asked) {
        const auto begun = Clock::now();
        errors += AskOne(daemon, turn).ok() ? 0 : 1;
        milliseconds[turn] =
            std::chrono::duration<double, std::milli>(Clock::now() - begun).count();
      }
    }
  };
  const auto start = Clock::now();
  std::vector<std::jthread> threads(clients);
  for (std::jthread& thread : threads) thread = std::jthread(poll);
  threads.clear();
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  std::ranges::sort(milliseconds);
  absl::PrintF("%d errors, %.0f a second, median %.0f ms, 99th percentile %.0f ms", errors.load(),
               static_cast<double>(requests) / seconds, milliseconds[requests / 2],
               milliseconds[requests * 99 / 100]);
}

}  // namespace
}  // namespace mlstack

int main(int argc, char** argv) {  // NOLINT(*-exception-escape)
  if (argc != 3) return 2;
  mlstack::Load(mlstack::ParseUnsigned(argv[1]).value(), mlstack::ParseUnsigned(argv[2]).value());
  return 0;
}
