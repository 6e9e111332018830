// Parses PDB and PDBQT files, and the PDBQT models within AutoDock's log (DLG).
#pragma once

#include <map>

#include "pose_parser.hpp"

namespace mrgraph {

class PdbParser final : public PoseParser {
public:
    PdbParser(bool is_pdbqt, bool is_log) : is_pdbqt_(is_pdbqt) { is_log_ = is_log; }

    void feed(std::string_view text) override {
        const bool reads_summary = rows->wanted.ligand || checks_ending;
        for_each_line(text, [this, reads_summary](Line line) {
            if (is_log_) {
                if (!starts_with(line, log_prefix)) return reads_summary ? log_.read(line) : void();
                line.remove_prefix(log_prefix.size());
            }
            keep_line(line);
            read(line);
        });
    }

private:
    static constexpr Line log_prefix = "DOCKED: ";

    void keep_line(Line line) { keep_text(line, is_log_ ? log_prefix.size() : 0); }

    void end_input() override {
        if (in_model_) fail_record("this MODEL has no ENDMDL; is the file cut short?");
        if (in_tree_) fail_record("this ligand has no TORSDOF; is the file cut short?");
        close();
        if (checks_ending && !starts_file && log_.is_cut_short())
            fail("a log ends before its last run; did it fail, or is the file cut short?");
    }

    void read(Line line) {
        if (starts_with(line, "ATOM") || starts_with(line, "HETATM")) {
            // A flexible residue can be the ligand only if no torsion tree has an atom.
            if (!in_residue_ || !has_tree_) read_atom(line);
        } else if (starts_with(line, "REMARK") || starts_with(line, "USER")) {
            if (!notes_.is_scored()) notes_.read_remark(line, fields_);
            if (rows->wanted.ligand && !in_residue_) read_name(line);
        } else if (starts_with(line, "BRANCH") || starts_with(line, "ENDBRANCH")) {
            return;
        } else if (starts_with(line, "CONECT")) {
            bond_lines_.add(line);
        } else {
            read_structure(line);
        }
    }

    // Open Babel writes "REMARK  Name = ...", which Vina and AutoDock copy to each model.
    void read_name(Line line) {
        take_field(line);
        line = trimmed(line);
        if (starts_with(line, "Name") && starts_with(trimmed(line.substr(4)), "="))
            add_name(after(line, "="));
    }

    void read_structure(Line line) {
        if (starts_with(line, "END")) {
            if (starts_with(line, "END_RES")) in_residue_ = in_run_ = false;
            if (starts_with(line, "ENDMDL") || trimmed(line) == "END") close();
        } else if (starts_with(line, "MODEL")) {
            // Open Babel writes its own MODEL line, and then that of the file that it converts.
            if (in_model_ && (atoms() || notes_.is_scored()))
                fail_record("this MODEL has no ENDMDL");
            for (const Residue& residue : molecule_.residues)
                if (!residue.is_flexible)
                    fail("atoms stand before this MODEL; a file must hold only the ligand");
            reset();
            begin_record();
            keep_line(line);
            in_model_ = true;
        } else if (starts_with(line, "COMPND")) {
            // The entries of the Protein Data Bank have a list of "KEY: value;" here.
            if (names_.empty() && line.find(": ") == Line::npos) add_name(line.substr(6));
        } else if (starts_with(line, "BEGIN_RES")) {
            in_residue_ = true, in_run_ = false;
            ++trees_;
        } else if (starts_with(line, "TER")) {
            end_segment();
        } else if (in_residue_) {
            return;
        } else if (starts_with(line, "ROOT")) {
            // A ligand extends from ROOT to TORSDOF. Vina puts several in a model, if it docked
            // them together. In a file without models, each is a record.
            if (!in_model_ && !in_tree_) begin_record();
            in_tree_ = true, in_run_ = false;
            ligand_tree_ = ++trees_;
        } else if (starts_with(line, "TORSDOF")) {
            in_tree_ = in_run_ = false;
            if (!in_model_) close();
        }
    }

