// The base class and helpers that the parsers of docking poses share. Atoms are not stored: each
// one updates a least-squares fit, which reduces the pose to three slopes. Nothing here needs the
// GIL.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "number_parser.hpp"

namespace mrgraph {

using Line = std::string_view;
using Point = std::array<double, 3>;
constexpr double missing = std::numeric_limits<double>::quiet_NaN();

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

// Parses eight bytes in printf's format "%8.Nf", where N is `decimals`, without branching on the
// number of digits. Returns false if they are in any other format.
template <int decimals>
inline bool parse_fixed_width(const char* field, double& value) {
    constexpr int point = 8 * (7 - decimals);
    constexpr uint64_t ones = 0x0101010101010101, whole_part = (uint64_t(1) << point) - 1;
    uint64_t word;
    std::memcpy(&word, field, 8);
    bool has_point = uint8_t(word >> point) == '.';
    word = (word & ~whole_part << 8) | (word & whole_part) << 8 | ' ';
    // Digits have bit 4 set. Spaces and the minus sign do not.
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

// The sums of a least-squares fit. Coordinates are taken relative to the first atom, so that equal
// coordinates cancel exactly.
class LinearFit {
public:
    void add(const Point& atom) {
        if (!atoms_++) origin_ = atom;
        double x = atom[0] - origin_[0], y = atom[1] - origin_[1], z = atom[2] - origin_[2];
        x_ += x, y_ += y, z_ += z;
        xx_ += x * x, yy_ += y * y, xy_ += x * y, yz_ += y * z, xz_ += x * z;
    }

    int64_t atoms() const { return atoms_; }

    // Returns the regression slopes of y on x, z on y and z on x. An undefined slope is not finite.
    Point slopes() const {
        // Both variances are scaled by n^2, like the covariances that they divide.
        double n = atoms_, variance_x = n * xx_ - x_ * x_, variance_y = n * yy_ - y_ * y_;
        return {(n * xy_ - x_ * y_) / variance_x, (n * yz_ - y_ * z_) / variance_y,
                (n * xz_ - x_ * z_) / variance_x};
    }

private:
    int64_t atoms_ = 0;
    Point origin_ = {};
    double x_ = 0, y_ = 0, z_ = 0, xx_ = 0, yy_ = 0, xy_ = 0, yz_ = 0, xz_ = 0;
};

struct ParseError {
    size_t offset;  // The offending line's byte offset in all the text fed so far.
    const char* reason;
};

class PoseParser {
public:
    virtual ~PoseParser() = default;

    // Parses complete lines, each with its newline. A pose may continue in the next call. Throws
    // ParseError if the text is malformed.
    virtual void feed(std::string_view text) = 0;
    // Signals the end of the input. Throws ParseError if the last pose is incomplete.
    virtual void finish() = 0;

    // The three slopes and the energy of each finished pose.
    std::array<std::vector<double>, 4> columns;
    // Held while the parser is fed and its columns are read.
    ObjectMutex mutex;

protected:
    // Every line given to `visit` is followed in memory by a newline.
    template <class Visit>
    void for_each_line(std::string_view text, Visit visit) {
        size_t start = 0;
        for_each_match(text, [](ByteVector c) { return c == '\n'; }, [&](size_t end) {
            visit(Line(text.data() + start, end - start));
            line_offset_ += end + 1 - start;
            start = end + 1;
        });
    }

    // Handles line continuation. If `line` ends with `marker`, this saves it and returns false.
    // Otherwise it prepends any saved lines to `line` and returns true.
    bool join_continuation(Line& line, char marker) {
        bool continues = !line.empty() && line.back() == marker;
        if (!continues && unfinished_.empty()) return true;
        unfinished_.append(line.data(), line.size() - continues);
        if (continues) return false;
        joined_ = unfinished_ + '\n';
        unfinished_.clear();
        line = Line(joined_.data(), joined_.size() - 1);
        return true;
    }

    // Removes the next field from `rest` and parses it. Returns false if it is not a number.
    bool take_number(Line& rest, double& value) {
        const char *at = rest.data(), *end = at + rest.size();
        while (is_blank(*at)) ++at;
        numbers_.set_end(end + 1);
        if (at >= end || !(at = numbers_.number(at, value))) return false;
        rest = Line(at, end - at);
        return true;
    }

    // Parses part of a line. Returns false unless it holds exactly one number.
    bool read_number(Line field, double& value) {
        std::string copy(trimmed(field));
        copy += '\n';
        Line rest(copy.data(), copy.size() - 1);
        return take_number(rest, value) && rest.empty();
    }

    void take_energy(Line rest) {
        if (!take_number(rest, energy_)) energy_ = missing;
    }

    // Adds the atom whose coordinates are the next three fields.
    void take_atom(Line& rest, const char* message) {
        Point atom;
        for (double& value : atom)
            if (!take_number(rest, value)) fail(message);
        fit_.add(atom);
    }

    // Adds the atom whose coordinates are in three fixed-width fields, starting at column `start`.
    template <size_t width, int decimals>
    void read_atom(Line line, size_t start, const char* message) {
        if (line.size() < start + 3 * width) fail(message);
        Point atom;
        for (size_t axis = 0; axis < 3; ++axis) {
            Line field(line.data() + start + axis * width, width);
            bool parsed = starts_with(field, Line("        ", width - 8)) &&
                            parse_fixed_width<decimals>(field.data() + width - 8, atom[axis]);
            if (!parsed && !read_number(field, atom[axis])) fail(message);
        }
        fit_.add(atom);
    }

    void begin_pose() { pose_offset_ = line_offset_; }

    void end_pose() {
        Point slopes = fit_.slopes();
        for (size_t axis = 0; axis < 3; ++axis) columns[axis].push_back(slopes[axis]);
        columns[3].push_back(energy_);
        fit_ = {};
        energy_ = missing;
    }

    int64_t atoms() const { return fit_.atoms(); }
    [[noreturn]] void fail(const char* reason) const { throw ParseError{line_offset_, reason}; }
    [[noreturn]] void fail_pose(const char* reason) const {
        throw ParseError{pose_offset_, reason};
    }

    double energy_ = missing;

private:
    LinearFit fit_;
    NumberParser numbers_{{}, '.', {}};
    std::string unfinished_, joined_;
    size_t line_offset_ = 0, pose_offset_ = 0;
};

}  // namespace mrgraph
