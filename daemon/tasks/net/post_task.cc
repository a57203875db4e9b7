#include "daemon/tasks/net/post_task.h"

#include "daemon/base/url.h"
#include "daemon/tasks/net/http.h"

namespace mlstack::tasks {

Status RunPost(const worker::PostTask& task) {
  const std::string plain = base::WithoutCredentials(task.url());
  ASSIGN_OR_RETURN(const Response response,
                   Http({task.url()}).SendOnce({.url = plain, .post_json = task.json()}));
  return response.ok() ? absl::OkStatus() : Failure(StrCat(plain, " answered ", response.status));
}

}  // namespace mlstack::tasks
