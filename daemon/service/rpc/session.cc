#include "daemon/service/rpc/session.h"

#include <fstream>

#include "common/base/connection.h"
#include "common/base/mlstack_version.h"
#include "daemon/service/authorize.h"

namespace mlstack::service {
namespace {

bool IsInteractive(const ServerContext& call) {
  return call.client_metadata().contains(kInteractiveHeader);
}

void Follow(ServerContext& call, jobs::Job& job, Events& events) {
  for (jobs::Job::Cursor cursor; !call.IsCancelled();) {
    for (const v1::JobEvent& event : job.Next(cursor, std::chrono::milliseconds(250))) {
      if (!events.Write(event) || event.has_result()) return;
    }
  }
}

void Replay(uint64_t id, const std::string& log_path, const v1::JobEvent& end, Events& events) {
  v1::JobEvent event;
  event.set_accepted(id);
  events.Write(event);
  std::ifstream log(log_path);
  for (std::string line; std::getline(log, line);) {
    event.set_log(Printable(line));
    if (!events.Write(event)) return;
  }
  events.Write(end);
}

}  // namespace

Status Session::Allows(ServerContext& call, v1::Access access, bool interactive) const {
  return Authorize(access, caller_, ::geteuid(), [&](const std::string& action) {
    return base::AskPolkit(caller_, action, interactive, [&] { return call.IsCancelled(); });
  });
}

grpc::Status Session::Guarded(ServerContext& call, const google::protobuf::Message& request,
                              const std::function<Status()>& handler) const {
  Status status = Allows(call, AccessFor(*request.GetDescriptor()), IsInteractive(call));
  // Ignoring a newer client's option could make a change that the user did not ask for.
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

grpc::Status Session::RunJob(ServerContext& call, const google::protobuf::Message& request,
                             const JobTitle& title, const jobs::JobQueue::Work& work,
                             Events& events) const {
  return Guarded(call, request, [&]() -> Status {
    ASSIGN_OR_RETURN(const auto job, launcher_.Submit(title, caller_.uid, work));
    Follow(call, *job, events);
    return absl::OkStatus();
  });
}

grpc::Status Session::Attach(const jobs::JobQueue& queue, store::Database& database,
                             ServerContext& call, const v1::AttachRequest& request,
                             Events& events) const {
  return Guarded(call, request, [&]() -> Status {
    uint64_t id = request.job();
    if (id == 0) {
      const auto unfinished = queue.Unfinished();
      id = unfinished.empty() ? database.LastJobId().value_or(0) : unfinished[0].id();
    }
    const auto job = queue.Find(id);
    v1::JobEvent end;
    if (!job) {
      ASSIGN_OR_RETURN(*end.mutable_result(), database.GetJob(id));
    }
    if ((job ? job->Summary() : end.result().job()).uid() != caller_.uid) {
      RETURN_IF_ERROR(WithContext(Allows(call, v1::ACCESS_MANAGE_STACKS, IsInteractive(call)),
                                  StrCat("job ", id, " is another user's")));
    }
    job ? Follow(call, *job, events) : Replay(id, queue.LogPath(id), end, events);
    return absl::OkStatus();
  });
}

grpc::Status Session::Receive(jobs::Workers& workers, ServerContext& call,
                              grpc::ServerReader<v1::UploadChunk>& chunks) {
  return Guarded(call, v1::UploadChunk(), [&] {
    RETURN_IF_ERROR(launcher_.Prepare());
    const std::lock_guard lock(uploads_mutex_);
    change::UploadReceiver receiver(workers, uploads_);
    for (v1::UploadChunk chunk; chunks.Read(&chunk);) RETURN_IF_ERROR(receiver.Take(chunk));
    return call.IsCancelled() ? Failure(Reason::kCancelled, "cancelled") : receiver.Finish();
  });
}

std::shared_ptr<change::Uploads> Session::TakeUploads(bool keep) {
  const std::lock_guard lock(uploads_mutex_);
  return std::make_shared<change::Uploads>(keep ? uploads_ : std::exchange(uploads_, {}));
}

}  // namespace mlstack::service
