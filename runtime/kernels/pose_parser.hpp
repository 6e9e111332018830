// The base class of the parsers of docking poses. A parser collects each record of its format as a
// Molecule and its Annotations. The LigandFinder picks out the ligands, and `add_row` makes each
// into a row. Nothing here needs the GIL.
#pragma once

#include <optional>
#include <utility>

#include "pose_ligands.hpp"

namespace mrgraph {

// Returns the least-squares slopes of y on x, z on y and z on x. An undefined slope is not finite.
inline Point slopes_of(const Atom* first, const Atom* last) {
    double sum_x = 0, sum_y = 0, sum_z = 0, xx = 0, yy = 0, xy = 0, yz = 0, xz = 0;
    for (const Atom* atom = first; atom != last; ++atom) {
        // Coordinates are taken relative to the first atom, so that equal ones cancel exactly.
        const Point &at = atom->position, &origin = first->position;
        double x = at[0] - origin[0], y = at[1] - origin[1], z = at[2] - origin[2];
        sum_x += x, sum_y += y, sum_z += z;
        xx += x * x, yy += y * y, xy += x * y, yz += y * z, xz += x * z;
    }
    // Both variances are scaled by n^2, like the covariances that they divide.
    double n = last - first;
    double variance_x = n * xx - sum_x * sum_x, variance_y = n * yy - sum_y * sum_y;
    return {(n * xy - sum_x * sum_y) / variance_x, (n * yz - sum_y * sum_z) / variance_y,
            (n * xz - sum_x * sum_z) / variance_x};
}

constexpr auto newlines = [](ByteVector bytes) { return bytes == '\n'; };

struct ParseError {
    size_t offset;  // The offending line's byte offset in all the text fed so far.
    const char* reason;
};

// Collects lines that may span several blocks. Adjacent lines are copied together.
class SavedLines {
public:
    void add(Line line) {
        if (line.data() != end_) flush(), start_ = line.data();
        end_ = line.data() + line.size() + 1;
    }

    // Must be called before the memory of the added lines is reused.
    void flush() {
        if (start_) text.append(start_, end_ - start_);
        start_ = end_ = nullptr;
    }

    std::string text;

private:
    const char *start_ = nullptr, *end_ = nullptr;
};

class PoseParser {
public:
    virtual ~PoseParser() = default;

    // Parses complete lines, each with its newline. A pose may continue in the next call. Throws
    // ParseError if the text is malformed.
    virtual void feed(std::string_view text) = 0;

    // Signals the end of the input. Throws ParseError if the last pose is incomplete.
    void finish() {
        end_input();
        if (leading_receptor_ && ends_file) throw *leading_receptor_;
    }

    // Whether the input starts where its file does, and ends where its file does.
    bool starts_file = true, ends_file = true;
    // The three slopes and the energy of each finished pose.
    std::array<std::vector<double>, 4> columns;
    // Held while the parser is fed and its columns are read.
    ObjectMutex mutex;

protected:
    virtual void end_input() = 0;
    // Appends the bonds in one of the lines that were added to `bond_lines_`. The line is padded.
    virtual void read_bonds(Line, std::vector<Bond>&) const {}

    // Every line given to `visit` is padded. So the last few are given from a copy.
    template <class Visit>
    void for_each_line(std::string_view text, Visit visit) {
        size_t in_place = text.size() > line_padding
                              ? text.rfind('\n', text.size() - line_padding - 1) + 1
                              : 0;
        last_lines_.assign(text.substr(in_place)).append(line_padding, ' ');
        for (Line part : {text.substr(0, in_place), Line(last_lines_)}) {
            size_t start = 0;
            try {
                for_each_match(part, newlines, [&](size_t end) {
                    visit(Line(part.data() + start, end - start));
                    line_offset_ += end + 1 - start;
                    start = end + 1;
                });
            } catch (...) {
                bond_lines_.flush();
                throw;
            }
            bond_lines_.flush();
        }
    }

    // Handles line continuation. If `line` ends with `marker`, this saves it and returns false.
    // Otherwise it prepends any saved lines to `line` and returns true.
    bool join_continuation(Line& line, char marker) {
        bool continues = !line.empty() && line.back() == marker;
        if (!continues && unfinished_.empty()) return true;
        unfinished_.append(line.data(), line.size() - continues);
        if (continues) return false;
        joined_.assign(unfinished_).append(1, '\n').append(line_padding, ' ');
        line = Line(joined_.data(), unfinished_.size());
        unfinished_.clear();
        return true;
    }

    // Parses the next three fields.
    void take_point(Line& rest, Point& point, const char* message) {
        if (!fields_.take_point(rest, point)) fail(message);
    }

