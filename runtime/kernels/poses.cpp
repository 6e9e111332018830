// Parsers for the file formats of docking poses. Each is a state machine over lines.
//
// Each parser is back in its initial state at every position where the Python pose reader may split
// a file between ranks.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <strings.h>

#include <memory>
#include <utility>

#include "pose_parser.hpp"

namespace mrgraph {
namespace {

// Returns the rest of the line after `label`, or an empty view if the line has no such label.
Line after(Line line, Line label) {
    size_t at = line.find(label);
    return at == Line::npos ? Line() : line.substr(at + label.size());
}

// Returns -1 if the field is not a non-negative integer.
int64_t parse_count(Line field) {
    field = trimmed(field);
    uint32_t count;
    auto [stop, error] = std::from_chars(field.data(), field.data() + field.size(), count);
    return error == std::errc() && stop == field.data() + field.size() ? int64_t(count) : -1;
}

// Parses PDB and PDBQT files. With the line prefix "DOCKED: ", it parses AutoDock's log (DLG).
class Pdb : public PoseParser {
public:
    explicit Pdb(Line prefix) : prefix_(prefix) {}

    void feed(std::string_view text) override {
        for_each_line(text, [this](Line line) {
            if (prefix_.empty() || starts_with(line, prefix_)) read(line.substr(prefix_.size()));
        });
    }

    void finish() override {
        if (in_model_) fail_pose("this MODEL has no ENDMDL; is the file cut short?");
        if (in_tree_) fail_pose("this ligand has no TORSDOF; is the file cut short?");
        close();
    }

private:
    void read(Line line) {
        if (starts_with(line, "ATOM") || starts_with(line, "HETATM")) {
            if (!in_residue_) read_atom<8, 3>(line, 30, "expected x, y and z in columns 31 to 54");
        } else if (starts_with(line, "REMARK") || starts_with(line, "USER")) {
            if (std::isnan(energy_)) read_remark(line);
        } else if (starts_with(line, "END")) {
            if (starts_with(line, "END_RES")) in_residue_ = false;
            if (starts_with(line, "ENDMDL") || trimmed(line) == "END") close();
        } else if (starts_with(line, "MODEL")) {
            if (in_model_) fail_pose("this MODEL has no ENDMDL");
            if (atoms()) fail("atoms stand before this MODEL; a file must hold only the ligand");
            begin_pose();
            in_model_ = true;
            energy_ = missing;
        } else if (starts_with(line, "BEGIN_RES")) {
            in_residue_ = true;
        } else if (!in_model_ && !in_residue_) {
            // In a file without MODEL records, a PDBQT ligand extends from ROOT to TORSDOF.
            if (starts_with(line, "TORSDOF")) close();
            if (starts_with(line, "ROOT") && !std::exchange(in_tree_, true)) begin_pose();
        }
    }

    void read_remark(Line line) {
        take_field(line);
        Line first = take_field(line);
        if (first == "minimizedAffinity") take_energy(line);
        if (first == "VINA" && take_field(line) == "RESULT:") take_energy(line);
        if (first == "Estimated" && starts_with(line, " Free Energy of Binding"))
            if (Line value = after(line, "="); !value.empty()) take_energy(value);
    }

    void close() {
        if (in_model_ || atoms()) end_pose();
        in_model_ = in_tree_ = in_residue_ = false;
        energy_ = missing;
    }

    Line prefix_;
    bool in_model_ = false, in_tree_ = false, in_residue_ = false;
};

// Parses SDF: molfiles of version 2000 or 3000, each followed by data items and "$$$$".
class Sdf : public PoseParser {
public:
    void feed(std::string_view text) override {
        for_each_line(text,
                      [this](Line line) { starts_with(line, "$$$$") ? finish() : read(line); });
    }

