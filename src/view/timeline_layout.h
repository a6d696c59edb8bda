#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "view/bins.h"
#include "view/figures.h"
#include "view/time_axis.h"

namespace packrun::view {

/// A while, in seconds along the time axis.
struct Span {
  double from = 0;
  double to = 0;
};

/// Where things go on the page's charts over time: a row for each node, and bins along the axis. However
/// many nodes, runs and tasks there are, the number of cells has a bound.
class TimelineLayout {
 public:
  struct Row {
    std::string name;
    std::size_t nodes = 0;  ///< More than one only if there are too many for a row each.
  };

  TimelineLayout(const Snapshot& snapshot, const Figures& figures);

  /// Without those that ended having done nothing.
  const std::vector<const RunFigures*>& runs() const { return runs_; }
  const TimeAxis& axis() const { return axis_; }
  const std::vector<Row>& rows() const { return rows_; }
  std::size_t bins() const { return bins_; }

  std::size_t row_of(const RunFigures& run, std::size_t node) const;
  std::size_t row_of(const store::AttemptRow& attempt) const { return row_of_[attempt.run][attempt.node]; }

  Span span_of(const RunFigures& run) const;
  /// Until the node left, if it did.
  Span span_of(const RunFigures& run, std::size_t node) const;
  /// Within its run's, whatever its node's clock said.
  Span span_of(const store::AttemptRow& attempt) const;
  double place(const RunFigures& run, WallTime time) const;

  /// In bins, with a fraction.
  double in_bins(double seconds) const { return seconds / axis_.seconds() * static_cast<double>(bins_); }
  void add(Bins& bins, Span span, double amount) const {
    bins.add(span.from / axis_.seconds(), span.to / axis_.seconds(), amount);
  }

 private:
  void assign_rows();
  std::size_t index_of_run(const RunFigures& run) const;

  const Snapshot& snapshot_;
  const Figures& figures_;
  std::vector<const RunFigures*> runs_;
  TimeAxis axis_;
  std::vector<double> starts_;  // By run.
  std::vector<Row> rows_;
  std::vector<std::vector<std::size_t>> row_of_;  // By run and node.
  std::size_t bins_ = 0;
};

}  // namespace packrun::view
