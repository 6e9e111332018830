// Parses numbers that are separated by spaces or tabs. Every value is correctly rounded, as it is
// by Python's float(). Nothing here needs the GIL.
#pragma once

#include <locale.h>
#include <stdlib.h>

#include <charconv>
#include <limits>
#include <string>

#include "byte_scan.hpp"

namespace mrgraph {

constexpr double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
constexpr uint64_t digit_scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

inline bool is_digit(char c) { return uint8_t(c - '0') < 10; }
inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
inline bool is_sign(char c) { return c == '-' || c == '+'; }
inline bool is_exponent(char c) { return (c | 32) == 'e' || (c | 32) == 'd'; }

// Sets `value` to mantissa * 10^exponent. Returns false unless one operation on exact operands
// gives the correctly rounded result.
inline bool scale(uint64_t mantissa, int64_t exponent, double& value) {
    if (exponent < -22 || exponent > 22) return false;
    auto scaled = [&](auto exact) {
        return exponent > 0 ? exact * powers_of_ten[exponent] : exact / powers_of_ten[-exponent];
    };
    if (mantissa >> 53 == 0) {
        value = scaled(double(int64_t(mantissa)));
        return true;
    }
#ifdef __x86_64__
    // Rounding to 64 bits and then to 53 is correct, unless the first result lies exactly halfway
    // between two doubles.
    long double wide = scaled(static_cast<long double>(mantissa));
    uint64_t significand;
    std::memcpy(&significand, &wide, sizeof significand);
    value = wide;
    return std::numeric_limits<long double>::digits == 64 && (significand & 0x7FF) != 0x400;
#else
    return false;
#endif
}

// Parses all of `field` with the syntax and rounding of Python's float(), less its underscores and
// surrounding white space. CPython's own parser is not used, because it needs the GIL.
inline bool parse_float(const std::string& field, double& value) {
    // strtod also takes leading white space, hexadecimal numbers and "nan(...)".
    if (field.empty() || uint8_t(field[0]) <= ' ') return false;
    for (char c : field)
        if (c == 'x' || c == 'X' || c == '(') return false;
    // The process's own locale may have another decimal point.
    static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", locale_t());
    if (!c_locale) throw std::bad_alloc();
    char* end;
    value = strtod_l(field.c_str(), &end, c_locale);
    return end == field.c_str() + field.size();
}

// The text must end with a newline, which is the sentinel that stops every loop here.
class NumberParser {
public:
    NumberParser(std::string_view text, char point, std::string_view comments)
        : end_(text.data() + text.size()), point_(point) {
        for (uint8_t c : comments) ends_line_[c] = ends_field_[c] = true;
        ends_line_['\n'] = ends_field_['\n'] = ends_field_[' '] = ends_field_['\t'] = true;
    }

    // Switches to another piece of text, which ends at `end`.
    void set_end(const char* end) { end_ = end; }

    bool ends_line(char c) const { return ends_line_[uint8_t(c)]; }

    const char* field_end(const char* at) const {
        while (!ends_field_[uint8_t(*at)]) ++at;
        return at;
    }

    // Returns the end of the field, or null if it is not a number.
    const char* number(const char* start, double& value) const {
        bool negative = *start == '-';
        const char *first = start + negative, *at = first;
        uint64_t mantissa = 0;
        for (; is_digit(*at); ++at) mantissa = mantissa * 10 + (*at - '0');
        int64_t digits = at - first, exponent = 0;
        if (*at == point_) {
            const char* fraction = ++at;
            at = append_digits(at, mantissa);
            exponent = fraction - at;
            digits -= exponent;
        }
        if (!ends_field_[uint8_t(*at)]) {
            if (!is_exponent(*at)) return parse_slow(start, value);
            bool negative_power = *++at == '-';
            const char* power_start = at += is_sign(*at);
            int power = 0;
            for (; is_digit(*at) && power < 1000; ++at) power = power * 10 + (*at - '0');
            if (at == power_start || !ends_field_[uint8_t(*at)]) return parse_slow(start, value);
            exponent += negative_power ? -power : power;
        }
        if (digits >= 1 && digits <= 19 && scale(mantissa, exponent, value)) {
            constexpr double signs[] = {1, -1};
            value *= signs[negative];
            return at;
        }
#ifdef __cpp_lib_to_chars
        auto [stop, error] = std::from_chars(start, at, value);
        if (stop == at && error == std::errc()) return at;
#endif
        return parse_slow(start, value);
    }

private:
    // Consumes up to eight digits in each step, without branching on their number.
    const char* append_digits(const char* at, uint64_t& mantissa) const {
        while (end_ - at > 8) {
            uint64_t word;
            std::memcpy(&word, at, 8);
            word ^= 0x3030303030303030;
            uint64_t non_digits = (word | (word + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0;
            size_t count = non_digits ? __builtin_ctzll(non_digits) / 8 : 8;
            if (!count) return at;
            word <<= 64 - 8 * count;
            word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
            word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
            mantissa = mantissa * digit_scales[count] + uint32_t(word * 10000 + (word >> 32));
            at += count;
            if (non_digits) return at;
        }
        for (; is_digit(*at); ++at) mantissa = mantissa * 10 + (*at - '0');
        return at;
    }

    // The slow path for unusual formats. It rewrites the field in standard syntax for
    // `parse_float`.
    __attribute__((noinline)) const char* parse_slow(const char* start, double& value) const {
        const char* stop = field_end(start);
        std::string field(start, stop);
        for (char& c : field) {
            if (c == '.' && point_ != '.') return nullptr;
            c = c == point_ ? '.' : is_exponent(c) ? 'e' : c;
        }
        // Fortran leaves the letter out of a three-digit exponent: 1.5-103.
        size_t sign = field.size() - 4;
        if (field.size() > 5 && is_sign(field[sign]) && is_digit(field[sign - 1]) &&
            field.find('.') < sign)
            field.insert(sign, "e");
        return parse_float(field, value) ? stop : nullptr;
    }

    const char* end_;
    char point_;
    bool ends_line_[256] = {}, ends_field_[256] = {};
};

}  // namespace mrgraph
