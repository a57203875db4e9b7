#include "daemon/tasks/net/get_task.h"

#include "daemon/base/config/toml_reader.h"
#include "daemon/base/url.h"
#include "daemon/tasks/net/http.h"

namespace mlstack::tasks {

Status RunGet(const std::string& url, const base::Emit& emit) {
  worker::Event event;
  std::string& body = *event.mutable_body();
  const std::string plain = base::WithoutCredentials(url);
  // One attempt: there is a copy to fall back on.
  ASSIGN_OR_RETURN(
      const Response response,
      Http({url}).SendOnce({.url = plain, .sink = [&](const Response&, string_view data) {
                              body.append(data.data(), data.size());
                              return body.size() <= base::kLargestToml
                                         ? absl::OkStatus()
                                         : Failure(StrCat("it is larger than ",
                                                          FormatBytes(base::kLargestToml)),
                                                   "check the configured `url`");
                            }}));
  if (!response.ok())
    return WithHint(Refusal(plain, response.status),
                    "check the configured `url`, with any login in it");
  emit(event);
  return absl::OkStatus();
}

}  // namespace mlstack::tasks
