// Draws the charts of the HTML report as inline SVG, which the style sheet colours and animates.
#pragma once

#include <string>
#include <vector>

#include "client/report/html.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack {

struct Bar {
  std::string label;
  const v1::Measurement* now = nullptr;
  // May be null.
  const v1::Measurement* before = nullptr;
};

// All bars must have the same unit. Each sample is drawn as a point on its bar.
Html BarChart(const std::vector<Bar>& bars);

struct Curve {
  std::string label;
  // Each point is a time in seconds and the value at that time.
  std::vector<std::pair<double, double>> points;
};

Html LineChart(const std::vector<Curve>& curves, const std::string& quantity);

// Round numbers from 0 that reach `most`, in two to six steps.
std::vector<double> AxisTicks(double most);

}  // namespace mlstack
