// Finds ranges of encoded keys in a sorted run of encoded keys, for merge joins and range joins.
#include "arrow_view.hpp"

namespace mrgraph {
namespace {

// Galloping (exponential) search, outwards from `hint`. Returns the first index in [0, size] at
// which `is_before` is false.
template <class Before>
size_t gallop(size_t size, size_t hint, Before is_before) {
    size_t low = hint, high = hint;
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

// Each search starts from the previous result, so sorted bounds make this a merge of the two
// inputs.
nb::tuple match(nb::handle sorted, nb::handle lowest, nb::handle highest) {
    ArrowView run(sorted), lows(lowest), highs(highest);
    for (const ArrowView* view : {&run, &lows, &highs})
        if (view->format() != "z") throw nb::type_error("expected binary arrays of encoded keys");
    if (lows.size() != highs.size())
        throw nb::value_error("the lower and upper bounds differ in length");
    auto starts = allocate<Row>(lows.size()), stops = allocate<Row>(lows.size());
    {
        GilRelease released(cost::heavy(lows.size()));
        size_t start = 0;
        for (size_t row = 0; row < lows.size(); ++row) {
            std::string_view low = lows.text<int32_t>(row), high = highs.text<int32_t>(row);
            start =
                gallop(run.size(), start, [&](size_t at) { return run.text<int32_t>(at) < low; });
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
