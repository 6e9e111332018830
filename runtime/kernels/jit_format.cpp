// Writing numbers as text and rounding them to decimals, as Python does, for compiled code.
#include <charconv>
#include <climits>
#include <cmath>

#include "jit_text.hpp"
#include "number_parser.hpp"

namespace mrgraph::jit {
namespace {

constexpr uint64_t zero_digits = 0x3030303030303030, eight_places = 100'000'000;

// This many bytes hold any integer in any base, and the repr of any float.
constexpr size_t number_capacity = 72;

// Returns the eight digits of a value below 10^8, as bytes from 0 to 9 in the order of text.
uint64_t eight_digits(uint32_t value) {
    uint64_t fours = value / 10000 | uint64_t(value % 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007F;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
    return tens | (twos - 10 * tens) << 8;
}

// These write whole words, so up to 7 bytes past the end that they return.

// Writes a value below 10^count in `count` digits, which is from 1 to 8.
char* write_places(char* out, uint32_t value, size_t count) {
    store(out, (eight_digits(value) | zero_digits) >> (64 - 8 * count));
    return out + count;
}

char* write_small(char* out, uint32_t value) {
    uint64_t digits = eight_digits(value);
    size_t zeros = first_bit(digits | uint64_t(1) << 56) / 8;
    store(out, (digits | zero_digits) >> 8 * zeros);
    return out + 8 - zeros;
}

inline char* write_decimal(char* out, uint64_t value) {
    if (value < eight_places) return write_small(out, value);
    uint64_t high = value / eight_places;
    out = high < eight_places
              ? write_small(out, high)
              : write_places(write_small(out, high / eight_places), high % eight_places, 8);
    return write_places(out, value % eight_places, 8);
}

char* write_grouped(char* out, uint64_t value) {
    uint32_t groups[6];
    size_t count = 0;
    for (; value >= 1000; value /= 1000) groups[count++] = value % 1000;
    out = write_small(out, value);
    while (count) {
        *out = ',';
        out = write_places(out + 1, groups[--count], 3);
    }
    return out;
}

char* write_bits(char* out, uint64_t value, unsigned bits_per_digit, const char* alphabet) {
    char* end = out + unsigned(last_bit(value | 1)) / bits_per_digit + 1;
    for (char* at = end; at > out; value >>= bits_per_digit)
        *--at = alphabet[value & low_bits(bits_per_digit)];
    return end;
}

char* write_minus(char* out, bool negative) {
    *out = '-';
    return out + negative;
}

char* write_non_finite(char* out, double value) {
    std::memcpy(out, std::isnan(value) ? "nan" : "inf", 3);
    return out + 3;
}

uint64_t magnitude(int64_t value) { return value < 0 ? -uint64_t(value) : value; }

// Right-aligns a number, which `write(out)` writes without a sign in up to `capacity` bytes. The
// fill goes first, and the result starts within it, so the digits never have to move.
template <class Write>
inline Text write_field(Context* context, size_t capacity, bool negative, char sign, int64_t width,
                        bool zero_pad, Write write) {
    size_t margin = std::max<int64_t>(width, 1);
    char* digits = fill_bytes(reserve(context, margin + capacity), zero_pad ? '0' : ' ', margin);
    char* end = write(digits);
    bool has_sign = negative | (sign != '-');
    size_t size = std::max<size_t>(end - digits + has_sign, margin);
    char *start = end - size, *sign_place = zero_pad ? start : digits - 1;
    // Without a sign, the byte lands past the end, which saves a branch.
    *(has_sign ? sign_place : end) = negative ? '-' : sign;
    commit(context, end - context->top);
    return Text::of(start, size, false);
}

// Returns the exact product of `size` and `power`, rounded to an integer with ties to even. The
// product must be below 2^53.
double round_product(double size, double power) {
    double product = size * power;
    if (product >= 0x1p52) return product;
    double rounded = product + 0x1p52 - 0x1p52;
    // Rounding the product cannot carry it across a half, but can carry it onto one.
    if (std::abs(product - rounded) != 0.5) return rounded;
    double error = std::fma(size, power, -product);
    return error == 0 ? rounded : product + std::copysign(0.5, error);
}

// `size` is not negative.
char* write_fixed(char* out, size_t capacity, double size, int precision) {
    if (precision > 16 || !(size * powers_of_ten[precision] < 0x1p53)) {
        if (!std::isfinite(size)) return write_non_finite(out, size);
        return std::to_chars(out, out + capacity, size, std::chars_format::fixed, precision).ptr;
    }
    int64_t unit = powers_of_ten[precision], whole = size;
    int64_t fraction = int64_t(round_product(size, powers_of_ten[precision])) - whole * unit;
    bool carries = fraction == unit;
    fraction = carries ? 0 : fraction;
    out = write_decimal(out, whole + carries);
    if (!precision) return out;
    *out++ = '.';
    if (precision <= 8) return write_places(out, fraction, precision);
    out = write_places(out, fraction / eight_places, precision - 8);
    return write_places(out, fraction % eight_places, 8);
}

// `size` is not negative.
char* write_repr(char* out, double size) {
    if (size >= 1e-4 && size < 1e7) {
        // No two decimals of 15 digits give the same double. So if this one gives `size`, it is the
        // shortest, apart from its trailing zeros.
        int64_t scaled = size * 1e8 + 0.5;
        if (scaled / 1e8 == size) {
            out = write_small(out, uint64_t(scaled) / eight_places);
            *out++ = '.';
            uint64_t digits = eight_digits(uint64_t(scaled) % eight_places);
            store(out, digits | zero_digits);
            return out + last_bit(digits | 1) / 8 + 1;
        }
    }
    if (size < 1e16 && size == double(int64_t(size))) {
        out = write_decimal(out, int64_t(size));
        std::memcpy(out, ".0", 2);
        return out + 2;
    }
    if (!std::isfinite(size)) return write_non_finite(out, size);
    using Style = std::chars_format;
    Style style = size >= 1e-4 && size < 1e16 ? Style::fixed : Style::scientific;
    return std::to_chars(out, out + number_capacity - 1, size, style).ptr;
}

// Python shows no sign for a NaN.
bool shows_minus(double value) { return std::signbit(value) & !std::isnan(value); }

__attribute__((noinline)) double round_by_python(Context* context, double value, int64_t digits) {
    PyObject* object = PyFloat_FromDouble(value);
    if (!object) fall_back(context);
    PyObject* result =
        PyObject_CallMethod(object, "__round__", "L", static_cast<long long>(digits));
    Py_DECREF(object);
    if (!result) fall_back(context);
    value = PyFloat_AsDouble(result);
    Py_DECREF(result);
    return value;
}

}  // namespace

MRGRAPH_MULTIVERSION
Text int_to_text(Context* context, int64_t value) {
    char* out = write_minus(reserve(context, number_capacity), value < 0);
    return commit_text(context, write_decimal(out, magnitude(value)), false);
}
MRGRAPH_EXPORT(int_to_text);

Text float_to_text(Context* context, double value) {
    char* out = write_minus(reserve(context, number_capacity), shows_minus(value));
    return commit_text(context, write_repr(out, std::abs(value)), false);
}
MRGRAPH_EXPORT(float_to_text);

// `kind` is one of "dxXob", and `sign` one of "-+ ". Only 'd' without `zero_pad` can be grouped.
Text format_int(Context* context, int64_t value, int64_t kind, int64_t sign, int64_t width,
                int64_t zero_pad, int64_t grouping) {
    return write_field(context, number_capacity, value < 0, sign, width, zero_pad, [&](char* out) {
        uint64_t size = magnitude(value);
        if (kind == 'd') return grouping ? write_grouped(out, size) : write_decimal(out, size);
        const char* alphabet = kind == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
        return write_bits(out, size, kind == 'b' ? 1 : kind == 'o' ? 3 : 4, alphabet);
    });
}
MRGRAPH_EXPORT(format_int);

Text format_fixed(Context* context, double value, int64_t precision, int64_t sign, int64_t width,
                  int64_t zero_pad) {
    // The largest double has 309 digits before its point.
    constexpr size_t whole_capacity = 310;
    if (uint64_t(precision) > INT_MAX - whole_capacity) fall_back(context);
    size_t capacity = whole_capacity + precision;
    auto write = [&](char* out) { return write_fixed(out, capacity, std::abs(value), precision); };
    return write_field(context, capacity, shows_minus(value), sign, width, zero_pad, write);
}
MRGRAPH_EXPORT(format_fixed);

double round_float(Context* context, double value, int64_t digits) {
    double size = std::abs(value);
    if (digits >= 0 && digits <= 22) {
        double power = powers_of_ten[digits], product = size * power;
        // Both operands of the division are exact, so it gives the double nearest to the decimal.
        if (product < 0x1p53) return std::copysign(round_product(size, power) / power, value);
        // Here the decimals lie closer together than the doubles, or the value is not finite.
        if (product != 0x1p53) return value;
    } else if (digits < 0 && digits >= -15 && size < 0x1p53) {
        int64_t unit = powers_of_ten[-digits], units = int64_t(size) / unit;
        double rest = size - double(units * unit), half = unit / 2;
        units += (rest > half) | ((rest == half) & units);
        return std::copysign(double(units * unit), value);
    }
    return round_by_python(context, value, digits);
}
MRGRAPH_EXPORT(round_float);

}  // namespace mrgraph::jit
