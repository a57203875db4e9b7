#include "daemon/change/pipeline/package_fetcher.h"

#include <sys/stat.h>

#include <condition_variable>
#include <deque>

#include "common/base/files.h"
#include "daemon/base/parallel.h"
#include "daemon/base/sha256.h"
#include "daemon/tasks/net/download.h"

namespace mlstack {
namespace {

constexpr size_t kMostUnpackers = 4;
// Starting a worker and a Python costs as much as unpacking a small wheel, so these go together.
constexpr uint64_t kBatchBytes = uint64_t{32} << 20U;
constexpr size_t kBatchWheels = 32;

}  // namespace

// Wheels that wait to be unpacked, and the first failure on either side.
class Stock::Arrivals {
 public:
  void Add(Arrival arrival) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(arrival));
    changed_.notify_one();
  }

  // No more will come.
  void Close(const Status& status) {
    const std::lock_guard lock(mutex_);
    status_.Update(status);
    closed_ = true;
    changed_.notify_all();
  }

  Status status() const {
    const std::lock_guard lock(mutex_);
    return status_;
  }

  // Empty at the end.
  std::vector<Arrival> TakeBatch() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !waiting_.empty(); });
    std::vector<Arrival> batch;
    for (uint64_t bytes = 0; status_.ok() && !waiting_.empty(); waiting_.pop_front()) {
      bytes += waiting_.front().package->size_bytes();
      if (!batch.empty() && (bytes > kBatchBytes || batch.size() == kBatchWheels)) break;
      batch.push_back(std::move(waiting_.front()));
    }
    return batch;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Arrival> waiting_;
  bool closed_ = false;
  Status status_;
};

Stock::Stock(Context& context, Job& job, const worker::ResolveTask& task, std::string bundle)
    : context_(context),
      job_(job),
      task_(task),
      variant_{.abi = task.python().abi(), .build_inputs = task.build_inputs()},
      bundle_(std::move(bundle)) {}

Status Stock::Download(const std::vector<v1::Package*>& packages, const worker::Routing& logins,
                       const Observer& observer,
                       const std::function<void(v1::Package&)>& on_arrival) {
  if (packages.empty()) return absl::OkStatus();
  worker::Task task;
  worker::FetchTask& fetch = *task.mutable_fetch();
  *fetch.mutable_routing() = logins;
  fetch.set_downloads_dir(job_.downloads());
  std::map<std::string, v1::Package*> awaited;
  for (v1::Package* package : packages) {
    *fetch.add_packages() = *package;
    awaited[package->url()] = package;
  }
  const auto on_event = [&](const worker::Event& event) {
    if (event.has_progress()) {
      v1::JobEvent progress;
      *progress.mutable_progress() = event.progress();
      job_.Publish(progress);
    }
    const worker::Fetched& fetched = event.fetched();
    const auto found = awaited.find(fetched.url());
    if (found == awaited.end() || !IsSha256(fetched.sha256())) return;
    v1::Package& package = *found->second;
    if (package.has_sha256() && package.sha256() != fetched.sha256()) return;
    awaited.erase(found);
    package.set_sha256(fetched.sha256());
    package.set_size_bytes(fetched.size());
    on_arrival(package);
  };
  ASSIGN_OR_RETURN(const Scratch scratch, context_.workers->NewScratch());
  RETURN_IF_ERROR(context_.workers->RunTask({.what = "the download",
                                             .scratch = scratch.path(),
                                             .writable = {job_.downloads()},
                                             .network = true,
                                             .deadline = std::chrono::hours(24)},
                                            task, observer, on_event));
  if (awaited.empty()) return absl::OkStatus();
  return Failure(Reason::kInternal, StrCat("the download left out ", awaited.begin()->first));
}

Status Stock::Unpack(const std::vector<Arrival>& wheels, const Strings& readable,
                     const Observer& observer) {
  ASSIGN_OR_RETURN(const Scratch scratch, context_.workers->NewScratch());
  worker::Task task;
  *task.mutable_unpack()->mutable_python() = task_.python();
  for (size_t i = 0; i < wheels.size(); ++i) {
    worker::UnpackTask::Wheel& wheel = *task.mutable_unpack()->add_wheels();
    wheel.set_path(wheels[i].path);
    wheel.set_name(wheels[i].package->name());
    wheel.set_version(wheels[i].package->version());
    wheel.set_destination(JoinPath(scratch.path(), StrCat(i)));
    for (const catalog::Patch& patch : task_.patches()) {
      // A bundle's wheel was patched before it was packed.
      if (patch.package() == wheel.name() && !wheels[i].package->has_wheel_sha256())
        *wheel.add_patches() = patch;
    }
  }
  WorkerSpec spec{.what = "unpacking",
                  .scratch = scratch.path(),
                  .readable = readable,
                  .deadline = std::chrono::hours(2)};
  spec.readable.push_back(PrefixOf(task_.python()));
  Status status = context_.workers->RunTask(spec, task, observer, [](const worker::Event&) {});
  for (size_t i = 0; i < wheels.size(); ++i) {
    v1::Package& package = *wheels[i].package;
    if (status.ok())
      status =
          context_.store->Stage(job_.Summary().id(), scratch.path(), StrCat(i), package, variant_);
    // A download is kept only when the fault lay elsewhere.
    if (BlamesPackages(status) || Is(Reason::kDamaged, status)) {
      DiscardDownload(job_.downloads(), package.url());
    }
  }
  // A damaged wheel that has its index's hash was published so.
  const bool verified = std::ranges::none_of(
      wheels, [](const Arrival& wheel) { return wheel.package->has_members_digest(); });
  return verified && Is(Reason::kDamaged, status) ? WithReason(Reason::kBadPackage, status)
                                                  : status;
}

