// Parses Tripos MOL2. DOCK and Open Babel write a molecule's scores in the comments just before it.
// GOLD writes them after it, as data items in a COMMENT section.
#pragma once

#include "pose_parser.hpp"

namespace mrgraph {

class Mol2Parser final : public PoseParser {
public:
    void feed(std::string_view text) override {
        for_each_line(text, [this](Line line) {
            read(line);
            if (rows->wanted.text || rows->wanted.range) keep_line(line);
        });
    }

private:
    enum State { outside, name, counts, atom_lines, bond_lines, comment_section, other };

    void end_input() override {
        bool lacks_bonds = (state_ == atom_lines || state_ == bond_lines) && bonds_left_ > 0;
        if (checks_ending && ends_file && lacks_bonds && atoms() == declared_)
            fail_record("this molecule has fewer bonds than it declares; is the file cut short?");
        end_molecule();
    }

    // A record's text has no blank line at either end, since a file may be cut anywhere among them.
    void keep_line(Line line) {
        bool is_blank_line = trimmed(line).empty();
        if (is_blank_line && text_start_ == text_end_) return;
        keep_text(line);
        if (is_blank_line) return;
        if (!has_comments_) return data_end_ = text_end_, comments_start_.reset();
        if (!comments_start_) comments_start_ = text_end_ - line.size() - 1;
    }

    // Leaves in `text_` only the comments that precede the next molecule.
    void end_molecule() {
        size_t end = text_end_, next_start = comments_start_.value_or(end);
        auto place = [&](size_t offset) {
            return text_.size() - std::min(end - offset, text_.size());
        };
        std::string comments = text_.substr(place(next_start));
        if (state_ != outside) {
            text_.resize(place(data_end_)), text_end_ = data_end_;
            add_molecule();
        }
        text_ = comments, text_start_ = next_start, text_end_ = end;
    }

    void add_molecule() {
        if (atoms() != declared_)
            fail_record("this molecule does not have the number of atoms that it declares");
        end_record(true);
        state_ = outside;
    }

    void read(Line line) {
        char first = line.data()[0];
        if (first == '#') return read_comment(line);
        if (first == '@') {
            in_item_ = false;
            if (starts_with(line, "@<TRIPOS>MOLECULE")) return begin_molecule();
        }
        if (in_item_) return comments_.read_value(line, fields_);
        // The name line may be blank. All other blank lines are skipped.
        if (state_ == name) return add_name(line), void(state_ = counts);
        if (line.empty() || (is_blank(line.back()) && trimmed(line).empty())) return;
        if (has_comments_) comments_.clear(), has_comments_ = false;
        if (first == '@' && state_ != counts) {
            if (state_ == outside) fail("expected '@<TRIPOS>MOLECULE' before this section");
            line = trimmed(line);
            state_ = line == "@<TRIPOS>ATOM"      ? atom_lines
                     : line == "@<TRIPOS>BOND"    ? bond_lines
                     : line == "@<TRIPOS>COMMENT" ? comment_section
                                                  : other;
        } else if (state_ == bond_lines) {
            bond_lines_.add(line);
            --bonds_left_;
        } else if (state_ == atom_lines) {
            if (join_continuation(line, '\\')) read_atom(line);
        } else if (state_ == comment_section) {
            notes_.read_data_line(line, fields_);
        } else if (state_ == counts) {
            if ((declared_ = parse_count(take_field(line))) < 0)
                fail("expected the number of atoms");
            bonds_left_ = parse_count(take_field(line));
            state_ = other;
        }
    }

    void begin_molecule() {
        end_molecule();
        begin_record();
        std::swap(notes_, comments_);
        comments_.clear();
        notes_.begin_item("");
        has_comments_ = false;
        declared_ = -1;
        state_ = name;
    }

    // A comment may be "name: value". Open Babel puts a tab before the name, and writes any further
    // lines of the value without a mark.
    void read_comment(Line line) {
        in_item_ |= starts_with(line, "##########\t");
        has_comments_ = true;
        size_t colon = line.find(':');
        if (colon == Line::npos) return comments_.begin_item("");
        size_t start = colon;
        while (line[start - 1] != '#') --start;
        comments_.begin_comment_item(trimmed(line.substr(start, colon - start)));
        comments_.read_value(line.substr(colon + 1), fields_);
    }

    void read_atom(Line line) {
        Atom& atom = molecule_.add_atom();
        atom.serial = Label(take_padded_field(line));
        atom.name = Label(take_padded_field(line));
        if (!take_aligned_point(line, atom.position)) take_any_point(line, atom.position);
        set_element(atom, take_padded_field(line));
        Label number(take_padded_field(line)), name(take_padded_field(line));
        std::vector<Residue>& residues = molecule_.residues;
        if (residues.empty() || residues.back().number.bytes() != number.bytes() ||
            residues.back().name.bytes() != name.bytes()) {
            atom.residue = residues.size();
            residues.push_back({name, number});
        }
    }

    // Most programs write the coordinates as "%10.4f", which parses faster.
    bool take_aligned_point(Line& rest, Point& position) {
        Line after_x = rest;
        size_t x_size = take_padded_field(after_x).size(), end = rest.size() - after_x.size();
        if (x_size > 8 || end < 10 || after_x.size() < 21 || !is_blank(after_x[20])) return false;
        if (!fields_.read_aligned_point<10, 4>(rest, end - 10, position)) return false;
        rest = after_x.substr(20);
        return true;
    }

    // Coordinates that overflow "%10.4f" touch one another.
    void take_any_point(Line& rest, Point& position) {
        Line line = rest;
        if (fields_.take_point(rest, position)) return;
        size_t end = fields_.read_shifted_point(line, 0, 10, 4, position);
        bool starts_with_x = std::none_of(line.begin(), line.begin() + end, is_letter);
        if (!end || !starts_with_x) fail("expected an atom's number, name, x, y and z");
        rest = line.substr(end);
    }

    void read_bonds(Line line, std::vector<Bond>& bonds) const override {
        take_padded_field(line);
        int64_t first = parse_count(take_padded_field(line));
        bonds.emplace_back(first, parse_count(take_padded_field(line)));
    }

    State state_ = outside;
    int64_t declared_ = 0, bonds_left_ = 0;
    // Where the molecule's last line of data ends, and where the comments after it start, if there
    // are any. Both count all the text fed so far.
    size_t data_end_ = 0;
    std::optional<size_t> comments_start_;
    // What the comments since the last line of data say, for the next molecule.
    Annotations comments_;
    bool has_comments_ = false, in_item_ = false;
};

}  // namespace mrgraph
