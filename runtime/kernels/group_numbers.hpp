// Checks the group numbers that a kernel is given, before it uses them as indices.
#pragma once

#include <algorithm>

#include "module.hpp"

namespace mrgraph {
namespace {

MRGRAPH_MULTIVERSION bool all_below(const Row* groups, size_t rows, Row limit) {
    Row last = 0;
    for (size_t row = 0; row < rows; ++row) last = std::max(last, groups[row]);
    return !rows || last < limit;
}

void check_groups(const In<Row>& groups, size_t count) {
    if (!all_below(groups.data(), groups.size(), Row(count)))
        throw nb::value_error("a group number is out of range");
}

}  // namespace
}  // namespace mrgraph
