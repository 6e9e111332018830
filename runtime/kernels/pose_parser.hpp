// What the formats of docking poses share. A pose is reduced to its slopes as its atoms go by.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "number_parser.hpp"

namespace mrgraph {

using Line = std::string_view;
using Point = std::array<double, 3>;
constexpr double absent = std::numeric_limits<double>::quiet_NaN();

inline bool starts_with(Line line, Line start) {
    return line.size() >= start.size() && !std::memcmp(line.data(), start.data(), start.size());
}

inline Line trimmed(Line line) {
    while (!line.empty() && is_blank(line.back())) line.remove_suffix(1);
    while (!line.empty() && is_blank(line.front())) line.remove_prefix(1);
    return line;
}

// Removes the next field between blanks from `line`, and returns it.
inline Line take_field(Line& line) {
    size_t start = 0;
    while (start < line.size() && is_blank(line[start])) ++start;
    size_t stop = start;
    while (stop < line.size() && !is_blank(line[stop])) ++stop;
    Line field(line.data() + start, stop - start);
    line.remove_prefix(stop);
    return field;
}

// Reads eight bytes as printf writes them with that many decimals, with no branch on the width.
template <int decimals>
inline bool read_printed(const char* field, double& value) {
    constexpr int point = 8 * (7 - decimals);
    constexpr uint64_t ones = 0x0101010101010101, whole_part = (uint64_t(1) << point) - 1;
    uint64_t word;
    std::memcpy(&word, field, 8);
    bool has_point = uint8_t(word >> point) == '.';
    word = (word & ~whole_part << 8) | (word & whole_part) << 8 | ' ';
    // Digits have bit 4 set. Blanks and the minus do not.
    int lead = __builtin_ctzll((word & 0x10 * ones) | uint64_t(0x10) << point) - 4;
    uint64_t leading = (uint64_t(1) << lead) - 1, marks = (word ^ ' ' * ones) & leading;
    bool negative = marks == uint64_t('-' ^ ' ') << (lead - 8);
    word = (word ^ '0' * ones) & ~leading;
    bool all_digits = !((word | (word + 6 * ones)) & 0xF0 * ones);
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    constexpr double signs[] = {1, -1};
    value = int32_t(word * 10000 + (word >> 32)) / powers_of_ten[decimals] * signs[negative];
    return has_point & all_digits & (negative | !marks);
}

// Least-squares sums, taken from the first atom so that equal coordinates cancel exactly.
class Fit {
public:
    void add(const Point& atom) {
        if (!atoms_++) origin_ = atom;
        double x = atom[0] - origin_[0], y = atom[1] - origin_[1], z = atom[2] - origin_[2];
        x_ += x, y_ += y, z_ += z;
        xx_ += x * x, yy_ += y * y, xy_ += x * y, yz_ += y * z, xz_ += x * z;
    }

    int64_t atoms() const { return atoms_; }

    // Of y on x, z on y and z on x. One that is not defined is not finite.
    Point slopes() const {
        double n = atoms_, spread_x = n * xx_ - x_ * x_, spread_y = n * yy_ - y_ * y_;
        return {(n * xy_ - x_ * y_) / spread_x, (n * yz_ - y_ * z_) / spread_y,
                (n * xz_ - x_ * z_) / spread_x};
    }

private:
    int64_t atoms_ = 0;
    Point origin_ = {};
    double x_ = 0, y_ = 0, z_ = 0, xx_ = 0, yy_ = 0, xy_ = 0, yz_ = 0, xz_ = 0;
};

struct Fault {
    size_t offset;  // of the line to blame, among all the text fed
    const char* reason;
};

class PoseParser {
public:
    virtual ~PoseParser() = default;

    // Takes whole lines, each with its newline. A pose may go on in the next call. Throws a Fault.
    virtual void feed(std::string_view text) = 0;
    // There are no more lines. Throws a Fault.
    virtual void finish() = 0;

    // The three slopes and the energy of each finished pose.
    std::array<std::vector<double>, 4> columns;
    // Held while the parser is fed and its columns are read.
    ObjectMutex mutex;

protected:
    // Every line given to `visit` is followed in memory by a newline.
    template <class Visit>
    void each_line(std::string_view text, Visit visit) {
        size_t start = 0;
        for_each_byte(text, [](Lanes c) { return c == '\n'; }, [&](size_t end) {
            visit(Line(text.data() + start, end - start));
            line_offset_ += end + 1 - start;
            start = end + 1;
        });
    }

    // False if `line` ends with `mark`, and so goes on. Else it is joined to those before it.
    bool is_complete(Line& line, char mark) {
        bool goes_on = !line.empty() && line.back() == mark;
        if (!goes_on && unfinished_.empty()) return true;
        unfinished_.append(line.data(), line.size() - goes_on);
        if (goes_on) return false;
        joined_ = unfinished_ + '\n';
        unfinished_.clear();
        line = Line(joined_.data(), joined_.size() - 1);
        return true;
    }

    // Removes the next field from the rest of a line, which must be a number.
    bool take_number(Line& rest, double& value) {
        const char *at = rest.data(), *end = at + rest.size();
        while (is_blank(*at)) ++at;
        numbers_.limit(end + 1);
        if (at >= end || !(at = numbers_.number(at, value))) return false;
        rest = Line(at, end - at);
        return true;
    }

    // Whether a part of a line holds just one number.
    bool read_number(Line field, double& value) {
        std::string copy(trimmed(field));
        copy += '\n';
        Line rest(copy.data(), copy.size() - 1);
        return take_number(rest, value) && rest.empty();
    }

    void take_energy(Line rest) {
        if (!take_number(rest, energy_)) energy_ = absent;
    }

    // Adds the atom whose coordinates are the next three fields.
    void take_atom(Line& rest, const char* complaint) {
        Point atom;
        for (double& value : atom)
            if (!take_number(rest, value)) fail(complaint);
        fit_.add(atom);
    }

    // Adds the atom whose coordinates stand in three fields of a fixed width, from column `start`.
    template <size_t width, int decimals>
    void read_atom(Line line, size_t start, const char* complaint) {
        if (line.size() < start + 3 * width) fail(complaint);
        Point atom;
        for (size_t axis = 0; axis < 3; ++axis) {
            Line field(line.data() + start + axis * width, width);
            bool is_usual = starts_with(field, Line("        ", width - 8)) &&
                            read_printed<decimals>(field.data() + width - 8, atom[axis]);
            if (!is_usual && !read_number(field, atom[axis])) fail(complaint);
        }
        fit_.add(atom);
    }

    void begin_pose() { pose_offset_ = line_offset_; }

    void end_pose() {
        Point slopes = fit_.slopes();
        for (size_t axis = 0; axis < 3; ++axis) columns[axis].push_back(slopes[axis]);
        columns[3].push_back(energy_);
        fit_ = {};
        energy_ = absent;
    }

    int64_t atoms() const { return fit_.atoms(); }
    [[noreturn]] void fail(const char* reason) const { throw Fault{line_offset_, reason}; }
    [[noreturn]] void fail_pose(const char* reason) const { throw Fault{pose_offset_, reason}; }

    double energy_ = absent;

private:
    Fit fit_;
    NumberParser numbers_{{}, '.', {}};
    std::string unfinished_, joined_;
    size_t line_offset_ = 0, pose_offset_ = 0;
};

}  // namespace mrgraph
