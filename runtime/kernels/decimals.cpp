// Converts 128-bit decimals to and from 64-bit unscaled values, and computes with those. A 128-bit
// column is passed as its words: the low and then the high word of each value.
#include <nanobind/stl/optional.h>

#include <cstring>
#include <optional>

#include "module.hpp"

namespace mrgraph {
namespace {

using Words = In<int64_t>;

// Is zero if a value fits in its low word.
inline int64_t excess(const int64_t* value) { return value[1] ^ (value[0] >> 63); }

MRGRAPH_MULTIVERSION bool copy_low_words(const int64_t* words, size_t count,
                                         int64_t* __restrict out) {
    int64_t wide = 0;
    for (size_t row = 0; row < count; ++row) {
        out[row] = words[2 * row];
        wide |= excess(words + 2 * row);
    }
    return !wide;
}

std::optional<Out<int64_t>> narrow(Words words) {
    auto values = allocate<int64_t>(words.size() / 2);
    bool fits;
    {
        GilRelease released(cost::simple(values.size()));
        fits = copy_low_words(words.data(), values.size(), values.data());
    }
    return fits ? std::optional(values) : std::nullopt;
}

Out<int64_t> widen(In<int64_t> values) {
    auto words = allocate<int64_t>(2 * values.size());
    {
        GilRelease released(cost::simple(values.size()));
        const int64_t* value = values.data();
        int64_t* __restrict out = words.data();
        for (size_t row = 0, rows = values.size(); row < rows; ++row)
            out[2 * row] = value[row], out[2 * row + 1] = value[row] >> 63;
    }
    return words;
}

// Calls `compute(a, b, result)` for each row, which returns whether it overflowed. A side with one
// value is a constant.
template <class Compute>
std::optional<Out<int64_t>> by_row(In<int64_t> left, In<int64_t> right, size_t rows,
                                   Compute compute) {
    for (size_t size : {left.size(), right.size()})
        if (size != 1 && size != rows) throw nb::value_error("the sides differ in length");
    auto results = allocate<int64_t>(rows);
    {
        GilRelease released(cost::simple(rows));
        const size_t left_step = left.size() != 1, right_step = right.size() != 1;
        const int64_t *a = left.data(), *b = right.data();
        int64_t* __restrict out = results.data();
        for (size_t row = 0; row < rows; ++row, a += left_step, b += right_step)
            if (__builtin_expect(compute(*a, *b, out + row), 0)) return std::nullopt;
    }
    return results;
}

std::optional<Out<int64_t>> add(In<int64_t> left, In<int64_t> right, size_t rows) {
    return by_row(left, right, rows,
                  [](auto a, auto b, auto out) { return __builtin_add_overflow(a, b, out); });
}

std::optional<Out<int64_t>> subtract(In<int64_t> left, In<int64_t> right, size_t rows) {
    return by_row(left, right, rows,
                  [](auto a, auto b, auto out) { return __builtin_sub_overflow(a, b, out); });
}

std::optional<Out<int64_t>> multiply(In<int64_t> left, In<int64_t> right, size_t rows) {
    return by_row(left, right, rows,
                  [](auto a, auto b, auto out) { return __builtin_mul_overflow(a, b, out); });
}

// A value of up to 53 bits and a power of ten up to 10^22 are exact as doubles, so their quotient
// is correctly rounded. Longer values go through the wider type.
Out<double> to_floats(Words words, double divisor) {
    auto floats = allocate<double>(words.size() / 2);
    {
        GilRelease released(cost::simple(floats.size()));
        const int64_t* value = words.data();
        double* __restrict out = floats.data();
        for (size_t row = 0, rows = floats.size(); row < rows; ++row, value += 2) {
            if (!excess(value) && (uint64_t(value[0]) + (uint64_t(1) << 53)) >> 54 == 0) {
                out[row] = double(value[0]) / divisor;
            } else {
                auto bits = (unsigned __int128)value[1] << 64 | uint64_t(value[0]);
                out[row] = double((long double)__int128(bits) / divisor);
            }
        }
    }
    return floats;
}

// Converts as `to_floats` does, unless a value has more than 51 bits. Adding such a value to the
// bits of 1.5 * 2^52 gives a double, which needs no instruction that only AVX-512 has.
MRGRAPH_MULTIVERSION bool divide_short(const int64_t* values, size_t count, double divisor,
                                       double* __restrict out) {
    uint64_t large = 0;
    for (size_t row = 0; row < count; ++row) {
        uint64_t bits = uint64_t(values[row]) + 0x4338000000000000;
        large |= bits >> 52 ^ 0x433;
        double shifted;
        std::memcpy(&shifted, &bits, sizeof bits);
        out[row] = (shifted - 0x1.8p52) / divisor;
    }
    return !large;
}

std::optional<Out<double>> short_to_floats(In<int64_t> values, double divisor) {
    auto floats = allocate<double>(values.size());
    {
        GilRelease released(cost::simple(values.size()));
        if (!divide_short(values.data(), values.size(), divisor, floats.data()))
            return std::nullopt;
    }
    return floats;
}

}  // namespace

MRGRAPH_SUBMODULE(decimals, module) {
    module.def("narrow", narrow);
    module.def("widen", widen);
    module.def("add", add);
    module.def("subtract", subtract);
    module.def("multiply", multiply);
    module.def("to_floats", to_floats);
    module.def("short_to_floats", short_to_floats);
}

}  // namespace mrgraph
