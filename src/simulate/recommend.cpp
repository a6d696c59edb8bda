#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <utility>

#include "packrun/simulate/plan.h"

namespace packrun::simulate {
namespace {

using namespace std::chrono_literals;

/// A smaller job is worth a finish that is this much later.
constexpr double kNearly = 1.1;
/// A doubled job is worth naming if it takes at most this part of the time.
constexpr double kMuchFaster = 0.75;
/// How many tasks may be simulated in the search along one dimension.
constexpr std::int64_t kEffort = 50'000;

/// Sizes that people ask for: multiples of 256M, and from 2G on four for each doubling.
Bytes memory_at(int rung) {
  if (rung <= 8) return mib(256) * rung;
  return gib(2) * (std::int64_t{1} << ((rung - 8) / 4)) / 4 * (4 + (rung - 8) % 4);
}

int rung_for(Bytes memory) {
  int rung = 1;
  while (memory_at(rung) < memory) ++rung;
  return rung;
}

/// The least rung that leaves this much for tasks.
int rung_to_hold(Bytes task) {
  int rung = rung_for(task);
  while (memory_at(rung) - protocol::memory_reserve(memory_at(rung)) < task) ++rung;
  return rung;
}

/// Room for a bad day, and for packrun's own margin.
Duration limit_for(Duration length) {
  const Duration padded = from_seconds(to_seconds(length) * 1.2) + 2min;
  const Duration unit = padded > 6h ? Duration{1h} : padded > 1h ? Duration{15min} : Duration{5min};
  return unit * ((padded + unit - Duration{1}) / unit);
}

class Search {
 public:
  Search(Prediction start, const Predictor& predictor)
      : best_(std::move(start)),
        latest_(from_seconds(to_seconds(best_.outcome.length) * kNearly)),
        tries_(std::clamp<std::int64_t>(kEffort / (best_.outcome.done + 1), 1, 8)),
        predictor_(&predictor) {}

  const Prediction& best() const { return best_; }

  /// Lowers one figure of the shape from `now` towards `least`, first trying `guess`.
  template <class Set>
  void shrink(int now, int least, double guess, Set set) {
    least = std::min(least, now);
    int next = std::max(least, static_cast<int>(std::ceil(guess)));
    for (std::int64_t tries = tries_; tries > 0 && least < now; --tries) {
      next = std::min(next, now - 1);
      Shape shape = best_.shape;
      set(shape, next);
      if (Prediction tried = (*predictor_)(shape); tried.unfinished == 0 && tried.outcome.length <= latest_) {
        best_ = std::move(tried);
        now = next;
      } else {
        least = next + 1;
      }
      next = (least + now) / 2;
    }
  }

 private:
  Prediction best_;
  Duration latest_;
  std::int64_t tries_;
  const Predictor* predictor_;
};

Prediction leanest(const Prediction& start, const Resources& largest_task, const Predictor& predictor) {
  Search search(start, predictor);
  const Prediction& best = search.best();
  const Shape& shape = best.shape;
  search.shrink(shape.nodes, 1,
                shape.nodes * std::max({best.reserved.cpus, best.used.bytes, best.reserved.gpus}),
                [](Shape& tried, int nodes) { tried.nodes = nodes; });
  search.shrink(shape.node.gpus, largest_task.gpus, shape.node.gpus * best.reserved.gpus,
                [](Shape& tried, int gpus) { tried.node.gpus = gpus; });
  search.shrink(shape.node.cpus, largest_task.cpus, shape.node.cpus * best.reserved.cpus,
                [](Shape& tried, int cpus) { tried.node.cpus = cpus; });
  search.shrink(rung_for(shape.node.memory), rung_to_hold(largest_task.memory),
                rung_to_hold(shape.node.memory.scaled(best.reserved.bytes)),
                [](Shape& tried, int rung) { tried.node.memory = memory_at(rung); });
  return best;
}

/// A limit that the user chose is kept where the work needs more, since sites cap it.
Prediction with_time_limit(const Prediction& unlimited, std::optional<Duration> chosen,
                           const Predictor& predictor) {
  Shape shape = unlimited.shape;
  const Duration enough = limit_for(unlimited.outcome.length);
  if (chosen && *chosen < enough) {
    shape.time = chosen;
    if (Prediction chain = predictor(shape); chain.unfinished == 0) return chain;
  }
  shape.time = enough;
  return predictor(shape);
}

std::optional<Shape> doubled(const Prediction& prediction) {
  Shape shape = prediction.shape;
  if (prediction.limit == Bottleneck::memory) {
    shape.node.memory = shape.node.memory * 2;
  } else if (prediction.limit == Bottleneck::cpus || prediction.limit == Bottleneck::gpus) {
    shape.nodes *= 2;
  } else {
    return std::nullopt;
  }
  return shape;
}

}  // namespace

std::optional<Recommendation> recommend(const Prediction& given, const Resources& largest_task,
                                        const Predictor& predictor) {
  Shape shape = given.shape;
  shape.time.reset();
  shape.node.cpus = std::max(shape.node.cpus, largest_task.cpus);
  shape.node.gpus = std::max(shape.node.gpus, largest_task.gpus);
  if (node_of({}, shape.node).memory < largest_task.memory) {
    shape.node.memory = memory_at(rung_to_hold(largest_task.memory));
  }
  const Prediction start = shape == given.shape ? given : predictor(shape);
  if (start.unfinished > 0) return std::nullopt;

  Recommendation advice{
      with_time_limit(leanest(start, largest_task, predictor), given.shape.time, predictor)};
  if (const auto larger = doubled(start)) {
    const Prediction tried = predictor(*larger);
    if (to_seconds(tried.outcome.length) <= to_seconds(start.outcome.length) * kMuchFaster) {
      advice.faster = with_time_limit(tried, given.shape.time, predictor);
    }
  }
  return advice;
}

}  // namespace packrun::simulate
