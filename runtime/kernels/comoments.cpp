// The states of a covariance or a correlation. They hold means and deviations from the means, which
// avoids the cancellation that sums of products would suffer.
#include <algorithm>

#include "group_numbers.hpp"

namespace mrgraph {
namespace {

struct Comoments {
    double count, mean_x, mean_y;
    // The sums of the products of the deviations.
    double xx, yy, xy;

    void merge(const Comoments& other) {
        double dx = other.mean_x - mean_x, dy = other.mean_y - mean_y;
        double share = other.count / (count + other.count), weight = share * count;
        count += other.count;
        mean_x += dx * share;
        mean_y += dy * share;
        xx += other.xx + dx * (dx * weight);
        yy += other.yy + dy * (dy * weight);
        xy += other.xy + dx * (dy * weight);
    }
};

constexpr size_t width = sizeof(Comoments) / sizeof(double), prefetch_distance = 32;
constexpr size_t block_rows = 512;

// Finds the state of some pairs in two passes, which need no division for each pair. The means are
// taken relative to the first pair, so that equal values deviate by exactly zero.
Comoments of_block(const double* x, const double* y, size_t count) {
    double sum_x = 0, sum_y = 0;
    for (size_t at = 0; at < count; ++at) sum_x += x[at] - x[0], sum_y += y[at] - y[0];
    Comoments block{double(count), x[0] + sum_x / count, y[0] + sum_y / count, 0, 0, 0};
    for (size_t at = 0; at < count; ++at) {
        double dx = x[at] - block.mean_x, dy = y[at] - block.mean_y;
        block.xx += dx * dx, block.yy += dy * dy, block.xy += dx * dy;
    }
    return block;
}

template <class StateOf>
void merge_rows(InOut<double>& states, const In<Row>& groups, StateOf state_of) {
    const size_t rows = groups.size();
    GilRelease released(cost::heavy(rows));
    check_groups(groups, states.size() / width);
    const Row* group = groups.data();
    Comoments* state = reinterpret_cast<Comoments*>(states.data());
    for (size_t row = 0; row < rows; ++row) {
        if (row + prefetch_distance < rows) {
            const Comoments* ahead = state + group[row + prefetch_distance];
            prefetch_l2(&ahead->count);
            prefetch_l2(&ahead->xy);
        }
        const Comoments added = state_of(row);
        if (added.count != 0) state[group[row]].merge(added);
    }
}

void add(InOut<double> states, In<Row> groups, In<double> xs, In<double> ys) {
    if (xs.size() != groups.size() || ys.size() != groups.size())
        throw nb::value_error("expected two values for each row");
    if (states.size() == width) {
        GilRelease released(cost::simple(groups.size()));
        check_groups(groups, 1);
        for (size_t row = 0; row < groups.size(); row += block_rows)
            reinterpret_cast<Comoments*>(states.data())->merge(of_block(
                xs.data() + row, ys.data() + row, std::min(block_rows, groups.size() - row)));
        return;
    }
    // Adding -0.0 changes no number, so the compiler leaves those additions out.
    merge_rows(states, groups, [x = xs.data(), y = ys.data()](size_t row) {
        return Comoments{1, x[row], y[row], -0.0, -0.0, -0.0};
    });
}

void merge(InOut<double> states, In<Row> groups, In<double> partial_states) {
    if (partial_states.size() != width * groups.size())
        throw nb::value_error("expected a state for each row");
    const Comoments* partial = reinterpret_cast<const Comoments*>(partial_states.data());
    merge_rows(states, groups, [=](size_t row) { return partial[row]; });
}

}  // namespace

MRGRAPH_SUBMODULE(comoments, module) {
    module.def("add", add);
    module.def("merge", merge);
}

}  // namespace mrgraph
