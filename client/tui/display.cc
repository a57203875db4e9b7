#include "client/tui/display.h"

#include <langinfo.h>
#include <termios.h>

#include <cerrno>
#include <clocale>
#include <csignal>

#include "client/text/width.h"
#include "common/base/process.h"

// The macros of ncurses have names such as `move` and `erase`.
#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

namespace mlstack::tui {
namespace {

// A signal handler may not call ncurses, so the terminal's modes and reset codes are kept here.
termios first_modes;
std::array<char, 256> farewell;

extern "C" void RestoreAndEnd(int signal) {
  const int earlier = errno;
  [[maybe_unused]] const ssize_t written =
      ::write(STDOUT_FILENO, farewell.data(), ::strlen(farewell.data()));
  ::tcsetattr(STDIN_FILENO, TCSANOW, &first_modes);
  (void)::raise(signal);
  errno = earlier;
}

std::string Capability(const char* name) {
  const char* code = tigetstr(name);
  return code != nullptr ? code : "";
}

void RestoreOnSignals() {
  const std::string codes =
      Capability("sgr0") + Capability("rmkx") + Capability("cnorm") + Capability("rmcup");
  codes.copy(farewell.data(), farewell.size() - 1);
  struct sigaction action{};
  action.sa_handler = RestoreAndEnd;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    ::sigaction(signal, &action, nullptr);
}

attr_t AttributesOf(Style style, bool coloured) {
  if (style == Style::kHeading) return A_BOLD;
  if (style == Style::kFaint) return A_DIM;
  if (style == Style::kPlain) return A_NORMAL;
  if (coloured) return COLOR_PAIR(static_cast<int>(style));
  return style == Style::kBad || style == Style::kWarning ? A_BOLD : A_NORMAL;
}

// Draws as much of `text` as fits in `room` columns, and returns how many are left.
size_t Put(const std::string& text, size_t room, bool unicode) {
  const std::string printable = Printable(text);
  for (string_view rest = printable; !rest.empty();) {
    Character next = FirstCharacter(rest);
    rest.remove_prefix(next.bytes);
    if (!unicode && next.bytes > 1) next = {.code = L'?', .columns = 1};
    if (next.columns > room) return 0;
    room -= next.columns;
    addnwstr(&next.code, 1);
  }
  return room;
}

}  // namespace

StatusOr<std::unique_ptr<Display>> Display::Open() {
  (void)std::setlocale(LC_CTYPE, "");
  ::tcgetattr(STDIN_FILENO, &first_modes);
  const bool known = newterm(nullptr, stdout, stdin) != nullptr;
  if (!known || Capability("cup").empty()) {
    if (known) endwin();
    return BadInput(
        StrCat("the terminal `", GetVariable("TERM").value_or(""), "` cannot show screens"),
        "set TERM, such as to xterm, or give a command: see `mlstack --help`");
  }
  RestoreOnSignals();
  std::unique_ptr<Display> display(new Display());
  display->unicode_ = string_view(::nl_langinfo(CODESET)) == "UTF-8";
  display->coloured_ =
      !GetVariable("NO_COLOR") && has_colors() && start_color() == OK && use_default_colors() == OK;
  for (const auto& [style, colour] : {std::pair<Style, int16_t>{Style::kGood, COLOR_GREEN},
                                      {Style::kWarning, COLOR_YELLOW},
                                      {Style::kBad, COLOR_RED},
                                      {Style::kAccent, COLOR_CYAN}}) {
    if (display->coloured_) init_pair(static_cast<int16_t>(style), colour, -1);
  }
  // In raw mode Ctrl-C is a key, and not a signal that would reach a job.
  raw();
  noecho();
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(50);
  curs_set(0);
  return display;
}

Display::~Display() { Lend(); }

Size Display::size() { return {static_cast<size_t>(COLS), static_cast<size_t>(LINES)}; }

void Display::Draw(const std::vector<Line>& lines) const {
  erase();
  for (int row = 0; row < LINES && std::cmp_less(row, lines.size()); ++row) {
    move(row, 0);
    size_t room = COLS;
    for (const Span& span : lines[row].spans) {
      attrset(
          static_cast<int>(lines[row].selected ? A_REVERSE : AttributesOf(span.style, coloured_)));
      room = Put(span.text, room, unicode_);
    }
    if (lines[row].selected) Put(std::string(room, ' '), room, unicode_);
  }
  attrset(A_NORMAL);
  refresh();
}

int Display::ReadKey() {
  constexpr int kRedraw = 12;
  constexpr int kSuspend = 26;
  static const std::map<int, int> kKeys = {
      {ERR, kNoKey},       {KEY_UP, kUp},        {KEY_DOWN, kDown},      {KEY_LEFT, kLeft},
      {KEY_RIGHT, kRight}, {KEY_PPAGE, kPageUp}, {KEY_NPAGE, kPageDown}, {KEY_HOME, kHome},
      {KEY_END, kEnd},     {KEY_BTAB, kBackTab}, {KEY_ENTER, kEnter},    {'\r', kEnter}};
  const int key = getch();
  if (key == kRedraw || key == KEY_RESIZE) clearok(curscr, true);
  if (key == kSuspend) (void)::raise(SIGTSTP);
  const int* known = Find(kKeys, key);
  return known != nullptr ? *known : std::min(key, KEY_MIN);
}

void Display::Lend() { endwin(); }

}  // namespace mlstack::tui
