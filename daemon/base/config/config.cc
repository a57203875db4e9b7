#include "daemon/base/config/config.h"

#include <absl/strings/str_split.h>
#include <pwd.h>

#include <array>
#include <filesystem>

#include "common/base/files.h"
#include "daemon/base/config/health_config.h"
#include "daemon/base/ed25519.h"
#include "daemon/base/url.h"

namespace mlstack::base {
namespace {

constexpr uint32_t kConfigFormat = 1;

constexpr std::array kCertificateVariables = {"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE",
                                              "REQUESTS_CA_BUNDLE", "PIP_CERT"};
constexpr std::array kOtherNetworkVariables = {"http_proxy",
                                               "https_proxy",
                                               "all_proxy",
                                               "no_proxy",
                                               "HTTP_PROXY",
                                               "HTTPS_PROXY",
                                               "ALL_PROXY",
                                               "NO_PROXY",
                                               "UV_DEFAULT_INDEX",
                                               "UV_INDEX_URL",
                                               "PIP_INDEX_URL",
                                               "UV_PYTHON_INSTALL_MIRROR",
                                               "UV_PYTHON_DOWNLOADS_JSON_URL"};

void MakeAbsolute(std::string& path, const std::string& file, const std::string& otherwise = "") {
  if (path.empty()) {
    path = otherwise;
    return;
  }
  if (const auto home = GetVariable("HOME"); home && path.starts_with("~/")) {
    path = JoinPath(*home, path.substr(2));
  }
  std::error_code ignored;
  path = (std::filesystem::absolute(file, ignored).parent_path() / path).lexically_normal();
  if (path.size() > 1 && path.back() == '/') path.pop_back();
}

Status CheckValues(const Config& config, const Origins& origins) {
  if (!config.pypi_index().empty() && !IsIndexUrl(config.pypi_index()))
    return origins.Error("pypi_index", "is not an http or https URL", kIndexUrlHint);
  const RemoteCatalogConfig& remote = config.remote_catalog();
  for (const auto& [key, url] : {std::pair{"remote_catalog.url", remote.url()},
                                 {"upgrade.url", config.upgrade().url()},
                                 {"telemetry.url", config.telemetry().url()}}) {
    if (url.empty() || (IsWebUrl(url) && OriginOf(url).starts_with("https:"))) continue;
    return origins.Error(key, "is not an https URL", "write it like \"https://host/path\"");
  }
  if (config.probes().hang_s() == 0)
    return origins.Error("probes.hang_s", "must be at least 1", "remove it to use the default");
  for (const auto& [key, url, keys] :
       {std::tuple{"remote_catalog.keys", remote.url(), remote.keys()},
        {"upgrade.keys", config.upgrade().url(), config.upgrade().keys()}}) {
    if (url.empty() || (!keys.empty() && std::ranges::all_of(keys, IsPublicKey))) continue;
    return origins.Error(key, "must list the public keys that sign what is at `url`",
                         "give each as `mlstack-catalog keygen` printed it");
  }
  if (config.state_dir().find_first_of(":\n") != std::string::npos) {
    return origins.Error("state_dir", "holds a colon or a line break, which PATH cannot carry",
                         "choose another folder");
  }
  if (const std::string& user = config.worker_user(); !user.empty() && user != kDefaultWorkerUser) {
    const passwd* account = ::getpwnam(user.c_str());
    if (account == nullptr || account->pw_uid == 0 || account->pw_gid == 0) {
      return origins.Error("worker_user",
                           StrCat("names ", user, ", which is no unprivileged user here"),
                           "name an account without root's user and group, or remove the key");
    }
  }
  const std::map<std::string, std::string> must_exist = {{"sysroot", config.sysroot()},
                                                         {"uv", config.uv()},
                                                         {"python", config.python()},
                                                         {"ca_bundle", config.ca_bundle()}};
  for (const auto& [key, path] : must_exist) {
    if (!path.empty() && !Exists(path)) {
      return origins.Error(key, StrCat("names ", path, ", which does not exist"),
                           "correct the path, or remove the key to use the default");
    }
  }
  return absl::OkStatus();
}

}  // namespace

StatusOr<Config> ParseConfig(string_view text, const std::string& file, const Locations& defaults) {
  Config config;
  config.add_catalog_dirs(defaults.catalog_dir);
  *config.mutable_health() = DefaultHealthConfig();
  config.mutable_gc()->set_keep(3);
  ProbeConfig& probes = *config.mutable_probes();
  probes.set_hang_s(60);
  // Half of what one lane of PCIe 1 carries, and a tenth of what the slowest APU's memory does.
  probes.set_host_copy_floor_mb_s(100);
  probes.set_device_copy_floor_mb_s(1000);
  probes.set_max_slowdown_percent(10);
  config.mutable_remote_catalog()->set_refresh_hours(24);
  Origins origins;
  RETURN_IF_ERROR(MergeToml(text, file, kConfigFormat, config, origins));
  MakeAbsolute(*config.mutable_socket(), file, defaults.socket);
  MakeAbsolute(*config.mutable_state_dir(), file, defaults.state_dir);
  MakeAbsolute(*config.mutable_sysroot(), file, "/");
  MakeAbsolute(*config.mutable_uv(), file);
  MakeAbsolute(*config.mutable_python(), file);
  MakeAbsolute(*config.mutable_ca_bundle(), file);
  for (std::string& folder : *config.mutable_catalog_dirs()) MakeAbsolute(folder, file);
  // Only the system daemon writes CDI specs by default, since they apply to the whole machine.
  if (!config.has_cdi_dir() && config.sysroot() == "/" &&
      config.state_dir() == SystemLocations().state_dir) {
    config.set_cdi_dir("/run/cdi");
  }
  MakeAbsolute(*config.mutable_cdi_dir(), file);
  RETURN_IF_ERROR(NormalizeHealthConfig(*config.mutable_health(), origins));
  RETURN_IF_ERROR(CheckValues(config, origins));
  return config;
}

StatusOr<Config> LoadConfig(const std::optional<std::string>& file) {
  const Locations defaults = DefaultLocations();
  const std::string path = file.value_or(defaults.config);
  if (!file && !Exists(path)) return ParseConfig("", path, defaults);
  const auto text = ReadFile(path, kLargestToml);
  if (!text.ok()) {
    return BadInput(text.status().message(), "give --config a readable TOML file, or leave it out");
  }
  return ParseConfig(*text, path, defaults);
}

Variables NetworkVariables(const Config& config, const Variables& inherited) {
  Variables network;
  for (const auto& [name, value] : inherited) {
    if (!value.empty() &&
        (Contains(kCertificateVariables, name) || Contains(kOtherNetworkVariables, name))) {
      network[name] = value;
    }
  }
  // libcurl reads only the lower-case name, and pip and uv read both.
  if (network.contains("HTTP_PROXY")) network.emplace("http_proxy", network["HTTP_PROXY"]);
  const auto set = [&](std::initializer_list<const char*> names, const std::string& value) {
    if (value.empty()) return;
    for (const char* name : names) network[name] = value;
  };
  set({"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}, config.proxy());
  set({"no_proxy", "NO_PROXY"}, config.no_proxy());
  set({"SSL_CERT_FILE", "PIP_CERT"}, config.ca_bundle());
  return network;
}

Strings CertificatePaths(const Variables& network) {
  Strings paths;
  for (const auto& [name, value] : network) {
    if (!Contains(kCertificateVariables, name)) continue;
    for (const string_view path : absl::StrSplit(value, ':', absl::SkipEmpty())) {
      if (!Contains(paths, path)) paths.emplace_back(path);
    }
  }
  return paths;
}

}  // namespace mlstack::base
