#include <absl/strings/str_format.h>

#include <set>

#include "client/tui/screens.h"
#include "common/base/json.h"

namespace mlstack::tui {
namespace {

std::string CategoryOf(const v1::Component& component) {
  return component.has_category() ? component.category() : "Others";
}

class Components final : public Screen {
 public:
  Components(App& app, std::string channel)
      : Screen(app), channel_(std::move(channel)), first_run_(app.live().status.stacks().empty()) {
    if (first_run_) wanted_.insert("pytorch");
  }

  std::string Title() const override {
    return first_run_ ? "Step 4 of 4: components" : "Components of stack " + app_.stack;
  }

  void Load() override {
    auto request = ForStack<v1::ListComponentsRequest>(NamedStack());
    Ask([request](Daemon& daemon) { return daemon.Ask(request); },
        [this](const StatusOr<v1::ComponentList>& list) {
          loaded_ = list.status();
          if (!list.ok()) return;
          components_.assign(list->components().begin(), list->components().end());
          std::erase_if(components_, [](const v1::Component& each) { return each.repair_only(); });
          std::ranges::stable_sort(components_, {}, CategoryOf);
        });
  }

  void Render(Page& page) const override {
    page.keys = StrCat("Space choose  Enter plan  ", first_run_ ? "" : "x remove  ", "Esc back");
    if (!Has(loaded_, page)) return;
    std::string category;
    for (const v1::Component& each : components_) {
      if (std::exchange(category, CategoryOf(each)) != CategoryOf(each))
        page.body.Add({{category, Style::kHeading}});
      const char* mark = wanted_.contains(each.id()) ? "[x]" : each.installed() ? " * " : "[ ]";
      const std::string tier = Word(each.tier());
      page.body.AddChoice(
          {{absl::StrFormat("%s %-17s", mark, each.id())},
           {absl::StrFormat("%-13s", tier), StyleOf(tier)},
           {absl::StrFormat("%10s  ", each.has_estimated_bytes()
                                          ? "~" + FormatBytes(each.estimated_bytes())
                                          : "-")},
           {OneLine(each.summary(), std::max<size_t>(page.size.width, 60) - 48), Style::kFaint}});
    }
    if (const v1::Component* chosen = Chosen(components_)) {
      page.detail.AddText(chosen->summary());
      if (chosen->installed())
        page.detail.AddText(StrCat("* ", chosen->version(), " is in stack ", chosen->stack(), "."),
                            Style::kGood);
      if (!chosen->depends().empty())
        page.detail.AddText("It brings: " + Commas(chosen->depends()), Style::kFaint);
    }
    // The list should not jump as the cursor moves.
    while (page.detail.lines().size() < 3) page.detail.Add();
    page.detail.Add(
        {{"Chosen: " + (wanted_.empty() ? "nothing" : Commas(wanted_)), Style::kAccent}});
  }

  bool OnKey(int key) override {
    const v1::Component* chosen = Chosen(components_);
    if (chosen == nullptr) return false;
    if (key == ' ' && wanted_.erase(chosen->id()) == 0) wanted_.insert(chosen->id());
    if (key == kEnter) Install(wanted_.empty() ? Strings{chosen->id()} : ToStrings(wanted_));
    if (key == 'x' && chosen->installed()) {
      auto request = ForStack<v1::RemoveRequest>(chosen->stack());
      request.add_components(chosen->id());
      app_.Push(JobScreen(app_, "Remove " + chosen->id(), request));
    }
    return key != kEscape;
  }

 private:
  // Returns "" for the default stack, which lets some components go to a stack of their own.
  std::string NamedStack() const { return app_.stack == "default" ? "" : app_.stack; }

  void Install(const Strings& ids) {
    auto request = ForStack<v1::RouteRequest>(NamedStack());
    request.set_channel(channel_);
    request.mutable_components()->Assign(ids.begin(), ids.end());
    AskToOpen([request](Daemon& daemon) { return flows::JobFlow::Install(daemon, request, {}); },
              [this](const StatusOr<flows::JobFlow>& flow) {
                loaded_ = flow.status();
                if (!flow.ok()) return;
                flow->parts() == 0 ? app_.ShowDashboard()
                                   : app_.Push(JobScreen(app_, "Install", *flow));
              });
  }

  const std::string channel_;
  const bool first_run_;
  Status loaded_ = Failure(Reason::kUnknown, "");
  std::vector<v1::Component> components_;
  std::set<std::string> wanted_;
};

}  // namespace

ScreenPointer ComponentsStep(App& app, const std::string& channel) {
  return std::make_shared<Components>(app, channel);
}

}  // namespace mlstack::tui
