// Finding key encodings in a sorted run of them.
#include "arrow_view.hpp"

namespace mrgraph {
namespace {

// The first place in [0, size] at which `is_before` fails, by doubling steps out from `near`.
template <class Before>
size_t gallop(size_t size, size_t near, Before is_before) {
    size_t low = near, high = near;
    for (size_t step = 1; low > 0 && !is_before(low - 1); step *= 2) {
        high = low - 1;
        low -= std::min(step, low);
    }
    for (size_t step = 1; high < size && is_before(high); step *= 2) {
        low = high + 1;
        high = std::min(high + step, size);
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (is_before(middle)) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Each search starts where the last one ended, so sorted bounds make it a walk along both runs.
nb::tuple match(nb::handle sorted, nb::handle lowest, nb::handle highest) {
    ArrowView run(sorted), lows(lowest), highs(highest);
    for (const ArrowView* view : {&run, &lows, &highs})
        if (view->format() != "z") throw nb::type_error("expected arrays of key encodings");
    if (lows.size() != highs.size()) throw nb::value_error("the bounds differ in length");
    auto starts = allocate<Row>(lows.size()), stops = allocate<Row>(lows.size());
    {
        GilRelease released(cost::heavy(lows.size()));
        size_t start = 0;
        for (size_t row = 0; row < lows.size(); ++row) {
            std::string_view low = lows.text<int32_t>(row), high = highs.text<int32_t>(row);
            start = gallop(run.size(), start, [&](size_t at) { return run.text<int32_t>(at) < low; });
            starts.data()[row] = start;
            stops.data()[row] = gallop(run.size(), start, [&](size_t at) {
                return at < start || run.text<int32_t>(at) <= high;
            });
        }
    }
    return nb::make_tuple(starts, stops);
}

}  // namespace

MRGRAPH_SUBMODULE(sorted_runs, module) { module.def("match", match); }

}  // namespace mrgraph
