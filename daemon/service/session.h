#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/support/sync_stream.h>

#include <fstream>

#include "common/base/connection.h"
#include "common/base/mlstack_version.h"
#include "daemon/change/commands/commands.h"
#include "daemon/change/upgrade/upgrade.h"
#include "daemon/probes/telemetry/telemetry.h"
#include "daemon/service/gate.h"
#include "daemon/service/queries/generation_queries.h"
#include "daemon/service/queries/health_queries.h"
#include "daemon/service/queries/probe_queries.h"
#include "daemon/service/queries/rules_query.h"
#include "daemon/service/queries/stack_queries.h"

namespace mlstack {

using grpc::ServerContext;
using Events = grpc::ServerWriter<v1::JobEvent>;

inline constexpr size_t kLongestAction = 200;

template <typename Request>
std::string ActionOf(std::string verb, const Request& request) {
  if constexpr (requires { request.components(); }) {
    for (const std::string& name : request.components()) absl::StrAppend(&verb, " ", Folded(name));
  }
  if constexpr (requires { request.names(); }) {
    for (const std::string& name : request.names()) absl::StrAppend(&verb, " ", Folded(name));
  }
  if constexpr (requires { request.level(); }) {
    if (request.has_level()) absl::StrAppend(&verb, " --level ", request.level());
  }
  if constexpr (requires { request.channel(); }) {
    if (!request.channel().empty())
      absl::StrAppend(&verb, " --channel ", Folded(request.channel()));
    for (const std::string& gfx : request.targets())
      absl::StrAppend(&verb, " --target ", Folded(gfx));
  }
  if constexpr (requires { request.generation(); }) {
    if (request.has_generation()) absl::StrAppend(&verb, " ", request.generation());
  }
  if constexpr (requires { request.all_safe(); }) {
    if (request.all_safe()) verb += " --all-safe";
    if (request.scan_only()) verb += " --scan-only";
  }
  if constexpr (requires { request.unseal(); }) {
    if (request.unseal()) verb += " --unseal";
  }
  std::ranges::replace(verb, '\n', ' ');
  verb = Printable(verb.substr(0, kLongestAction));
  if constexpr (requires { request.dry_run(); }) {
    if (request.dry_run()) verb += kDryRunSuffix;
  }
  if constexpr (requires { request.scan_only(); }) {
    if (request.scan_only() && !request.dry_run()) verb += kDryRunSuffix;
  }
  return verb;
}

template <typename Request>
Lane LaneOf(const Request& request) {
  if constexpr (requires { request.scan_only(); }) {
    if (request.scan_only()) return Lane::kPlan;
  }
  if constexpr (requires { request.dry_run(); }) {
    if (request.dry_run()) return Lane::kPlan;
  }
  if (std::is_same_v<Request, v1::FindUpgradeRequest>) return Lane::kPlan;
  if (std::is_same_v<Request, v1::RollbackRequest>) return Lane::kRollback;
  return std::is_same_v<Request, v1::CollectRequest> ? Lane::kAlone : Lane::kChange;
}

// Every handler goes through Guarded, which authorizes, and turns the outcome into gRPC's.
class Session {
 public:
  Session(Context& context, const Caller& caller) : context_(context), caller_(caller) {}

  template <typename Request, typename Reply>
  grpc::Status Read(ServerContext& call, const Request& request, Reply& reply) const {
    return Guarded(call, request, [&]() -> Status {
      ASSIGN_OR_RETURN(reply, AnswerFor(call, request));
      if constexpr (requires { reply.host(); }) *reply.mutable_host() = DescribeHost(context_);
      return absl::OkStatus();
    });
  }

  grpc::Status Watch(ServerContext& call, const v1::WatchHealthRequest& request,
                     grpc::ServerWriter<v1::Health>& reports) const {
    constexpr auto kStep = std::chrono::milliseconds(250);
    constexpr int kStepsBetweenReports = 8;
    return Guarded(call, request, [&] {
      for (int step = 0; !call.IsCancelled(); step = (step + 1) % kStepsBetweenReports) {
        if (step == 0) {
          v1::Health health = context_.monitor->Look()->health;
          *health.mutable_host() = DescribeHost(context_);
          if (!reports.Write(health)) break;
        }
        std::this_thread::sleep_for(kStep);
      }
      return absl::OkStatus();
    });
  }

