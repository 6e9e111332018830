// Cuts the lines of pose files into fields, and parses their numbers. Nothing here needs the GIL.
#pragma once

#include <strings.h>

#include <array>
#include <cmath>

#include "number_parser.hpp"

namespace mrgraph {

using Line = std::string_view;
using Point = std::array<double, 3>;
constexpr double missing = std::numeric_limits<double>::quiet_NaN();

// A padded line is followed in memory by a newline, and then by this many bytes that may be read.
constexpr size_t line_padding = 16;

inline bool is_letter(char c) { return uint8_t((c | 32) - 'a') < 26; }

inline bool equal_in_any_case(Line a, Line b) {
    if (a.size() != b.size()) return false;
    return a.empty() || ((a[0] | 32) == (b[0] | 32) && !strncasecmp(a.data(), b.data(), a.size()));
}

inline bool starts_with(Line line, Line start) {
    return line.size() >= start.size() && !std::memcmp(line.data(), start.data(), start.size());
}

inline Line trimmed(Line line) {
    while (!line.empty() && is_blank(line.back())) line.remove_suffix(1);
    while (!line.empty() && is_blank(line.front())) line.remove_prefix(1);
    return line;
}

// Removes the next field from `line`, and returns it. Spaces or tabs separate the fields.
inline Line take_field(Line& line) {
    size_t start = 0;
    while (start < line.size() && is_blank(line[start])) ++start;
    size_t stop = start;
    while (stop < line.size() && !is_blank(line[stop])) ++stop;
    Line field(line.data() + start, stop - start);
    line.remove_prefix(stop);
    return field;
}

// Parses three fields of eight bytes in printf's format "%8.Nf", where N is `decimals`, without
// branching on the number of digits. Returns false if one is in any other format.
template <int decimals>
inline bool parse_fixed_width(const char* x, const char* y, const char* z, Point& point) {
    using Words = uint64_t __attribute__((vector_size(16)));
    auto load = [](const char* field) {
        uint64_t word;
        std::memcpy(&word, field, 8);
        return word;
    };
    ByteVector xy = ByteVector(Words{load(x), load(y)}), z0 = ByteVector(Words{load(z), 0});
    auto is_digit = [](ByteVector bytes) { return (bytes >= '0') & (bytes <= '9'); };

    // Each mask has eight bits for each field. Spaces lead, and then perhaps one minus sign.
    auto mask = [&](auto test) { return sign_bits(test(xy)) | sign_bits(test(z0)) << 16; };
    constexpr Mask ones = 0x010101, dot = ones << (7 - decimals), may_lead = (dot >> 1) - ones;
    Mask minus = mask([](ByteVector bytes) { return bytes == '-'; });
    Mask lead = minus | mask([](ByteVector bytes) { return bytes == ' '; });
    Mask faults = (mask([](ByteVector bytes) { return bytes == '.'; }) ^ dot) |
                  ((mask(is_digit) | dot | (lead & may_lead)) ^ 0xFFFFFF) |
                  (lead & ((lead + ones) | minus << 1));

    // Taking the point out leaves seven digits. Neighbours are then merged, in three steps.
    auto magnitudes = [&](ByteVector bytes) {
        using Shorts = uint16_t __attribute__((vector_size(16)));
        using Ints = uint32_t __attribute__((vector_size(16)));
        constexpr uint64_t whole_part = (uint64_t(1) << 8 * (7 - decimals)) - 1;
        Words digits = Words((bytes & 15) & is_digit(bytes));
        Shorts pairs = Shorts((digits & ~whole_part) | (digits & whole_part) << 8);
        pairs = pairs * uint16_t(10 * 256 + 1) >> 8;
        Ints fours = Ints(pairs * Shorts{100, 1, 100, 1, 100, 1, 100, 1});
        fours = (fours & 0xFFFF) + (fours >> 16);
        return Words(fours);
    };
    Words first = magnitudes(xy), last = magnitudes(z0);
    uint64_t halves[] = {first[0], first[1], last[0]};
    for (size_t axis = 0; axis < 3; ++axis) {
        constexpr double divisors[] = {powers_of_ten[decimals], -powers_of_ten[decimals]};
        int32_t magnitude = (halves[axis] * ((uint64_t(10000) << 32) + 1)) >> 32;
        point[axis] = magnitude / divisors[uint8_t(minus >> 8 * axis) != 0];
    }
    return !faults;
}

// Returns the rest of the line after `label`, or an empty view if the line has no such label.
inline Line after(Line line, Line label) {
    size_t at = line.find(label);
    return line.substr(at == Line::npos ? line.size() : at + label.size());
}

// Does the same as `take_field` for a padded line, 16 bytes at a time.
__attribute__((always_inline)) inline Line take_padded_field(Line& line) {
    ByteVector bytes;
    std::memcpy(&bytes, line.data(), sizeof bytes);
    Mask blank = sign_bits((bytes == ' ') | (bytes == '\t'));
    size_t start = __builtin_ctzll(~blank);
    size_t stop = __builtin_ctzll((blank | sign_bits(bytes == '\n') | 1 << 16) >> start) + start;
    if (__builtin_expect(stop == 16 || stop > line.size(), 0)) {
        Line rest = line, field = take_field(rest);
        return line = rest, field;
    }
    Line field(line.data() + start, stop - start);
    line.remove_prefix(stop);
    return field;
}

// Returns -1 if the field is not a non-negative integer of up to nine digits.
inline int64_t parse_count(Line field) {
    field = trimmed(field);
    if (field.empty() || field.size() > 9) return -1;
    int64_t count = 0;
    for (char c : field) {
        if (!is_digit(c)) return -1;
        count = count * 10 + (c - '0');
    }
    return count;
}

// Parses a right-aligned count without checking it. The low four bits of a space are zero.
template <size_t width>
inline int64_t parse_aligned_count(const char* field) {
    int64_t count = 0;
    for (size_t at = 0; at < width; ++at) count = count * 10 + (field[at] & 15);
    return count;
}

// Up to eight bytes of a line, which can be kept after the line's block is gone.
class Label {
public:
    Label() = default;

