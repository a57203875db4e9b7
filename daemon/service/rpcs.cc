#include "daemon/service/rpcs.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>
#include <poll.h>

#include "common/base/connection.h"
#include "daemon/service/session.h"
#include "grpc/health/v1/health.pb.h"
#include "mlstack/v1/health.grpc.pb.h"
#include "mlstack/v1/job.grpc.pb.h"
#include "mlstack/v1/machine.grpc.pb.h"
#include "mlstack/v1/probe.grpc.pb.h"
#include "mlstack/v1/rules.grpc.pb.h"
#include "mlstack/v1/stack.grpc.pb.h"
#include "mlstack/v1/upkeep.grpc.pb.h"

namespace mlstack {
namespace {

constexpr int kMostCallsAtOnce = 8;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define MLSTACK_CALL(Name, Request, Reply, handler)                                           \
  grpc::Status Name(ServerContext* call, const v1::Request* request, Reply* reply) override { \
    return session_.handler(*call, *request, *reply);                                         \
  }
#define MLSTACK_READ(Name, Reply) MLSTACK_CALL(Name, Name##Request, v1::Reply, Read)
#define MLSTACK_JOB(Name, verb)                                                            \
  grpc::Status Name(ServerContext* call, const v1::Name##Request* request, Events* events) \
      override {                                                                           \
    return session_.RunJob(*call, verb, *request, *events, mlstack::Name);                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

template <typename Service>
class ServiceOf : public Service::Service {
 public:
  explicit ServiceOf(Session& session) : session_(session) {}

 protected:
  Session& session_;
};

struct MachineCalls final : ServiceOf<v1::MachineService> {
  using ServiceOf::ServiceOf;
  MLSTACK_READ(GetMachine, Machine)
};

struct RulesCalls final : ServiceOf<v1::RulesService> {
  using ServiceOf::ServiceOf;
  MLSTACK_READ(GetRules, Rules)
};

struct HealthCalls final : ServiceOf<v1::HealthService> {
  using ServiceOf::ServiceOf;
  MLSTACK_READ(GetHealth, Health)
  MLSTACK_READ(GetMetrics, Metrics)
  MLSTACK_CALL(WatchHealth, WatchHealthRequest, grpc::ServerWriter<v1::Health>, Watch)
  MLSTACK_READ(ClearFaults, ClearedFaults)
};

struct ProbeCalls final : ServiceOf<v1::ProbeService> {
  using ServiceOf::ServiceOf;
  MLSTACK_JOB(Diagnose, "diag")
  MLSTACK_JOB(Bench, "bench")
  MLSTACK_READ(ListBenchmarks, BenchmarkList)
  MLSTACK_READ(Compare, Comparison)
  MLSTACK_READ(GetResults, Results)
  MLSTACK_READ(GetTelemetry, Telemetry)
  MLSTACK_READ(SetTelemetry, Telemetry)
};

struct JobCalls final : ServiceOf<v1::JobService> {
  using ServiceOf::ServiceOf;
  MLSTACK_READ(Cancel, CancelReply)
  MLSTACK_READ(ListJobs, JobList)
  MLSTACK_CALL(Attach, AttachRequest, Events, Attach)
};

struct StackCalls final : ServiceOf<v1::StackService> {
  using ServiceOf::ServiceOf;
  MLSTACK_READ(GetStatus, DaemonStatus)
  MLSTACK_READ(ListComponents, ComponentList)
  MLSTACK_READ(GetComponent, Component)
  MLSTACK_READ(GetHistory, History)
  MLSTACK_READ(GetLaunch, Launch)
  MLSTACK_CALL(FindRoute, RouteRequest, v1::Route, Read)
  MLSTACK_JOB(InstallSystem, "install in the system")
  MLSTACK_JOB(Install, "install")
  MLSTACK_JOB(Remove, "remove")
  MLSTACK_JOB(Rollback, "rollback")
  MLSTACK_JOB(Verify, "verify")
};

struct UpkeepCalls final : ServiceOf<v1::UpkeepService> {
  using ServiceOf::ServiceOf;
  MLSTACK_READ(Pin, Pins)
  MLSTACK_READ(Diff, Difference)
  MLSTACK_READ(Export, Exported)
  MLSTACK_READ(Lease, Leases)
  MLSTACK_JOB(Update, "update")
  MLSTACK_JOB(Collect, "gc")
  MLSTACK_JOB(Repair, "repair")
  MLSTACK_JOB(RefreshCatalog, "refresh")
  MLSTACK_JOB(ExportForWindows, "export for Windows")
  MLSTACK_JOB(FindUpgrade, "upgrade --dry-run")
  MLSTACK_JOB(StartUpgrade, "upgrade")
  MLSTACK_READ(GetUpgrade, Upgrade)
  MLSTACK_CALL(Import, ImportRequest, Events, RunImport)
  grpc::Status Upload(ServerContext* call, grpc::ServerReader<v1::UploadChunk>* chunks,
                      v1::Uploaded* /*reply*/) override {
    return session_.Receive(*call, *chunks);
  }
};

}  // namespace

void InitGrpc() {
  // Never undone, so that the library does not start and stop with each server.
  grpc_init();
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

void ServeSession(Context& context, UniqueFd connection, const Caller& caller, int stop) {
  Session session(context, caller);
  MachineCalls machines(session);
  StackCalls stacks(session);
  JobCalls jobs(session);
  UpkeepCalls upkeep(session);
  HealthCalls health(session);
  RulesCalls rules(session);
  ProbeCalls probes(session);
  grpc::ServerBuilder builder;
  builder.RegisterService(&machines).RegisterService(&stacks).RegisterService(&jobs);
  builder.RegisterService(&health).RegisterService(&upkeep).RegisterService(&rules);
  builder.RegisterService(&probes);
  builder.SetMaxReceiveMessageSize(kMostRequestBytes);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostCallsAtOnce);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  const UniqueFd watched(::fcntl(connection.get(), F_DUPFD_CLOEXEC, 0));
  if (!server || !watched) return;
  for (const char* service :
       {v1::MachineService::service_full_name(), v1::StackService::service_full_name(),
        v1::JobService::service_full_name(), v1::HealthService::service_full_name(),
        v1::UpkeepService::service_full_name(), v1::RulesService::service_full_name(),
        v1::ProbeService::service_full_name()}) {
    server->GetHealthCheckService()->SetServingStatus(service, true);
  }
  grpc::AddInsecureChannelFromFd(server.get(), connection.release());

  std::array<pollfd, 2> polled = {pollfd{.fd = watched.get(), .events = POLLRDHUP},
                                  pollfd{.fd = stop, .events = POLLIN}};
  while (::poll(polled.data(), polled.size(), -1) < 0 && errno == EINTR) {
  }
  // A client that is still there gets a moment to hear how its job ended.
  server->Shutdown(std::chrono::system_clock::now() +
                   std::chrono::milliseconds(polled[0].revents != 0 ? 0 : 500));
}

}  // namespace mlstack
