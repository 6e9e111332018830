// Inspects and rewrites the numbers in complete CSV rows, before Arrow converts them.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "number_parser.hpp"

namespace mrgraph {
namespace {

enum class Kind : uint8_t { other, integer, floating };

// A float64 holds every integer that has fewer digits than this.
constexpr size_t long_integer_digits = 16;

// Calls `visit(column, value)` for each field, with the value stripped of quotes and blanks. Quotes
// follow the rules of `csv_rows`.
template <class Visit>
void for_each_field(std::string_view text, signed char delimiter, signed char quote, Visit visit) {
    auto is_padding = [&](signed char c) { return is_blank(c) || c == quote; };
    size_t column = 0, start = 0;
    bool quoted = false;
    size_t closed_at = SIZE_MAX - 1;
    auto special = [=](ByteVector c) {
        return (c == delimiter) | (c == quote) | (c == '\n') | (c == '\r');
    };
    for_each_match(text, special, [&](size_t at) {
        signed char c = text[at];
        if (c == quote) {
            if (quoted) closed_at = at;
            quoted = !quoted && (at == start || at == closed_at + 1);
        } else if (!quoted) {
            size_t end = at;
            while (start < end && is_padding(text[start])) ++start;
            while (start < end && is_padding(text[end - 1])) --end;
            if (start < end) visit(column, text.substr(start, end - start));
            column = c == delimiter ? column + 1 : 0;
            start = at + 1;
        }
    });
}

// A quick test that is true if any field may start with a leading zero or with a long integer.
bool may_be_lossy(std::string_view text, signed char delimiter, signed char quote) {
    // Blocks overlap, so that each byte is in some block together with the digits that follow it.
    for (size_t at = 0; at < text.size(); at += block_size - long_integer_digits - 1) {
        auto mask = [&](auto test) { return match_mask(text, at, test); };
        Mask starts = mask([=](ByteVector c) {
                          return (c == delimiter) | (c == quote) | (c <= ' ') | (c == '+');
                      }) << 1 | (at == 0);
        Mask digits = mask([](ByteVector c) { return (c >= '0') & (c <= '9'); });
        Mask zeros = mask([](ByteVector c) { return c == '0'; });
        Mask hexadecimal = mask([](ByteVector c) { return (c | 32) == 'x'; });
        Mask runs = digits;
        for (size_t length = 1; length < long_integer_digits; length *= 2) runs &= runs >> length;
        if (starts & zeros & (digits | hexadecimal) >> 1) return true;
        if (runs && (starts | mask([](ByteVector c) { return c == '-'; }) << 1) & runs) return true;
    }
    return false;
}

bool is_code(std::string_view value) {
    return value.size() > 1 && value[0] == '0' && (is_digit(value[1]) || (value[1] | 32) == 'x');
}

// Tests for an integer whose digits are neither the exact value of a float64 nor its shortest form.
bool is_too_long_for_float(std::string_view value) {
    value.remove_prefix(is_sign(value[0]));
    if (value.size() < long_integer_digits || !std::all_of(value.begin(), value.end(), is_digit))
        return false;
    double number = 0;
    parse_float(std::string(value), number);
    char text[320];
    auto format = [&](std::chars_format style) {
        return std::string(text, std::to_chars(text, text + sizeof text, number, style).ptr);
    };
    if (format(std::chars_format::fixed) == value) return false;
    std::string shortest = format(std::chars_format::scientific);
    shortest.erase(std::remove(shortest.begin(), shortest.end(), '.'), shortest.end());
    return shortest.substr(0, shortest.find('e')) !=
           value.substr(0, value.find_last_not_of('0') + 1);
}

std::vector<int64_t> lossy_values(In<uint8_t> bytes, signed char delimiter, signed char quote,
                                  In<uint8_t> kinds) {
    std::string_view text = text_of(bytes);
    std::vector<int64_t> positions(kinds.size(), -1);
    GilRelease released(cost::scan(text.size()));
    if (!may_be_lossy(text, delimiter, quote)) return positions;
    for_each_field(text, delimiter, quote, [&](size_t column, std::string_view value) {
        Kind kind = column < positions.size() ? Kind(kinds.data()[column]) : Kind::other;
        if (kind == Kind::other || positions[column] >= 0) return;
        if (is_code(value) || (kind == Kind::floating && is_too_long_for_float(value)))
            positions[column] = value.data() - text.data();
    });
    return positions;
}

// Returns the number without its marks, or nothing unless they divide its whole part into groups.
// The last group has three digits. The others have three too, or two as in India.
std::string ungrouped(std::string_view value, const std::vector<std::string>& marks) {
    size_t at = is_sign(value[0]);
    auto skip_digits = [&] {
        size_t start = at;
        while (at < value.size() && is_digit(value[at])) ++at;
        return at - start;
    };
    auto skip_mark = [&] {
        for (const std::string& mark : marks)
            if (value.substr(at, mark.size()) == mark) return at += mark.size(), true;
        return false;
    };
    size_t digits = skip_digits(), groups = 0;
    if (digits < 1 || digits > 3 || value[at - digits] == '0') return {};
    std::string number(value.substr(0, at));
    for (; skip_mark(); ++groups) {
        digits = skip_digits();
        if (digits < 2 || digits > 3) return {};
        number += value.substr(at - digits, digits);
    }
    return groups && digits == 3 ? number.append(value.substr(at)) : std::string();
}

nb::bytes without_thousands(In<uint8_t> bytes, signed char delimiter, signed char quote,
                            In<uint8_t> kinds, const std::vector<std::string>& marks) {
    std::string_view text = text_of(bytes);
    std::string result(text);
    {
        GilRelease released(cost::parse(text.size()));
        for_each_field(text, delimiter, quote, [&](size_t column, std::string_view value) {
            if (column >= kinds.size() || Kind(kinds.data()[column]) == Kind::other) return;
            std::string number = ungrouped(value, marks);
            if (number.empty()) return;
            // A blank that is not the delimiter keeps every row at its position.
            number.resize(value.size(), delimiter == ' ' ? '\t' : ' ');
            number.copy(result.data() + (value.data() - text.data()), number.size());
        });
    }
    return nb::bytes(result.data(), result.size());
}

}  // namespace

MRGRAPH_SUBMODULE(csv, module) {
    module.def("lossy_values", lossy_values);
    module.def("without_thousands", without_thousands);
}

}  // namespace mrgraph