    // The field must lie in a padded line.
    explicit Label(Line field) {
        std::memcpy(&bytes_, field.data(), 8);
        if (field.size() < 8) bytes_ &= (uint64_t(1) << 8 * field.size()) - 1;
    }

    uint64_t bytes() const { return bytes_; }

    Line text() const {
        size_t size = bytes_ ? 8 - __builtin_clzll(bytes_) / 8 : 0;
        return trimmed(Line(reinterpret_cast<const char*>(&bytes_), size));
    }

private:
    uint64_t bytes_ = 0;
};

class FieldParser {
public:
    // Removes the next field from a line that is followed by a newline, and parses it. Returns
    // false if it is not a number.
    bool take_number(Line& rest, double& value) {
        const char *at = rest.data(), *end = at + rest.size();
        while (is_blank(*at)) ++at;
        numbers_.set_end(end + 1);
        if (at >= end || !(at = numbers_.number(at, value))) return false;
        rest = Line(at, end - at);
        return true;
    }

    bool take_point(Line& rest, Point& point) {
        for (double& value : point)
            if (!take_number(rest, value)) return false;
        return true;
    }

    // Parses part of a line. Returns false unless it holds exactly one number.
    bool read_number(Line field, double& value) {
        field = trimmed(field);
        char copy[64];
        if (field.size() >= sizeof copy) return false;
        *std::copy(field.begin(), field.end(), copy) = '\n';
        Line rest(copy, field.size());
        return take_number(rest, value) && rest.empty();
    }

    // Parses three fields in printf's format "%W.Nf", which start at column `start`. Returns false
    // unless each lies exactly in its columns.
    template <size_t width, int decimals>
    bool read_aligned_point(Line line, size_t start, Point& point) {
        if (line.size() < start + 3 * width) return false;
        constexpr size_t extra = width - 8;
        const char* x = line.data() + start;
        for (size_t axis = 0; axis < 3; ++axis)
            if (std::memcmp(x + axis * width, "        ", extra)) return false;
        x += extra;
        return parse_fixed_width<decimals>(x, x + width, x + 2 * width, point);
    }

    // Parses the same fields in any other layout. Returns the column after them, or 0 if the line
    // does not have three whole numbers there.
    __attribute__((noinline)) size_t read_point(Line line, size_t start, size_t width,
                                                size_t decimals, Point& point) {
        if (size_t end = read_shifted_point(line, start, width, decimals, point)) return end;
        size_t end = start + 3 * width;
        if (line.size() < end || !is_point_end(line.substr(end))) return 0;
        if (start && (is_digit(line[start - 1]) || line[start - 1] == '-')) return 0;
        for (size_t axis = 0; axis < 3; ++axis)
            if (!read_number(line.substr(start + axis * width, width), point[axis])) return 0;
        return end;
    }

    // A value that is too long for its field pushes the rest of the line to the right, and may
    // touch the value before it. Each number still has all its decimals, which show where it ends.
    size_t read_shifted_point(Line line, size_t start, size_t width, size_t decimals,
                              Point& point) {
        size_t first_point = line.find('.', start - std::min<size_t>(start, 4)), at = first_point;
        if (at == Line::npos) return 0;
        while (at && is_digit(line[at - 1])) --at;
        if (at && line[at - 1] == '-') --at;
        if (at && !is_blank(line[at - 1])) return 0;

        // Digits may touch only as printf makes them: after a whole field, and in a whole field.
        bool may_touch = first_point + 1 + decimals >= start + width;
        for (size_t places : {decimals, skip_digits(line, first_point + 1) - first_point - 1}) {
            size_t end = at, axis = 0;
            for (; axis < 3 && places >= decimals; ++axis) {
                size_t begin = end, first = line.find_first_not_of(" \t", begin);
                if (first == Line::npos) break;
                size_t dot = skip_digits(line, first + (line[first] == '-'));
                end = dot + 1 + places;
                if (end > line.size() || line[dot] != '.') break;
                if (skip_digits(line, dot + 1) < end) break;
                bool touches = axis && first == begin && line[first] != '-';
                if (touches && (!may_touch || end - begin < width)) break;
                if (!read_number(line.substr(first, end - first), point[axis])) break;
            }
            if (axis == 3 && is_point_end(line.substr(end))) return end;
        }
        return 0;
    }

private:
    static size_t skip_digits(Line line, size_t at) {
        while (at < line.size() && is_digit(line[at])) ++at;
        return at;
    }

    // Tests that the last coordinate's digits do not go on. Only a PDB occupancy may touch them.
    static bool is_point_end(Line rest) {
        if (rest.empty() || !is_digit(rest[0])) return true;
        return skip_digits(rest, 0) == 3 && rest.size() >= 6 && rest[3] == '.';
    }

    NumberParser numbers_{{}, '.', {}};
};

}  // namespace mrgraph