    // Parses three fixed-width fields from column `start` on. Returns the column after them.
    template <size_t width, int decimals>
    size_t read_point(Line line, size_t start, Point& point, const char* message) {
        if (fields_.read_aligned_point<width, decimals>(line, start, point))
            return start + 3 * width;
        if (size_t end = fields_.read_point(line, start, width, decimals, point)) return end;
        fail(line.find("*****", start) > start + 3 * width
                 ? message
                 : "a coordinate was too large for its columns, and was written as asterisks");
    }

    // Sets an atom's element from its type, which must lie in a padded line.
    void set_element(Atom& atom, Line type) {
        atom.element = type.empty() ? Element::unknown : common_element(type[0], type.data()[1]);
        // Tripos's types for the models of water end in ".spc" and ".t3p".
        bool may_be_water = type.size() == 5 && type[2] >= 's';
        if (atom.element == Element::unknown || may_be_water) molecule_.set_element(atom, type);
    }

    void begin_record() { record_offset_ = line_offset_; }

    // Adds a row for each ligand in the record. An SDF or MOL2 file may begin with the receptor.
    void end_record(bool may_skip_receptor = false) {
        if (leading_receptor_ && !notes_.is_scored()) throw *leading_receptor_;
        leading_receptor_.reset();
        bond_lines_.flush();
        std::vector<Atom>& atoms = molecule_.atoms;
        bool is_first = std::exchange(starts_file, false);
        if (atoms.empty() || (LigandFinder::is_plain(molecule_, notes_) && is_connected())) {
            add_row(atoms.data(), atoms.data() + atoms.size(), notes_.energy());
        } else if (const char* reason = finder_.find(molecule_, notes_, bonded_atoms())) {
            if (reason != LigandFinder::receptor || !is_first || !may_skip_receptor ||
                notes_.is_scored())
                fail_record(reason);
            leading_receptor_ = {record_offset_, reason};
        } else {
            size_t start = 0;
            for (size_t end : finder_.ends)
                add_row(atoms.data() + std::exchange(start, end), atoms.data() + end,
                        notes_.energy());
        }
        clear_record();
    }

    void clear_record() {
        molecule_.clear();
        notes_.clear();
        bond_lines_.flush();
        bond_lines_.text.clear();
    }

    void add_row(const Atom* first, const Atom* last, double energy) {
        Point slopes = slopes_of(first, last);
        for (size_t axis = 0; axis < 3; ++axis) columns[axis].push_back(slopes[axis]);
        columns[3].push_back(energy);
    }

    int64_t atoms() const { return molecule_.atoms.size(); }
    [[noreturn]] void fail(const char* reason) const { throw ParseError{line_offset_, reason}; }
    [[noreturn]] void fail_record(const char* reason) const {
        throw ParseError{record_offset_, reason};
    }

    Molecule molecule_;
    Annotations notes_;
    SavedLines bond_lines_;
    FieldParser fields_;

private:
    // The poses of a ligand have the same bonds, so these are parsed only when they change.
    Fragments& bonded_atoms() {
        const std::vector<Atom>& atoms = molecule_.atoms;
        std::array<uint64_t, 3> key = {atoms.size(), atoms[0].serial.bytes(),
                                       atoms.back().serial.bytes()};
        bool same_bonds = Line(bond_lines_.text) == Line(parsed_lines_.data(), parsed_size_);
        if (same_bonds && key == bonded_key_ && bonded_.are_serials_consecutive()) return bonded_;
        parsed_size_ = bond_lines_.text.size();
        parsed_lines_.assign(bond_lines_.text).append(line_padding, ' ');
        bonds_.clear();
        size_t start = 0;
        for_each_match(Line(parsed_lines_), newlines, [&](size_t end) {
            read_bonds(Line(parsed_lines_.data() + start, end - start), bonds_);
            start = end + 1;
        });
        bonded_key_ = key;
        bonded_.reset(atoms.size());
        bonded_.join_bonded(atoms, bonds_);
        return bonded_;
    }

    // Tests that the bonds, if they are all listed, join all the atoms.
    bool is_connected() {
        if (bond_lines_.text.empty()) return true;
        Fragments& bonded = bonded_atoms();
        return bonded.count() == 1 || bonded.has_lone_carbon(molecule_.atoms);
    }

    LigandFinder finder_;
    // A receptor that begins the file is skipped if a scored pose follows it.
    std::optional<ParseError> leading_receptor_;
    Fragments bonded_;
    std::array<uint64_t, 3> bonded_key_ = {};
    std::vector<Bond> bonds_;
    std::string unfinished_, joined_, last_lines_, parsed_lines_;
    size_t line_offset_ = 0, record_offset_ = 0, parsed_size_ = 0;
};

}  // namespace mrgraph
