// Finds a pose's energy among the remarks, data items and comments that docking programs write.
// Converters carry these from one format to another, so all formats share this reader.
#pragma once

#include <vector>

#include "pose_text.hpp"

namespace mrgraph {

// What a record says about its molecule, apart from the atoms and bonds.
class Annotations {
public:
    double energy() const { return rank_ > rdock_rank && is_rdock_ ? plain_score_ : energy_; }
    bool is_scored() const { return rank_ != no_rank; }

    // Whether the atoms have, or had before a conversion, AutoDock's types.
    bool from_autodock = false;
    // For a record that lists the molecules that it joins: whether each is a flexible residue of
    // the receptor, in the order of their atoms.
    std::vector<bool> is_flexible;

    void clear() {
        energy_ = plain_score_ = missing;
        rank_ = no_rank;
        item_ = nullptr;
        from_autodock = is_rdock_ = false;
        is_flexible.clear();
    }

    // Reads a REMARK or USER line of a PDB file. The first energy counts.
    void read_remark(Line line, FieldParser& fields) {
        Line first = take_field(line);
        if (first == ":") first = take_field(line);
        if (first == "REMARK" || first == "USER") first = take_field(line);
        if (first == "VINA" && starts_with(trimmed(line), "RESULT:")) {
            line = after(line, ":");
        } else if (first == "Estimated" && starts_with(line, " Free Energy of Binding")) {
            line = after(line, "=");
        } else if (first == "Cluster" && line.find(" Score:") != Line::npos) {
            line = after(line, " Score:");  // LeDock
        } else if (first != "minimizedAffinity") {
            line = after(line, "REMARK minimizedAffinity");
            if (line.empty()) return;
        }
        from_autodock |= first == "VINA" || first == "Estimated";
        // Some versions of gnina put no newline after a remark, so the next line may follow.
        Line value = take_field(line);
        auto end = std::find_if(value.begin(), value.end(),
                                [](char c) { return is_letter(c) && (c | 32) != 'e'; });
        offer(remark_rank, number(value.substr(0, end - value.begin()), fields));
    }

    // Starts a data item, whose lines follow.
    void begin_item(Line name) {
        item_ = nullptr;
        // Surflex's "Total_Score" differs from PLANTS's only in case, and higher is better in it.
        if (name == "Total_Score") return;
#pragma GCC unroll 64
        for (const Item& item : items)
            if (equal_in_any_case(name, item.name)) return void(item_ = &item);
    }

    // Starts an item in a comment. DOCK ends the name of every scoring function with "Score".
    void begin_comment_item(Line name) {
        begin_item(name);
        if (item_ || name.size() < 6 || name == "Total_Score") return;
        Line end = name.substr(name.size() - 6);
        if (end == "_Score" || equal_in_any_case(end, " score")) item_ = &other_dock_score;
    }

    // Reads a line that may be a data item's header, one of its values, or its end.
    void read_data_line(Line line, FieldParser& fields) {
        if (!starts_with(line, ">")) return read_value(line, fields);
        Line name = after(line, "<");
        begin_item(name.substr(0, name.find('>')));
    }

    void read_value(Line line, FieldParser& fields) {
        if (!item_) return;
        if (trimmed(line).empty()) return void(item_ = nullptr);
        const Item& item = *item_;
        switch (item.kind) {
        case score:
        case plain_score:
        case fitness: {
            double value = number(take_field(line), fields);
            if (item.kind == plain_score) plain_score_ = value;
            item_ = nullptr;
            return offer(item.rank, item.kind == fitness ? -value : value);
        }
        case remarks:
            read_remark(line, fields);
            if (rank_ == remark_rank) item_ = nullptr;
            return;
        case uni_dock:
            if (Line value = after(line, "ENERGY="); !value.empty())
                offer(item.rank, number(take_field(value), fields));
            return;
        case meeko:
            return read_meeko(line, fields);
        case torsions:
        case flexible_residues:
            from_autodock = true;
            return is_flexible.push_back(item.kind == flexible_residues);
        case rdock_term:
            is_rdock_ = true;
        }
    }

private:
    enum Kind {
        score,
        plain_score,  // "score", which is rDock's total if rDock's terms are there too.
        fitness,      // Higher is better, so the energy is its negative.
        remarks,
        uni_dock,
        meeko,
        torsions,
        flexible_residues,
        rdock_term,
    };

    // The item of the lowest rank gives the energy. Among equals, the first in the record does.
    struct Item {
        Line name;
        int rank;
        Kind kind;
    };

    static constexpr int remark_rank = 3, rdock_rank = 10, no_rank = 99;
    static constexpr Item other_dock_score = {"", 7, score};
    static constexpr Item items[] = {
        {"minimizedAffinity", 0, score},  // smina and gnina
        {"r_i_docking_score", 1, score},  // Glide
        {"docking_score", 2, score},
        {"meeko", remark_rank, meeko},
        {"Uni-Dock RESULT", remark_rank, uni_dock},
        {"vina_binding_free_energy", remark_rank, score},  // Uni-Dock2
        // Open Babel makes an item of each kind of PDBQT line, named by its first six letters.
        {"REMARK", remark_rank, remarks},
        {"USER", remark_rank, remarks},
        {"DOCKED", remark_rank, remarks},
        {"TORSDO", no_rank, torsions},
        {"BEGIN_", no_rank, flexible_residues},
        {"docking score", 2, score},
        {"r_i_glide_gscore", 4, score},
        {"glide gscore", 4, score},
        // DOCK 6's descriptor score is a weighted sum of its other scores.
        {"Descriptor_Score", 5, score},
        {"Grid_Score", 6, score},
        {"Grid Score", 6, score},
        {"MultiGrid_Score", 6, score},
        {"Continuous_Score", 6, score},
        {"Hawkins_GBSA_Score", 6, score},
        {"Chemgrid_Score", 6, score},
        {"Amber_Score", 6, score},
        {"Total Energy", 6, score},  // DOCK 3
        {"Gold.PLP.Fitness", 8, fitness},
        {"Gold.Goldscore.Fitness", 8, fitness},
        {"Gold.Chemscore.Fitness", 8, fitness},
        {"Gold.ASP.Fitness", 8, fitness},
        {"FRED Chemgauss4 score", 9, score},
        {"HYBRID Chemgauss4 score", 9, score},
        {"TOTAL_SCORE", 9, score},  // PLANTS
        {"SCORE.INTER", no_rank, rdock_term},
        {"affinity", 11, score},
        {"energy", 12, score},
        {"score", 13, plain_score},
    };

    static double number(Line field, FieldParser& fields) {
        double value;
        return fields.read_number(field, value) ? value : missing;
    }

    void offer(int rank, double value) {
        if (rank < rank_) rank_ = rank, energy_ = value;
    }

    // Meeko's item is a JSON object, with one line or several.
    void read_meeko(Line line, FieldParser& fields) {
        if (Line value = after(after(line, "\"free_energy\""), ":"); !value.empty())
            offer(remark_rank, number(value.substr(0, value.find_first_of(",}")), fields));
        Line list = after(line, "\"is_sidechain\"");
        for (char c : list.substr(0, list.find_first_of("]}\"")))
            if (c == 't' || c == 'f') is_flexible.push_back(c == 't');
    }

    double energy_ = missing, plain_score_ = missing;
    int rank_ = no_rank;
    const Item* item_ = nullptr;
    bool is_rdock_ = false;
};

}  // namespace mrgraph
