// Finds ranges of encoded keys in a sorted run of encoded keys, for merge joins and range joins,
// and the runs of equal values among sorted integers.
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

// Numbers the runs of equal values from 0, and lists the first row of each. Returns None if a value
// is less than the one before it.
template <class T>
nb::object number_runs(In<T> values) {
    const size_t rows = values.size();
    if (rows >= no_row) throw nb::value_error("a batch must have under 2^32 - 1 rows");
    auto runs = allocate<Row>(rows), first_rows = allocate<Row>(rows + 1);
    Row count = rows > 0;
    bool falls = false;
    {
        GilRelease released(cost::simple(rows));
        const T* value = values.data();
        Row *__restrict run = runs.data(), *__restrict first = first_rows.data();
        if (rows) run[0] = first[0] = 0;
        for (size_t row = 1; row < rows; ++row) {
            first[count] = row;
            count += value[row] != value[row - 1];
            falls |= value[row] < value[row - 1];
            run[row] = count - 1;
        }
    }
    if (falls) return nb::none();
    return nb::make_tuple(runs, array_prefix(first_rows, count));
}

}  // namespace

MRGRAPH_SUBMODULE(sorted_runs, module) {
    module.def("match", match);
    module.def("number_runs", number_runs<int64_t>);
    module.def("number_runs", number_runs<int32_t>);
}

}  // namespace mrgraph