  template <typename Request, typename Work>
  grpc::Status RunJob(ServerContext& call, const char* verb, const Request& request, Events& events,
                      Work work) const {
    return Guarded(call, request, [&]() -> Status {
      RETURN_IF_ERROR(CheckNotUpgrading(context_));
      RETURN_IF_ERROR(context_.PrepareForJob());
      v1::JobSummary summary;
      if constexpr (requires { request.stack(); }) {
        ASSIGN_OR_RETURN(*summary.mutable_stack(), StackName(request.stack()));
      }
      summary.set_action(ActionOf(verb, request));
      summary.set_uid(caller_.uid);
      const auto run = [&context = context_, request, work](Job& self) -> Status {
        self.SetDownloads(context.DownloadsDir());
        if (!self.beside()) return work(context, request, self);
        ASSIGN_OR_RETURN(const Scratch downloads, context.workers->NewScratch());
        self.SetDownloads(downloads.path());
        return work(context, request, self);
      };
      ASSIGN_OR_RETURN(const auto job, context_.jobs->Submit(summary, LaneOf(request), run));
      Follow(call, *job, events);
      return absl::OkStatus();
    });
  }

  grpc::Status Receive(ServerContext& call, grpc::ServerReader<v1::UploadChunk>& chunks) {
    return Guarded(call, v1::UploadChunk(), [&] {
      RETURN_IF_ERROR(context_.PrepareForJob());
      const std::lock_guard lock(uploads_mutex_);
      UploadReceiver receiver(context_, uploads_);
      for (v1::UploadChunk chunk; chunks.Read(&chunk);) RETURN_IF_ERROR(receiver.Take(chunk));
      return call.IsCancelled() ? Failure(Reason::kCancelled, "cancelled") : receiver.Finish();
    });
  }

  grpc::Status RunImport(ServerContext& call, const v1::ImportRequest& request, Events& events) {
    std::unique_lock lock(uploads_mutex_);
    // The files then last as long as the job does, whatever becomes of the connection.
    auto uploads =
        std::make_shared<Uploads>(request.dry_run() ? uploads_ : std::exchange(uploads_, {}));
    lock.unlock();
    return RunJob(call, "import", request, events,
                  [uploads](Context& context, const v1::ImportRequest& asked, Job& job) {
                    return Import(context, asked, std::exchange(*uploads, {}), job);
                  });
  }

  grpc::Status Attach(ServerContext& call, const v1::AttachRequest& request, Events& events) const {
    return Guarded(call, request, [&]() -> Status {
      uint64_t id = request.job();
      if (id == 0) {
        const auto unfinished = context_.jobs->Unfinished();
        id = unfinished.empty() ? context_.database->LastJobId().value_or(0) : unfinished[0].id();
      }
      const auto job = context_.jobs->Find(id);
      v1::JobEvent end;
      if (!job) {
        ASSIGN_OR_RETURN(*end.mutable_result(), context_.database->GetJob(id));
      }
      if ((job ? job->Summary() : end.result().job()).uid() != caller_.uid) {
        RETURN_IF_ERROR(WithContext(Allows(call, v1::ACCESS_MANAGE_STACKS,
                                           call.client_metadata().contains(kInteractiveHeader)),
                                    StrCat("job ", id, " is another user's")));
      }
      if (job) {
        Follow(call, *job, events);
      } else {
        Replay(id, end, events);
      }
      return absl::OkStatus();
    });
  }

 private:
  template <typename Request>
  auto AnswerFor(ServerContext& /*call*/, const Request& request) const {
    // These read megabytes of stored results.
    if constexpr (std::is_same_v<Request, v1::CompareRequest> ||
                  std::is_same_v<Request, v1::GetResultsRequest>) {
      const auto turn = context_.turns.Take(caller_.uid);
      return Answer(context_, request);
    }
    return Answer(context_, request);
  }

