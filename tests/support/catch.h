#pragma once

// Catch2 version 2 or 3, whichever is installed.
#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
using Catch::Approx;
#else
#define CATCH_CONFIG_FAST_COMPILE
#include <catch2/catch.hpp>
#endif

#include <string_view>

#include "packrun/base/ranges.h"

/// For CHECK(contains(message, "...")), which prints the message when it fails under CAPTURE.
using packrun::contains;