    void finish() override {
        if (state_ == data || state_ == energy) {
            end_pose();
        } else if (state_ != header) {
            fail_pose("this molecule has no 'M  END'; is the file cut short?");
        } else if (has_text_) {
            fail_pose("this molecule has no line with the counts of atoms and bonds");
        }
        state_ = header;
        header_lines_ = 0;
        has_text_ = false;
        energy_choice_ = std::size(energy_items);
    }

private:
    enum State { header, atoms_2000, counts_3000, atoms_3000, bonds, data, energy };
    // The data items that may hold the energy, in order of preference: that of smina and gnina,
    // that of Glide, and then generic names.
    static constexpr Line energy_items[] = {"minimizedAffinity", "r_i_docking_score",
                                            "docking_score", "affinity", "energy", "score"};

    void read(Line line) {
        switch (state_) {
        case header:
            return read_header(line);
        case atoms_2000:
            read_atom<10, 4>(line, 0, "expected an atom, with x, y and z in columns 1 to 30");
            if (atoms() == declared_) state_ = bonds;
            return;
        case counts_3000:
        case atoms_3000:
            if (starts_with(line, "M  V30 ")) return read_3000(line.substr(7));
            if (!starts_with(line, "M  END") || declared_) fail("expected a line of 'M  V30'");
            [[fallthrough]];
        case bonds:
            if (starts_with(line, "M  END")) state_ = data;
            return;
        case energy:
            take_energy(line);
            state_ = data;
            return;
        case data:
            if (starts_with(line, "M  END")) fail("no '$$$$' came before this molecule");
            if (starts_with(line, ">")) read_item(after(line, "<"));
        }
    }

    // The counts line is the fourth line. A version tag (V2000 or V3000) identifies it even if
    // blank lines were lost or added.
    void read_header(Line line) {
        if (!header_lines_++) begin_pose();
        has_text_ |= !trimmed(line).empty();
        Line version = line.size() < 6 ? Line() : after(line, " V").substr(0, 4);
        bool is_marked = version == "2000" || version == "3000";
        if (!is_marked && (header_lines_ != 4 || line.size() < 6)) return;
        declared_ = parse_count(line.substr(0, 3));
        if (declared_ < 0 || parse_count(line.substr(3, 3)) < 0) return;
        state_ = version == "3000" ? counts_3000 : declared_ ? atoms_2000 : bonds;
    }

    void read_3000(Line line) {
        if (!join_continuation(line, '-')) return;
        Line first = take_field(line), second = take_field(line);
        if (state_ == counts_3000) {
            if (first == "COUNTS") declared_ = parse_count(second);
            if (first == "BEGIN" && second == "ATOM") state_ = atoms_3000;
        } else if (first != "END") {
            take_atom(line, "expected an atom's number, type, x, y and z");
        } else if (atoms() != declared_) {
            fail_pose("this molecule does not have the number of atoms that it declares");
        } else {
            state_ = bonds;
        }
    }

    void read_item(Line name) {
        name = name.substr(0, name.find('>'));
        for (size_t choice = 0; choice < energy_choice_; ++choice) {
            Line item = energy_items[choice];
            if (name.size() == item.size() && !strncasecmp(name.data(), item.data(), item.size())) {
                energy_choice_ = choice;
                state_ = energy;
            }
        }
    }

    State state_ = header;
    size_t header_lines_ = 0, energy_choice_ = std::size(energy_items);
    int64_t declared_ = 0;
    bool has_text_ = false;
};

// Parses Tripos MOL2. DOCK writes a molecule's score in the comments just before the molecule.
class Mol2 : public PoseParser {
public:
    void feed(std::string_view text) override {
        for_each_line(text, [this](Line line) { read(line); });
    }

    void finish() override {
        if (state_ == outside) return;
        if (atoms() != declared_)
            fail_pose("this molecule does not have the number of atoms that it declares");
        end_pose();
    }

private:
    enum State { outside, name, counts, atom_lines, other };