  StatusOr<v1::Health> AnswerFor(ServerContext& call, const v1::GetHealthRequest& request) const {
    if (!request.has_since()) return Answer(context_, request);
    const auto turn = context_.turns.Take(caller_.uid);
    if (call.IsCancelled()) return Failure(Reason::kCancelled, "cancelled");
    return Answer(context_, request);
  }

  StatusOr<v1::Machine> AnswerFor(ServerContext& call, const v1::GetMachineRequest& request) const {
    if (!request.processes()) return DescribeMachine(context_, request, caller_.uid);
    // The bus limits the daemon's connections, of which each question to polkit takes one.
    const auto turn = context_.turns.Take(caller_.uid);
    if (call.IsCancelled()) return Failure(Reason::kCancelled, "cancelled");
    const bool sees_all = Allows(call, v1::ACCESS_VIEW_PROCESSES, false).ok();
    return DescribeMachine(context_, request, sees_all ? std::nullopt : std::optional(caller_.uid));
  }

  StatusOr<v1::ClearedFaults> AnswerFor(ServerContext& /*call*/,
                                        const v1::ClearFaultsRequest& request) const {
    ASSIGN_OR_RETURN(v1::ClearedFaults cleared,
                     context_.monitor->Clear(ToStrings(request.gpus()), caller_.uid));
    *cleared.mutable_health()->mutable_host() = DescribeHost(context_);
    return cleared;
  }

  StatusOr<v1::CancelReply> AnswerFor(ServerContext& /*call*/,
                                      const v1::CancelRequest& request) const {
    RETURN_IF_ERROR(context_.jobs->Cancel(request.job(), caller_.uid));
    return v1::CancelReply();
  }

  StatusOr<v1::Leases> AnswerFor(ServerContext& /*call*/, const v1::LeaseRequest& request) const {
    // Each lease is a flush.
    const auto turn = context_.turns.Take(caller_.uid);
    return ChangeLeases(context_, request, caller_.uid);
  }

  void Replay(uint64_t id, const v1::JobEvent& end, Events& events) const {
    v1::JobEvent event;
    event.set_accepted(id);
    events.Write(event);
    std::ifstream log(context_.jobs->LogPath(id));
    for (std::string line; std::getline(log, line);) {
      event.set_log(Printable(line));
      if (!events.Write(event)) return;
    }
    events.Write(end);
  }

  Status Allows(ServerContext& call, v1::Access access, bool interactive) const {
    return Authorize(access, caller_, ::geteuid(), [&](const std::string& action) {
      return AskPolkit(caller_, action, interactive, [&] { return call.IsCancelled(); });
    });
  }

  grpc::Status Guarded(ServerContext& call, const google::protobuf::Message& request,
                       const std::function<Status()>& handler) const {
    Status status = Allows(call, AccessFor(*request.GetDescriptor()),
                           call.client_metadata().contains(kInteractiveHeader));
    // To ignore an option of a newer client could change what it did not mean to.
    if (status.ok() && !request.GetReflection()->GetUnknownFields(request).empty())
      status = BadInput(StrCat("mlstackd ", kVersion, " is too old for one of these options"),
                        kUpgradeDaemon);
    if (status.ok()) status = handler();
    if (status.ok()) return grpc::Status::OK;
    // Clients drop a reply whose trailers are much larger.
    constexpr size_t kLongestText = 1500;
    const v1::Error error = ToProto(status);
    call.AddTrailingMetadata(kReasonTrailer, error.reason());
    if (error.has_hint())
      call.AddTrailingMetadata(kHintTrailer, error.hint().substr(0, kLongestText));
    return {static_cast<grpc::StatusCode>(error.code()), error.message().substr(0, kLongestText)};
  }

  static void Follow(ServerContext& call, Job& job, Events& events) {
    for (Job::Cursor cursor; !call.IsCancelled();) {
      for (const v1::JobEvent& event : job.Next(cursor, std::chrono::milliseconds(250))) {
        if (!events.Write(event) || event.has_result()) return;
      }
    }
  }

  Context& context_;
  const Caller caller_;
  std::mutex uploads_mutex_;
  Uploads uploads_;
};

}  // namespace mlstack
