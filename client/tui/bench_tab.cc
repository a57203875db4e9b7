#include <absl/strings/str_format.h>

#include "client/render/run_text.h"
#include "client/report/save.h"
#include "client/tui/screens.h"
#include "common/base/json.h"
#include "common/rocm/trials.h"

namespace mlstack::tui {
namespace {

// Every latest result, with the one before it where there is one.
std::vector<v1::Contrast> ContrastsOf(const v1::Results& results) {
  std::vector<v1::Contrast> all(results.comparison().contrasts().begin(),
                                results.comparison().contrasts().end());
  for (const v1::Run& run : results.benchmarks()) {
    for (const v1::Trial& trial : run.trials()) {
      if (std::ranges::any_of(results.comparison().contrasts(), [&](const v1::Contrast& each) {
            return each.benchmark() == trial.name() &&
                   PlaceText(each.device()) == PlaceText(trial.device());
          }))
        continue;
      v1::Contrast first;
      first.set_benchmark(trial.name());
      *first.mutable_device() = trial.device();
      if (run.has_generation()) first.mutable_after()->set_generation(run.generation());
      for (const v1::Measurement& each : trial.measurements())
        *all.emplace_back(first).mutable_after()->mutable_measurement() = each;
      if (trial.measurements().empty())
        all.emplace_back(first).mutable_after()->set_failure(
            StrCat(OutcomeText(trial.outcome()), ": ", trial.detail()));
    }
  }
  return all;
}

std::string FigureCell(const v1::Figure& figure) {
  return figure.has_measurement() ? MedianText(figure.measurement()) : "-";
}

class Benchmarks final : public Screen {
 public:
  using Screen::Screen;

  std::string Title() const override { return "Bench"; }

  void Load() override {
    auto request = ForStack<v1::GetResultsRequest>(app_.stack);
    Ask([request](Daemon& daemon) { return daemon.Ask(request); },
        [this](const StatusOr<v1::Results>& results) {
          loaded_ = results.status();
          contrasts_ = ContrastsOf(results.value_or(v1::Results()));
        });
  }

  void Render(Page& page) const override {
    page.keys = "b run the quick ones  a run all  E export the HTML report";
    if (report_ && report_->ok())
      page.detail.AddText("The report is in\n" + **report_, Style::kGood);
    if (report_ && !report_->ok()) page.detail.AddError(report_->status());
    if (!Has(loaded_, page)) return;
    const v1::Contrast* chosen = Chosen(contrasts_);
    if (chosen == nullptr)
      return page.body.AddText("No benchmark has run yet. Press b to run some.");
    Table rows = {{"BENCHMARK", "BEFORE", "AFTER", "SPEED", "TREND"}};
    for (const v1::Contrast& each : contrasts_) {
      rows.push_back(
          {OneLine(StrCat(each.benchmark(), " ", each.after().measurement().name()),
                   std::max<size_t>(page.size.width, 70) - 52),
           FigureCell(each.before()), FigureCell(each.after()),
           each.has_change_percent() ? absl::StrFormat("%+.1f%%", each.change_percent()) : "",
           each.trend() != v1::TREND_UNSPECIFIED ? Word(each.trend()) : ""});
    }
    page.body.AddTable(rows);
    RenderBars(*chosen, page.detail);
  }

  bool OnKey(int key) override {
    if (key == 'b' || key == 'a') {
      auto request = ForStack<v1::BenchRequest>(app_.stack);
      request.set_all(key == 'a');
      app_.Push(JobScreen(app_, "Benchmarks", request));
    } else if (key == 'E' || key == 'e') {
      Ask(
          [stack = app_.stack](Daemon& daemon) -> StatusOr<std::string> {
            ASSIGN_OR_RETURN(const ReportFile file, ReportFile::Choose(""));
            ReportData data;
            return SaveReport(daemon, stack, file, data);
          },
          [this](const StatusOr<std::string>& path) { report_ = path; });
    }
    return false;
  }

 private:
  void RenderBars(const v1::Contrast& chosen, Lines& lines) const {
    lines.Add({{StrCat(chosen.after().measurement().name(), " on ", DeviceText(chosen.device()))}});
    if (chosen.after().has_failure()) lines.AddText(chosen.after().failure(), Style::kBad);
    const double top =
        std::max(chosen.before().measurement().median(), chosen.after().measurement().median());
    for (const auto& [name, figure] :
         {std::pair{"before", &chosen.before()}, {"after", &chosen.after()}}) {
      if (!figure->has_measurement() || top <= 0) continue;
      const double cells =
          static_cast<double>(lines.width()) / 2 * figure->measurement().median() / top;
      std::string bar;
      for (int cell = 0; cell < cells; ++cell) bar += app_.unicode() ? "▆" : "#";
      lines.Add({{absl::StrFormat("%-7s", name)},
                 {bar, Style::kAccent},
                 {StrCat(" ", FigureCell(*figure),
                         figure->has_generation() ? StrCat(", generation ", figure->generation())
                                                  : "")}});
    }
  }

  Status loaded_ = Failure(Reason::kUnknown, "");
  std::vector<v1::Contrast> contrasts_;
  std::optional<StatusOr<std::string>> report_;
};

}  // namespace

ScreenPointer BenchTab(App& app) { return std::make_shared<Benchmarks>(app); }

}  // namespace mlstack::tui
