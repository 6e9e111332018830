// The base class of the parsers of docking poses. A parser collects each record of its format as a
// Molecule and its Annotations. The LigandFinder picks out the ligands, and each becomes a
// row of PoseRows. Nothing here needs the GIL.
#pragma once

#include <optional>
#include <utility>

#include "pose_ligands.hpp"
#include "pose_names.hpp"
#include "pose_rows.hpp"

namespace mrgraph {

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
    // Whether it is also an error if the file ends after a whole pose, but was evidently cut there.
    bool checks_ending = false;
    // The name of a ligand that the file does not name.
    std::string default_name;
    // Where finished poses go. This must be set before the parser is fed.
    PoseRows* rows = nullptr;
    // Whether a record had atoms but no ligand, as a file of flexible side chains does.
    bool has_other_molecules = false;
    // Held while the parser is fed.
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
        if (atom.element == Element::unknown || may_be_water)
            return molecule_.set_element(atom, type);
        atom.type = Label(type);
    }

    void begin_record() { record_offset_ = line_offset_; }

    // Adds the current line, of which `skipped` bytes were cut off, to the text of the record.
    void keep_text(Line line, size_t skipped = 0) {
        if (text_start_ == text_end_) text_start_ = line_offset_;
        text_end_ = line_offset_ + skipped + line.size() + 1;
        if (rows->wanted.text) text_.append(line).push_back('\n');
    }

    void clear_text() { text_.clear(), text_start_ = text_end_ = 0; }

    // Takes a title as the name of the record's next ligand.
    void add_name(Line title) {
        if (!rows->wanted.ligand) return;
        if (Line name = name_in_title(title); !name.empty()) names_.emplace_back(name);
    }

    // Adds a row for each ligand in the record. An SDF or MOL2 file may begin with the receptor.
    void end_record(bool may_skip_receptor = false) {
        if (leading_receptor_ && !notes_.is_scored()) throw *leading_receptor_;
        leading_receptor_.reset();
        bond_lines_.flush();
        std::vector<Atom>& atoms = molecule_.atoms;
        bool is_first = std::exchange(starts_file, false);
        if (atoms.empty() || (LigandFinder::is_plain(molecule_, notes_) && is_connected())) {
            add_row(0, atoms.size(), name_of(0, 1), notes_.energy());
            return clear_record();
        }
        set_pseudo_atoms_aside();
        if (const char* reason = finder_.find(molecule_, notes_, bonded_atoms())) {
            if (reason != LigandFinder::receptor || !is_first || !may_skip_receptor ||
                notes_.is_scored())
                fail_record(reason);
            leading_receptor_ = {record_offset_, reason};
        } else {
            add_ligands();
        }
        clear_record();
    }

    void clear_record() {
        molecule_.clear();
        notes_.clear();
        names_.clear();
        clear_text();
        bond_lines_.flush();
        bond_lines_.text.clear();
    }

    // Adds a row for a range of the record's atoms.
    void add_row(size_t start, size_t end, Line name, double energy, size_t pseudo_atoms = 0) {
        const Atom* atoms = molecule_.atoms.data();
        rows->add({atoms + start, atoms + end, pseudo_atoms, molecule_.has_autodock_types, energy,
                   name, text_, int64_t(text_start_), int64_t(text_end_)});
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
    // The record's lines, and the names that they give. Each is empty unless it is wanted.
    std::string text_;
    std::vector<std::string> names_;
    // Where those lines start and end in all the text fed so far.
    size_t text_start_ = 0, text_end_ = 0;
    bool is_log_ = false;

private:
    // Returns the name of one of a record's ligands. Those that share a name are numbered.
    Line name_of(size_t ligand, size_t ligands) {
        const std::string& first = names_.empty() ? default_name : names_[0];
        if (!ligand || !rows->wanted.ligand) return first;
        if (names_.size() == ligands && names_[ligand] != first) return names_[ligand];
        return numbered_name_ = first + "#" + std::to_string(ligand + 1);
    }

    // Copies the pseudo-atoms of a log's torsion tree, if they are wanted. The finder drops them.
    void set_pseudo_atoms_aside() {
        pseudo_atoms_.clear();
        if (!is_log_ || !rows->wanted.pseudo_atoms) return;
        for (const Atom& atom : molecule_.atoms) {
            const Residue& residue = molecule_.residues[atom.residue];
            bool is_pseudo = atom.element == Element::pseudo || atom.element == Element::tungsten;
            if (is_pseudo && residue.tree && !residue.is_flexible) pseudo_atoms_.push_back(atom);
        }
    }

    // Adds a row for each ligand that the finder has found.
    void add_ligands() {
        const std::vector<size_t>& ends = finder_.ends;
        std::vector<Atom>& atoms = molecule_.atoms;
        has_other_molecules |= ends.empty();
        if (ends.size() == 1) {
            atoms.resize(ends[0]);
            atoms.insert(atoms.end(), pseudo_atoms_.begin(), pseudo_atoms_.end());
            return add_row(0, atoms.size(), name_of(0, 1), notes_.energy(), pseudo_atoms_.size());
        }
        for (size_t ligand = 0; ligand < ends.size(); ++ligand)
            add_row(ligand ? ends[ligand - 1] : 0, ends[ligand], name_of(ligand, ends.size()),
                    notes_.energy());
    }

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
    std::vector<Atom> pseudo_atoms_;
    std::string unfinished_, joined_, last_lines_, parsed_lines_, numbered_name_;
    size_t line_offset_ = 0, record_offset_ = 0, parsed_size_ = 0;
};

}  // namespace mrgraph
