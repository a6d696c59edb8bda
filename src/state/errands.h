#pragma once

#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include "packrun/state/coordinator.h"

namespace packrun {

/// Runs slow work off the loop, hands its result back on the loop, and keeps what either throws.
class Errands {
 public:
  explicit Errands(Surroundings& surroundings) : surroundings_(&surroundings) {}

  Surroundings& surroundings() const { return *surroundings_; }

  /// `then` gets what `work` returned, and is not called if that threw.
  template <class Work, class Then>
  void run(Errand kind, Work work, Then then) {
    struct Outcome {
      std::optional<std::invoke_result_t<Work&>> value;
      std::exception_ptr error;
    };
    const auto outcome = std::make_shared<Outcome>();
    surroundings_->defer(
        kind,
        [outcome, work = std::move(work)]() mutable {
          try {
            outcome->value.emplace(work());
          } catch (...) {
            outcome->error = std::current_exception();
          }
        },
        [this, outcome, then = std::move(then)]() mutable {
          try {
            if (outcome->error) std::rethrow_exception(outcome->error);
            then(std::move(*outcome->value));
          } catch (...) {
            if (!error_) error_ = std::current_exception();
          }
        });
  }

  /// Throws the first error since the last call, if there was one.
  void check() {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  Surroundings* surroundings_;
  std::exception_ptr error_;
};

}  // namespace packrun
