#include "daemon/tasks/resolve/gateway.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <microhttpd.h>
#include <nlohmann/json.hpp>
#include <sys/random.h>

#include "common/python/requirement.h"

namespace mlstack::tasks {
namespace {

MHD_Result OnRequest(void* gateway, MHD_Connection* connection, const char* path,
                     const char* /*method*/, const char* /*version*/, const char* /*upload*/,
                     size_t* /*upload_size*/, void** state) {
  // Answering before the second call would close the connection.
  if (std::exchange(*state, gateway) == nullptr) return MHD_YES;
  Gateway::Reply reply = static_cast<Gateway*>(gateway)->Answer(path);
  MHD_Response* response =
      MHD_create_response_from_buffer(reply.body.size(), reply.body.data(), MHD_RESPMEM_MUST_COPY);
  MHD_add_response_header(response, "Content-Type", "application/vnd.pypi.simple.v1+json");
  MHD_add_response_header(response, "Cache-Control", "no-store");
  const MHD_Result result = MHD_queue_response(connection, reply.status, response);
  MHD_destroy_response(response);
  return result;
}

std::string Page(const std::string& name, const std::vector<Projects::Release>& releases) {
  auto files = nlohmann::json::array();
  for (const Projects::Release& release : releases) {
    const std::string filename = StrCat(absl::StrReplaceAll(name, {{"-", "_"}}), "-",
                                        release.version.ToString(), "-py3-none-any.whl");
    files.push_back({{"filename", filename},
                     {"url", StrCat(files.size(), "/", filename)},
                     {"hashes", nlohmann::json::object()},
                     {"core-metadata", true},
                     {"yanked", release.yanked}});
  }
  return nlohmann::json{{"meta", {{"api-version", "1.0"}}}, {"name", name}, {"files", files}}
      .dump();
}

}  // namespace

StatusOr<std::unique_ptr<Gateway>> Gateway::Start(Projects& projects) {
  std::unique_ptr<Gateway> gateway(new Gateway(projects));
  std::string random(16, '\0');
  if (::getrandom(random.data(), random.size(), 0) < 0) return ErrnoError("cannot make a secret");
  gateway->secret_ = absl::BytesToHexString(random);

  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  gateway->server_ = MHD_start_daemon(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr,
      nullptr, OnRequest, gateway.get(), MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_END);
  if (gateway->server_ == nullptr) return ErrnoError("the resolver cannot listen on 127.0.0.1");
  const uint16_t port = MHD_get_daemon_info(gateway->server_, MHD_DAEMON_INFO_BIND_PORT)->port;
  gateway->index_url_ = StrCat("http://127.0.0.1:", port, "/", gateway->secret_, "/");
  return gateway;
}

Gateway::~Gateway() {
  if (server_ != nullptr) MHD_stop_daemon(server_);
}

Status Gateway::first_failure() const {
  const std::lock_guard lock(mutex_);
  return first_failure_;
}

// The paths are /SECRET/NAME/ and /SECRET/NAME/NUMBER/FILE.metadata.
Gateway::Reply Gateway::Answer(string_view path) {
  const Strings parts = absl::StrSplit(path, absl::MaxSplits('/', 3));
  if (parts.size() != 4 || parts[1] != secret_ || RequiredName(parts[2]) != parts[2]) return {};
  auto reply = Serve(parts[2], parts[3]);
  if (reply.ok()) return *std::move(reply);
  const std::lock_guard lock(mutex_);
  first_failure_.Update(reply.status());
  // uv would retry a 5xx, and take a 404 as a reason to try an older version.
  return {.status = 400};
}

StatusOr<Gateway::Reply> Gateway::Serve(const std::string& name, string_view file) {
  ASSIGN_OR_RETURN(std::vector<Projects::Release> * releases, projects_.Releases(name));
  if (releases->empty()) return Reply();
  if (file.empty()) return Reply{.status = 200, .body = Page(name, *releases)};
  const auto number = ParseUnsigned(file.substr(0, file.find('/')));
  if (!number || *number >= releases->size() || !absl::EndsWith(file, ".metadata")) return Reply();
  ASSIGN_OR_RETURN(std::string metadata, projects_.Metadata((*releases)[*number]));
  return Reply{.status = 200, .body = std::move(metadata)};
}

}  // namespace mlstack::tasks
