// Finds the names that files give to their ligands. Nothing here needs the GIL.
#pragma once

#include <string>

#include "pose_text.hpp"

namespace mrgraph {

// Every row has a copy of its name, so a longer one is cut.
constexpr size_t max_name_bytes = 1000;

inline bool ends_with(Line line, Line end) {
    return line.size() >= end.size() && line.substr(line.size() - end.size()) == end;
}

// Returns the ligand's name in a record's title, or an empty view if it is only a placeholder.
inline Line name_in_title(Line title) {
    title = trimmed(title);
    if (title.find_first_not_of('*') == Line::npos || title == "UNNAMED") return {};
    // GOLD and PLANTS append the number of each pose.
    Line stem = title.substr(0, title.find_last_not_of("0123456789") + 1);
    if (stem.size() < title.size()) {
        if (ends_with(stem, "|dock")) title = stem.substr(0, stem.size() - 5);
        if (ends_with(stem, "_conf_") && stem.find("_entry_") != Line::npos)
            title = stem.substr(0, stem.size() - 6);
    }
    return title.substr(0, max_name_bytes);
}

// What the lines around the models of AutoDock's log say. A file may hold several logs in a row.
class LogSummary {
public:
    void read(Line line) {
        if (line.size() < 8) return;
        switch (line[0]) {
        case 'L':
            if (starts_with(line, "Ligand name:")) return offer_name(0, after(line, ":"));
            if (starts_with(line, "Ligand file:")) return offer_name(1, after(line, ":"));
            return;
        case 'D':
            if (starts_with(line, "DPF> move ")) return offer_name(2, first_field(line.substr(10)));
            if (starts_with(line, "DPF> ga_run ")) declare_runs(line.substr(12));
            return;
        case 'N':
            if (!starts_with(line, "Number of runs:")) return;
            // This line begins another log.
            has_short_log_ |= runs_left_ > 0;
            return declare_runs(after(line, ":"));
        case 'R':
        case ' ':
        case '\t':
            // These come after the last run.
            if (starts_with(line, "Run time") || starts_with(trimmed(line), "CLUSTERING HISTOGRAM"))
                runs_left_ = 0;
        }
    }

    void end_model() { --runs_left_, name_rank_ = no_rank; }

    // Whether a log has fewer runs than it declares, and does not have its closing lines.
    bool is_cut_short() const { return has_short_log_ || runs_left_ > 0; }

    std::string name;

private:
    static constexpr int no_rank = 3;

    static Line first_field(Line line) { return take_field(line); }

    void declare_runs(Line rest) { runs_left_ = parse_count(first_field(rest)); }

    // AutoDock names a ligand after its file's path. Only the file's own name is kept.
    void offer_name(int rank, Line path) {
        if (rank > name_rank_) return;
        path = trimmed(path);
        if (rank && ends_with(path, ".pdbqt")) path.remove_suffix(6);
        if (path.find_first_of("<>\"'") == Line::npos) path.remove_prefix(path.rfind('/') + 1);
        name = path.substr(0, max_name_bytes), name_rank_ = rank;
    }

    int name_rank_ = no_rank;
    int64_t runs_left_ = 0;
    bool has_short_log_ = false;
};

}  // namespace mrgraph
