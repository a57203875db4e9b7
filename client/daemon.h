#pragma once

#include <functional>
#include <memory>

#include "common/status.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack {

// The daemon's API, as a client sees it. It connects on first use.
class Daemon {
 public:
  using OnEvent = std::function<void(const v1::JobEvent&)>;

  Daemon();
  ~Daemon();
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;

  StatusOr<v1::Machine> Ask(const v1::GetMachineRequest& request);
  StatusOr<v1::DaemonStatus> Ask(const v1::GetStatusRequest& request);
  StatusOr<v1::ComponentList> Ask(const v1::ListComponentsRequest& request);
  StatusOr<v1::Component> Ask(const v1::GetComponentRequest& request);
  StatusOr<v1::History> Ask(const v1::GetHistoryRequest& request);
  StatusOr<v1::Launch> Ask(const v1::GetLaunchRequest& request);

  // These follow a job to its result, which may hold an error. They ask for a password on a
  // terminal if polkit wants one, and Ctrl-C cancels the job.
  StatusOr<v1::JobResult> Run(const v1::InstallRequest& request, const OnEvent& on_event);
  StatusOr<v1::JobResult> Run(const v1::RemoveRequest& request, const OnEvent& on_event);
  StatusOr<v1::JobResult> Run(const v1::RollbackRequest& request, const OnEvent& on_event);
  StatusOr<v1::JobResult> Run(const v1::VerifyRequest& request, const OnEvent& on_event);

 private:
  class Channel;
  std::unique_ptr<Channel> channel_;
};

}  // namespace mlstack
