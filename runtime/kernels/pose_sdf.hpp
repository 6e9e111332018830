// Parses SDF: molfiles of version 2000 or 3000, each followed by data items and "$$$$".
#pragma once

#include "pose_parser.hpp"

namespace mrgraph {

class SdfParser final : public PoseParser {
public:
    void feed(std::string_view text) override {
        for_each_line(text, [this](Line line) {
            keep_text(line);
            starts_with(line, "$$$$") ? end_molecule() : read(line);
        });
    }

private:
    enum State { header, atoms_2000, counts_3000, atoms_3000, first_bond, bonds, rest, data };

    // A lone molfile needs no "$$$$". Nor does a last molecule whose score is evidently whole.
    void end_input() override {
        bool is_whole = !in_item_ && (notes_.is_scored() || (starts_file && !has_items_));
        if (checks_ending && ends_file && state_ == data && !is_whole)
            fail_record("this molecule has no '$$$$'; is the file cut short?");
        end_molecule();
    }

    void end_molecule() {
        if (state_ == data) {
            end_record(true);
        } else if (state_ != header) {
            fail_record("this molecule has no 'M  END'; is the file cut short?");
        } else if (has_text_) {
            fail_record("this molecule has no line with the counts of atoms and bonds");
        }
        state_ = header;
        header_lines_ = 0;
        has_text_ = has_items_ = in_item_ = false;
        clear_text(), names_.clear();
    }

    void read(Line line) {
        switch (state_) {
        case header:
            return read_header(line);
        case atoms_2000:
            return read_atom_2000(line);
        case counts_3000:
        case atoms_3000:
            if (starts_with(line, "M  V30 ")) return read_3000(line.substr(7));
            if (!starts_with(line, "M  END") || declared_) fail("expected a line of 'M  V30'");
            return void(state_ = data);
        case first_bond:
            // A count of 1,000 or more overflows its three columns, and reads as a smaller one.
            if (line.size() > 30 && line[5] == '.')
                fail_record("this molecule does not have the number of atoms that it declares");
            state_ = bonds;
            [[fallthrough]];
        case bonds:
            if (bonds_left_ > 0 && !starts_with(line, "M  E")) {
                --bonds_left_;
                return bond_lines_.add(line);
            }
            state_ = rest;
            [[fallthrough]];
        case rest:
            if (starts_with(line, "M  END")) state_ = data;
            if (starts_with(line, "M  V30 BEGIN BOND")) state_ = bonds, bonds_left_ = bonds_3000_;
            return;
        case data:
            if (starts_with(line, "M  END")) fail("no '$$$$' came before this molecule");
            if (checks_ending) has_items_ |= in_item_ = !trimmed(line).empty();
            notes_.read_data_line(line, fields_);
        }
    }

    // The counts line is the fourth line. A version tag (V2000 or V3000) identifies it even if
    // blank lines were lost or added.
    void read_header(Line line) {
        if (!header_lines_++) begin_record(), add_name(line);
        has_text_ = has_text_ || !trimmed(line).empty();
        if (line.size() < 6 || !is_digit(trimmed(line.substr(0, 3)).data()[0])) return;
        bool is_aligned = line.size() >= 39 && line[33] == ' ' && line[34] == 'V';
        Line version = (is_aligned ? line.substr(35) : after(line, " V")).substr(0, 4);
        if (version != "2000" && version != "3000" && header_lines_ != 4) return;
        declared_ = parse_count(line.substr(0, 3));
        bonds_left_ = parse_count(line.substr(3, 3));
        if (declared_ < 0 || bonds_left_ < 0) return;
        // With fewer than three lines before this one, the blank line of the title was lost.
        if (header_lines_ < 4) names_.clear();
        molecule_.residues.emplace_back();
        bonds_3000_ = 0;
        state_ = version == "3000" ? counts_3000 : declared_ ? atoms_2000 : first_bond;
    }

    void read_atom_2000(Line line) {
        Atom& atom = molecule_.add_atom();
        size_t end = read_point<10, 4>(line, 0, atom.position,
                                       "expected an atom, with x, y and z in columns 1 to 30");
        if (atoms() == declared_) state_ = first_bond;
        if (line.size() > end + 1) {
            atom.element = common_element(line[end + 1], line.data()[end + 2]);
            atom.type = Label(Line(&line[end + 1], 1));
            if (atom.element != Element::unknown && line[end] == ' ') return;
        }
        line.remove_prefix(end);
        molecule_.set_element(atom, take_field(line));
    }

    void read_3000(Line line) {
        if (!join_continuation(line, '-')) return;
        Line first = take_padded_field(line), second = take_padded_field(line);
        if (state_ == counts_3000) {
            if (first == "COUNTS") {
                declared_ = parse_count(second);
                bonds_3000_ = parse_count(take_field(line));
            }
            if (first == "BEGIN" && second == "ATOM") state_ = atoms_3000;
        } else if (first != "END") {
            Atom& atom = molecule_.add_atom();
            take_point(line, atom.position, "expected an atom's number, type, x, y and z");
            atom.serial = Label(first);
            set_element(atom, second);
        } else if (atoms() != declared_) {
            fail_record("this molecule does not have the number of atoms that it declares");
        } else {
            state_ = rest;
        }
    }

    void read_bonds(Line line, std::vector<Bond>& bonds) const override {
        if (starts_with(line, "M  V30 ")) {
            // The bond's number and type come before its atoms.
            line.remove_prefix(7);
            take_padded_field(line), take_padded_field(line);
            int64_t first = parse_count(take_padded_field(line));
            bonds.emplace_back(first, parse_count(take_padded_field(line)));
        } else if (line.size() >= 6) {
            bonds.emplace_back(parse_aligned_count<3>(&line[0]), parse_aligned_count<3>(&line[3]));
        }
    }

    State state_ = header;
    size_t header_lines_ = 0;
    int64_t declared_ = 0, bonds_left_ = 0, bonds_3000_ = 0;
    bool has_text_ = false, has_items_ = false, in_item_ = false;
};

}  // namespace mrgraph