Status Stock::Supply(Packages& packages) {
  const bool resumes = BytesDownloaded(job_.downloads(), packages) > 0;
  const Status status = SupplyOnce(packages);
  // The part that was here may be what is wrong. It has been discarded.
  return resumes && Is(Reason::kDamaged, status) ? SupplyOnce(packages) : status;
}

Status Stock::SupplyOnce(Packages& packages) {
  Arrivals arrivals;
  std::vector<v1::Package*> missing;
  bool any_bundled = false;
  for (v1::Package& package : packages) {
    if (package.has_store_key()) continue;
    if (bundle_.empty()) package.clear_wheel_sha256();
    any_bundled |= package.has_wheel_sha256();
    if (package.has_wheel_sha256()) {
      arrivals.Add({.package = &package, .path = JoinPath(bundle_, package.wheel_sha256())});
    } else if (!package.built_from_source()) {
      missing.push_back(&package);
    }
  }
  if (missing.empty() && !any_bundled) return absl::OkStatus();
  // The largest take longest to unpack, so they should not come last.
  std::ranges::stable_sort(missing, std::greater<>(), &v1::Package::size_bytes);

  Observer observer = job_.Watch();
  observer.cancelled = [&] { return !job_.CheckCancelled().ok() || !arrivals.status().ok(); };
  const std::string downloads = job_.downloads();
  const size_t threads = 1 + std::max<size_t>(2, Cores(kMostUnpackers));
  ParallelFor(threads, threads, [&](size_t index, size_t) {
    if (index == 0) {
      arrivals.Close(Download(missing, task_.routing(), observer, [&](v1::Package& package) {
        arrivals.Add({.package = &package, .path = DownloadPath(downloads, package.url())});
      }));
      if (arrivals.status().ok()) job_.Step("Unpacking");
      return absl::OkStatus();
    }
    for (auto batch = arrivals.TakeBatch(); !batch.empty(); batch = arrivals.TakeBatch()) {
      if (const Status status = Unpack(batch, {any_bundled ? bundle_ : downloads}, observer);
          !status.ok())
        arrivals.Close(status);
    }
    return absl::OkStatus();
  }).IgnoreError();

  // Until now a crash would have cost only the unpacking. The flush need not write these.
  for (const v1::Package* package : missing) {
    if (package->has_store_key()) DiscardDownload(downloads, package->url());
  }
  Status status = arrivals.status();
  status.Update(context_.store->Commit(job_.Summary().id()));
  return status;
}

Status Stock::Fetch(v1::Package& package, const std::string& configured_url) {
  worker::Routing logins = task_.routing();
  if (!configured_url.empty()) (*logins.mutable_indexes())[package.name()] = configured_url;
  return Download({&package}, logins, job_.Watch(), [](v1::Package&) {});
}

Status Stock::AddBuilt(v1::Package& package, const std::string& folder, const std::string& wheel) {
  RETURN_IF_ERROR(
      Unpack({{.package = &package, .path = JoinPath(folder, wheel)}}, {folder}, job_.Watch()));
  DiscardDownload(job_.downloads(), package.url());
  return context_.store->Commit(job_.Summary().id());
}

uint64_t BytesDownloaded(const std::string& folder, const Packages& packages) {
  uint64_t bytes = 0;
  for (const v1::Package& package : packages) {
    if (struct stat info{}; ::lstat(DownloadPath(folder, package.url()).c_str(), &info) == 0) {
      bytes += static_cast<uint64_t>(info.st_blocks) * 512;
    }
  }
  return bytes;
}

void TidyDownloads(const std::string& folder, std::time_t since) {
  constexpr std::time_t kWeek = std::time_t{7} * 24 * 3600;
  for (const std::string& name : ListDir(folder)) {
    const std::string path = JoinPath(folder, name);
    struct stat info{};
    if (::lstat(path.c_str(), &info) == 0 &&
        (info.st_mtime >= since - 1 || info.st_mtime < since - kWeek)) {
      ::unlink(path.c_str());
    }
  }
}

}  // namespace mlstack
