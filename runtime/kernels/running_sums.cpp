// Cumulative sums and rolling means over rows that are sorted by group.
//
// `indices` has each row's index within its group, so 0 starts a new group. `state` carries the sum
// from one call to the next. The caller has replaced null values by zeros.
#include "exact_sum.hpp"
#include "module.hpp"

namespace mrgraph {
namespace {

void check(bool is_valid) {
    if (!is_valid) throw nb::value_error("the arrays of a running sum have the wrong lengths");
}

void add_floats(InOut<int64_t> state, In<double> values) {
    check(state.size() == ExactSum::stored_size);
    GilRelease released(cost::heavy(values.size()));
    ExactSum sum(state.data());
    for (size_t row = 0, rows = values.size(); row < rows; ++row) sum.add(values.data()[row]);
    sum.store(state.data());
}

Out<double> cumulative_floats(InOut<int64_t> state, In<double> values, In<int64_t> indices) {
    size_t rows = indices.size();
    check(state.size() == ExactSum::stored_size && values.size() == rows);
    auto sums = allocate<double>(rows);
    {
        GilRelease released(cost::heavy(rows));
        ExactSum sum(state.data());
        for (size_t row = 0; row < rows; ++row) {
            if (!indices.data()[row]) sum.clear();
            sum.add(values.data()[row]);
            sums.data()[row] = sum.divided_by(1);
        }
        sum.store(state.data());
    }
    return sums;
}

Out<double> rolling_means(InOut<int64_t> state, In<double> values, In<double> leaving,
                          In<int64_t> indices, int64_t length) {
    size_t rows = indices.size();
    check(state.size() == ExactSum::stored_size && values.size() == rows && leaving.size() == rows);
    auto means = allocate<double>(rows);
    {
        GilRelease released(cost::heavy(rows));
        ExactSum sum(state.data());
        for (size_t row = 0; row < rows; ++row) {
            int64_t index = indices.data()[row];
            if (!index) sum.clear();
            if (index >= length) sum.add(leaving.data()[row], -1);
            sum.add(values.data()[row]);
            means.data()[row] = sum.divided_by(length);
        }
        sum.store(state.data());
    }
    return means;
}

// Returns false if a sum overflows, or if `fits` rejects it.
template <class T, class Fits>
bool accumulate(uint64_t* state, const uint64_t* values, const int64_t* indices, size_t rows,
                uint64_t* sums, Fits fits) {
    constexpr size_t words = sizeof(T) / sizeof(uint64_t);
    T sum, value;
    std::memcpy(&sum, state, sizeof sum);
    for (size_t row = 0; row < rows; ++row) {
        std::memcpy(&value, values + words * row, sizeof value);
        if (__builtin_add_overflow(indices[row] ? sum : T(0), value, &sum) || !fits(sum))
            return false;
        std::memcpy(sums + words * row, &sum, sizeof sum);
    }
    std::memcpy(state, &sum, sizeof sum);
    return true;
}

nb::object cumulative_integers(InOut<uint64_t> state, In<uint64_t> values, In<int64_t> indices,
                               bool is_signed) {
    size_t rows = indices.size(), words = state.size();
    check((words == 1 || words == 2) && values.size() == words * rows);
    auto sums = allocate<uint64_t>(words * rows);
    bool fits;
    {
        GilRelease released(cost::simple(rows));
        auto run = [&](auto zero, auto test) {
            return accumulate<decltype(zero)>(state.data(), values.data(), indices.data(), rows,
                                              sums.data(), test);
        };
        constexpr __int128 half_of_digits = 10'000'000'000'000'000'000u;
        constexpr __int128 limit = half_of_digits * half_of_digits;
        auto has_38_digits = [&](__int128 sum) { return -limit < sum && sum < limit; };
        auto any = [](auto) { return true; };
        fits = words == 2  ? run(__int128(0), has_38_digits)
               : is_signed ? run(int64_t(0), any)
                           : run(uint64_t(0), any);
    }
    return fits ? nb::object(sums.cast()) : nb::none();
}

}  // namespace

MRGRAPH_SUBMODULE(running_sums, module) {
    module.attr("FLOAT_STATE_SIZE") = ExactSum::stored_size;
    module.def("add_floats", add_floats);
    module.def("cumulative_floats", cumulative_floats);
    module.def("rolling_means", rolling_means);
    module.def("cumulative_integers", cumulative_integers);
}

}  // namespace mrgraph
