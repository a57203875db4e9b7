#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "common/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace mlstack::base {

// One SQLite connection that threads take turns on. Values are always bound, never pasted in.
class Sqlite {
 public:
  struct Blob {
    string_view bytes;
  };
  // Absent is NULL.
  struct Real {
    std::optional<double> value;
  };
  using Value = std::variant<int64_t, string_view, Blob, Real>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    std::optional<double> Real(int column) const;
    // Of a text or a blob.
    std::string Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Schema version N is what the first N `migrations` make. An older schema is brought up to date,
  // and a newer one is refused untouched. `if_damaged` is the hint for a damaged file.
  //
  // A file that cannot be written, as on a read-only or full disk, is read from a copy in memory.
  // Each write then tries the file again, and fails for as long as that does.
  static StatusOr<std::unique_ptr<Sqlite>> Open(const std::string& path,
                                                std::span<const char* const> migrations,
                                                const char* if_damaged);
  // The same with an empty copy, for a file that cannot even be read.
  static StatusOr<std::unique_ptr<Sqlite>> OpenEmpty(const std::string& path,
                                                     std::span<const char* const> migrations,
                                                     const char* if_damaged);
  ~Sqlite();
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;

  // One statement.
  Status Run(const char* sql, std::initializer_list<Value> values = {},
             const std::function<void(const Row&)>& each_row = nullptr);
  // The first column of the last row, or 0.
  StatusOr<int64_t> Integer(const char* sql);
  // Keeps all that `work` runs, or none of it.
  Status Transaction(const std::function<Status()>& work);
  // Runs a PRAGMA, and does so again after a Reattach.
  Status Tune(const char* pragma);
  // Gives up the copy, if there is one, for the file.
  Status Reattach();

 private:
  Sqlite(std::string path, std::span<const char* const> migrations, const char* if_damaged)
      : path_(std::move(path)), migrations_(migrations), if_damaged_(if_damaged) {}
  Status Error() const;
  Status Connect(const std::string& name, int flags);
  Status OpenFile();
  Status OpenCopy(bool of_file);
  Status Migrate();

  const std::string path_;
  const std::span<const char* const> migrations_;
  const char* const if_damaged_;
  std::recursive_mutex mutex_;
  sqlite3* connection_ = nullptr;
  bool is_copy_ = false;
  std::vector<const char*> pragmas_;
};

}  // namespace mlstack::base
