#pragma once

#include <string>
#include <vector>

#include "daemon/service/wiring.h"
#include "daemon/store/generations/venv.h"

namespace mlstack {

// Brings packages into the store, for one Python.
class Stock {
 public:
  // `bundle` is a folder that holds wheels under their `wheel_sha256`.
  Stock(Context& context, Job& job, const worker::ResolveTask& task, std::string bundle = "");

  // Fetches and unpacks the wheels (not the sources) that are not stored, and sets their hashes and
  // keys. Each is unpacked as soon as it has come. What was finished stays in the store even if the
  // rest fails.
  Status Supply(Packages& packages);

  // Only downloads the file, and sets its hash and size. `configured_url` gives the login for a
  // file that is on no index.
  Status Fetch(v1::Package& package, const std::string& configured_url = "");
  // Stores a wheel that a dead worker built from `package` in `folder`.
  Status AddBuilt(v1::Package& package, const std::string& folder, const std::string& wheel);

  const StoreVariant& variant() const { return variant_; }

 private:
  struct Arrival {
    v1::Package* package;
    std::string path;
  };
  class Arrivals;

  Status Download(const std::vector<v1::Package*>& packages, const worker::Routing& logins,
                  const Observer& observer, const std::function<void(v1::Package&)>& on_arrival);
  Status SupplyOnce(Packages& packages);
  Status Unpack(const std::vector<Arrival>& wheels, const Strings& readable,
                const Observer& observer);

  Context& context_;
  Job& job_;
  const worker::ResolveTask& task_;
  const StoreVariant variant_;
  const std::string bundle_;
};

// The disk space that partial downloads of these packages take.
uint64_t BytesDownloaded(const std::string& folder, const Packages& packages);

// Removes the partial downloads that were touched since `since`, or not for a week.
void TidyDownloads(const std::string& folder, std::time_t since);

}  // namespace mlstack
