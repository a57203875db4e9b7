// One client's connection: who the caller is, and the ways in which its calls are answered. Every
// call goes through Guarded, which authorizes it and turns the outcome into gRPC's status.
#pragma once

#include <grpcpp/grpcpp.h>

#include <functional>
#include <mutex>

#include "daemon/base/bus/caller.h"
#include "daemon/change/commands/uploads.h"
#include "daemon/service/job_launcher.h"
#include "mlstack/v1/access.pb.h"

namespace mlstack::service {

using grpc::ServerContext;
using Events = grpc::ServerWriter<v1::JobEvent>;

class Session {
 public:
  Session(JobLauncher& launcher, const base::Caller& caller)
      : launcher_(launcher), caller_(caller) {}

  uid_t uid() const { return caller_.uid; }
  // With `interactive`, polkit may ask the caller for a password.
  Status Allows(ServerContext& call, v1::Access access, bool interactive) const;
  // Calls `handler` if the caller has the right that the request's RPC declares.
  grpc::Status Guarded(ServerContext& call, const google::protobuf::Message& request,
                       const std::function<Status()>& handler) const;

  // Queues a job, and streams its events until it ends or the client leaves.
  grpc::Status RunJob(ServerContext& call, const google::protobuf::Message& request,
                      const JobTitle& title, const jobs::JobQueue::Work& work,
                      Events& events) const;
  // Follows a job that is in the queue, or replays the log of one that has ended.
  grpc::Status Attach(const jobs::JobQueue& queue, store::Database& database, ServerContext& call,
                      const v1::AttachRequest& request, Events& events) const;

  // Receives files for a later import on this connection.
  grpc::Status Receive(jobs::Workers& workers, ServerContext& call,
                       grpc::ServerReader<v1::UploadChunk>& chunks);
  // Hands those files to a job, so that they outlast the connection. After a dry run they are
  // needed again, so with `keep` the session holds on to them too.
  std::shared_ptr<change::Uploads> TakeUploads(bool keep);

 private:
  JobLauncher& launcher_;
  const base::Caller caller_;
  std::mutex uploads_mutex_;
  change::Uploads uploads_;
};

}  // namespace mlstack::service
