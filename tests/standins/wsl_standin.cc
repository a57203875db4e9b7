// Stands in for wsl.exe under Wine, which cannot wait for a Linux program. It hands its command
// line and standard input to the test on loopback, and plays back the test's answer. Like the real
// one, it consumes all of its input, whether the command reads it or not.

#include <fcntl.h>
#include <io.h>
#include <winsock2.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

constexpr int kBroken = 99;

// Each field is its length in four bytes, and then its bytes.
void Send(SOCKET test, const std::string& field) {
  const auto size = static_cast<int32_t>(field.size());
  send(test, reinterpret_cast<const char*>(&size), sizeof(size), 0);
  send(test, field.data(), size, 0);
}

void SendText(SOCKET test, std::wstring_view text) {
  Send(test, {reinterpret_cast<const char*>(text.data()), text.size() * sizeof(wchar_t)});
}

void ReceiveExactly(SOCKET test, char* into, int size) {
  while (size > 0) {
    const int count = recv(test, into, size, 0);
    if (count <= 0) std::exit(kBroken);
    into += count;
    size -= count;
  }
}

int32_t ReceiveNumber(SOCKET test) {
  int32_t number = 0;
  ReceiveExactly(test, reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

void PlayBack(SOCKET test, FILE* stream) {
  std::string field(ReceiveNumber(test), '\0');
  ReceiveExactly(test, field.data(), static_cast<int>(field.size()));
  _setmode(_fileno(stream), _O_BINARY);
  if (std::fwrite(field.data(), 1, field.size(), stream) != field.size() ||
      std::fflush(stream) != 0)
    std::exit(kBroken);
}

}  // namespace

int wmain(int argc, wchar_t** argv) {
  const char* port = std::getenv("WSL_STANDIN_PORT");
  if (WSADATA data; port == nullptr || WSAStartup(MAKEWORD(2, 2), &data) != 0) return kBroken;
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(std::stoi(port));
  const SOCKET test = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(test, reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) return kBroken;

  // The real one splits its own options by hand, and only the command by the usual rules.
  SendText(test, GetCommandLineW());
  std::wstring words;
  for (int i = 1; i < argc; ++i) words.append(argv[i]).push_back(L'\0');
  SendText(test, words);
  const wchar_t* utf8 = _wgetenv(L"WSL_UTF8");
  SendText(test, utf8 != nullptr ? utf8 : L"");
  _setmode(_fileno(stdin), _O_BINARY);
  std::string input;
  for (int c = 0; (c = std::getchar()) != EOF;) input += static_cast<char>(c);
  Send(test, input);

  PlayBack(test, stderr);
  PlayBack(test, stdout);
  return ReceiveNumber(test);
}