    void read(Line line) {
        if (starts_with(line, "#")) return read_comment(line);
        if (starts_with(line, "@<TRIPOS>MOLECULE")) {
            finish();
            begin_pose();
            energy_ = std::exchange(score_, missing);
            declared_ = -1;
            state_ = name;
            return;
        }
        // The name line may be blank. All other blank lines are skipped.
        if (state_ == name) return void(state_ = counts);
        if (trimmed(line).empty()) return;
        score_ = missing;
        if (line[0] == '@' && state_ != counts) {
            if (state_ == outside) fail("expected '@<TRIPOS>MOLECULE' before this section");
            state_ = trimmed(line) == "@<TRIPOS>ATOM" ? atom_lines : other;
        } else if (state_ == atom_lines && join_continuation(line, '\\')) {
            take_field(line), take_field(line);
            take_atom(line, "expected an atom's number, name, x, y and z");
        } else if (state_ == counts) {
            if ((declared_ = parse_count(take_field(line))) < 0)
                fail("expected the number of atoms");
            state_ = other;
        }
    }

    void read_comment(Line line) {
        for (Line label : {"Grid_Score:", "Grid Score:", "Total Energy:"})
            if (Line value = after(line, label); !value.empty() && !take_number(value, score_))
                score_ = missing;
    }

    State state_ = outside;
    int64_t declared_ = 0;
    double score_ = missing;
};

// Parses one pose from each line: a name, x y z for each atom, the energy and an RMSD.
class Rows : public PoseParser {
public:
    void feed(std::string_view text) override {
        for_each_line(text, [this](Line line) { read(line); });
    }

    void finish() override {}

private:
    void read(Line line) {
        constexpr auto layout = "expected a name, x y z for each atom, an energy and an RMSD";
        Line name = take_field(line);
        if (name.empty() || name[0] == '#') return;
        // A line of only coordinates has as many fields as a valid line with one atom fewer. So the
        // field count cannot reveal it, and a name that is a decimal number is rejected instead.
        double number;
        if (name.find('.') != Line::npos && read_number(name, number)) fail(layout);
        Line last = line = trimmed(line);
        for (int field = 0; field < 2; ++field)
            line = trimmed(line.substr(0, line.find_last_of(" \t") + 1));
        last.remove_prefix(line.size());
        if (!take_number(last, energy_) || !take_number(last, number)) fail(layout);
        while (!line.empty()) take_atom(line, layout);
        end_pose();
    }
};

std::unique_ptr<PoseParser> parser_for(std::string_view format) {
    if (format == "pdb" || format == "pdbqt") return std::make_unique<Pdb>("");
    if (format == "dlg") return std::make_unique<Pdb>("DOCKED: ");
    if (format == "sdf") return std::make_unique<Sdf>();
    if (format == "mol2") return std::make_unique<Mol2>();
    if (format == "rows") return std::make_unique<Rows>();
    throw nb::value_error("the pose format must be pdb, pdbqt, dlg, sdf, mol2 or rows");
}

nb::tuple parse(PoseParser& parser, In<uint8_t> bytes) {
    std::string_view text = text_of(bytes);
    if (!text.empty() && text.back() != '\n')
        throw nb::value_error("the text must end with a newline");
    nb::list columns;
    auto lock = parser.mutex.lock();
    try {
        GilRelease released(cost::parse(text.size()));
        text.empty() ? parser.finish() : parser.feed(text);
    } catch (const ParseError& error) {
        return nb::make_tuple(columns, nb::make_tuple(error.offset, error.reason));
    }
    for (std::vector<double>& values : parser.columns) {
        Out<double> column = allocate<double>(values.size());
        std::copy(values.begin(), values.end(), column.data());
        columns.append(column);
        values.clear();
    }
    return nb::make_tuple(columns, nb::none());
}

}  // namespace

MRGRAPH_SUBMODULE(poses, module) {
    nb::class_<PoseParser>(module, "Parser").def("parse", parse);
    module.def("parser_for", parser_for);
}

}  // namespace mrgraph