    void read_atom(Line line) {
        constexpr auto expected = "expected x, y and z in columns 31 to 54";
        if (line.size() < 32) fail(expected);
        if (is_letter(line[16]) && is_other_location(line)) return;
        // Where the serial numbers start again, another molecule may begin.
        if (!in_tree_ && !in_residue_ && !std::memcmp(&line[6], "    1", 5)) end_segment();
        // Columns 18 to 27 have the residue's name, chain, number and insertion code.
        if (!in_run_ || std::memcmp(line.data() + 17, run_, sizeof run_)) begin_run(line);
        Atom& atom = molecule_.add_atom();
        size_t end = read_point<8, 3>(line, 30, atom.position, expected);
        atom.serial = Label(Line(line.data() + 6, 5));
        atom.name = Label(Line(line.data() + 12, 4));
        // PDBQT's type starts in column 78, where PDB's one-letter elements are too.
        if (end == 54 && line.size() >= 78 && line[76] == ' ') {
            atom.element = common_element(line[77], line.data()[78]);
            atom.type = Label(Line(&line[77], 1 + is_letter(line.data()[78])));
            if (atom.element != Element::unknown) return;
        }
        molecule_.set_element(atom, type_in(line.substr(end)));
    }

    // An atom of a crystal may have several locations, with letters in column 17. The first counts.
    __attribute__((noinline)) bool is_other_location(Line line) {
        // If a long field has moved the rest of the line, the letter is part of a name.
        Point point;
        if (!fields_.read_aligned_point<8, 3>(line, 30, point)) return false;
        std::string atom = std::string(line.substr(12, 4)).append(line.substr(21, 6));
        return first_locations_.try_emplace(atom, line[16]).first->second != line[16];
    }

    void end_segment() {
        in_run_ = false;
        ++segments_;
    }

    // Returns the element or type in what follows an atom's coordinates, or an empty view.
    Line type_in(Line rest) const {
        // In PDB, a segment's name may come before the element, and a charge after it.
        if (!is_pdbqt_ && !has_tree_) rest.remove_prefix(std::min<size_t>(rest.size(), 22));
        rest = trimmed(rest);
        Line type = rest.substr(rest.find_last_of(" \t") + 1);
        if (type.size() > 2 && is_sign(type.back())) type.remove_suffix(2);
        // VMD writes X for every element that it was not told.
        bool is_type = !type.empty() && (is_letter(type[0]) || type == "*") && type != "X";
        return is_type ? type : Line();
    }

    __attribute__((noinline)) void begin_run(Line line) {
        if (!in_model_ && !in_tree_ && !atoms()) begin_record();
        std::memcpy(run_, line.data() + 17, sizeof run_);
        in_run_ = true;
        has_tree_ |= in_tree_ && !in_residue_;
        uint32_t tree = in_residue_ ? trees_ : in_tree_ ? ligand_tree_ : 0;
        molecule_.residues.push_back({Label(line.substr(17, 4)), Label(line.substr(22, 5)),
                                      line[21], segments_, tree, in_residue_});
    }

    void read_bonds(Line line, std::vector<Bond>& bonds) const override {
        if (line.size() < 16) return;
        int64_t atom = parse_aligned_count<5>(&line[6]);
        for (size_t at = 11; at < 31 && at + 5 <= line.size(); at += 5) {
            if (line[at + 4] == ' ') break;
            // Each bond is listed under both its atoms, or under the first.
            if (int64_t other = parse_aligned_count<5>(&line[at]); other > atom)
                bonds.emplace_back(atom, other);
        }
    }

    void close() {
        molecule_.is_model = in_model_, molecule_.needs_tree = is_pdbqt_;
        notes_.from_autodock |= molecule_.has_autodock_types = is_pdbqt_ || has_tree_;
        if (in_model_ || atoms()) {
            if (!log_.name.empty()) names_.assign(1, log_.name);
            end_record();
            log_.end_model();
        }
        reset();
    }

    void reset() {
        clear_record();
        in_model_ = in_tree_ = has_tree_ = in_residue_ = in_run_ = false;
        trees_ = segments_ = 0;
        first_locations_.clear();
    }

    LogSummary log_;
    bool is_pdbqt_;
    bool in_model_ = false, in_tree_ = false, has_tree_ = false, in_residue_ = false;
    // Whether the next atom belongs to the last residue, if it has the same bytes as `run_`.
    bool in_run_ = false;
    char run_[10] = {};
    uint32_t trees_ = 0, ligand_tree_ = 0, segments_ = 0;
    // The first letter of each atom that has alternate locations, by its name and residue.
    std::map<std::string, char> first_locations_;
};

}  // namespace mrgraph
