// Clusters the poses of ligands by the root mean square distance (RMSD) of their atoms.
//
// `pack` first sorts each pose's atoms by type, and describes them by a *composition* such as
// "6 A, 2 C, 1 HD". Pseudo-atoms come last, after a semicolon.
#include "rmsd.hpp"

#include <charconv>
#include <numeric>
#include <string>

#include "arrow_view.hpp"

namespace mrgraph {
namespace {

using Text = std::string_view;

// Larger coordinates are no positions, and their squares could overflow.
constexpr double max_coordinate = 1e9;

bool is_pseudo_type(Text type) {
    return type == "W" || (type.substr(0, 1) == "G" && type.find_first_not_of("G0123456789") > 9);
}

// The order that sorts one pose's atoms by type, and their composition.
class AtomOrder {
public:
    void update(const ArrowView& types, size_t first, size_t count) {
        const int32_t* offsets = types.values<int32_t>();
        if (count == order.size() && is_repeated(types, offsets + first, offsets + first_)) return;
        first_ = first;
        keys_.clear(), order.clear(), composition.clear();
        for (size_t atom = 0; atom < count; ++atom) {
            Text type = types.text<int32_t>(first + atom);
            keys_.emplace_back(is_pseudo_type(type), type, atom);
        }
        std::sort(keys_.begin(), keys_.end());
        for (size_t at = 0, start = 0; at < count; ++at) {
            auto [is_pseudo, type, atom] = keys_[at];
            order.push_back(atom);
            if (at + 1 < count && std::get<Text>(keys_[at + 1]) == type) continue;
            if (start) composition += is_pseudo && !std::get<bool>(keys_[start - 1]) ? "; " : ", ";
            composition.append(std::to_string(at + 1 - start)).append(" ").append(type);
            start = at + 1;
        }
    }

    std::vector<uint32_t> order;
    std::string composition;

private:
    bool is_repeated(const ArrowView& types, const int32_t* now, const int32_t* before) const {
        int32_t differences = 0;
        for (size_t atom = 1; atom <= order.size(); ++atom)
            differences |= (now[atom] - now[0]) ^ (before[atom] - before[0]);
        size_t size = now[order.size()] - now[0];
        return !differences &&
               Text(types.bytes() + now[0], size) == Text(types.bytes() + before[0], size);
    }

    size_t first_ = 0;
    std::vector<std::tuple<bool, Text, uint32_t>> keys_;
};

nb::tuple pack(In<int32_t> atom_offsets, nb::handle type_array, In<double> coordinates) {
    ArrowView types(type_array);
    const int32_t* starts = atom_offsets.data();
    const size_t poses = atom_offsets.size() - 1, atoms = types.size();
    if (types.format() != "u" || coordinates.size() != 3 * atoms || !atom_offsets.size() ||
        starts[0] || size_t(starts[poses]) != atoms || !std::is_sorted(starts, starts + poses + 1))
        throw nb::value_error("the types and coordinates do not match their offsets");
    Out<double> packed = allocate<double>(3 * atoms);
    Out<int32_t> offsets = allocate<int32_t>(poses + 1);
    Out<bool> is_usable = allocate<bool>(poses);
    std::string compositions;
    {
        GilRelease released(cost::simple(3 * atoms));
        AtomOrder sorted;
        double* next = packed.data();
        offsets.data()[0] = 0;
        for (size_t pose = 0; pose < poses; ++pose) {
            sorted.update(types, starts[pose], starts[pose + 1] - starts[pose]);
            offsets.data()[pose + 1] = compositions.append(sorted.composition).size();
            bool is_in_range = true;
            for (uint32_t atom : sorted.order)
                for (size_t axis = 0; axis < 3; ++axis) {
                    *next = coordinates.data()[3 * size_t(starts[pose] + atom) + axis];
                    is_in_range &= std::abs(*next++) <= max_coordinate;
                }
            is_usable.data()[pose] = is_in_range && !sorted.order.empty();
        }
    }
    if (compositions.size() > INT32_MAX) throw nb::value_error("the batch is too large");
    return nb::make_tuple(offsets, nb::bytes(compositions.data(), compositions.size()), packed,
                          is_usable);
}

TypeEnds type_ends(Text composition) {
    TypeEnds ends;
    for (size_t at = 0; at < composition.size();) {
        uint32_t count = 0;
        std::from_chars(composition.data() + at, composition.data() + composition.size(), count);
        if (!count || count > INT32_MAX - (ends.empty() ? 0 : ends.back()))
            throw nb::value_error("a composition is malformed");
        ends.push_back(count + (ends.empty() ? 0 : ends.back()));
        at = std::min(composition.find_first_of(",;", at), composition.size()) + 2;
    }
    if (ends.empty()) throw nb::value_error("a pose has no atoms");
    return ends;
}

// Finds the leader of each pose of a ligand. The poses are numbered in the order of their energies.
class Clustering {
public:
    // The results are written to `leaders` and `squared_sums`, at each pose's number.
    void run(const std::vector<const Coordinate*>& poses, const TypeEnds& ends, double tolerance,
             int64_t* leaders, double* squared_sums) {
        poses_ = &poses, leaders_ = leaders, squared_sums_ = squared_sums;
        // The limit is never zero, so equal poses are always near.
        limit_ = std::clamp(tolerance * tolerance * ends.back(), 1e-200, 1e200);
        ruler_.set_types(ends);
        block_.clear(), block_poses_.clear();
        if (poses.size() >= min_poses_for_bounds) return run_in_blocks(ends);
        for (size_t pose = 0; pose < poses.size(); ++pose) join_or_lead(pose);
    }

private:
    static constexpr size_t min_poses_for_bounds = 512;

    // The first poses that have no cluster give a block of new leaders, and all later poses are
    // then tried against that block. Blocks come in order, so a pose meets its first match first.
    void run_in_blocks(const TypeEnds& ends) {
        const std::vector<const Coordinate*>& poses = *poses_;
        std::vector<uint32_t> waiting(poses.size());
        std::iota(waiting.begin(), waiting.end(), 0);
        // The later poses can be tried in any order, and that of their memory is the fastest.
        std::sort(waiting.begin(), waiting.end(),
                  [&](uint32_t a, uint32_t b) { return std::less()(poses[a], poses[b]); });
        std::vector<const Coordinate*> in_memory_order;
        for (uint32_t pose : waiting) in_memory_order.push_back(poses[pose]);
        LowerBounds bounds(in_memory_order, ends, limit_);
        const std::vector<uint32_t> numbers = waiting;
        std::iota(waiting.begin(), waiting.end(), 0);
        std::vector<bool> is_done(poses.size());

        for (size_t next = 0; !waiting.empty();) {
            block_.clear(), block_poses_.clear();
            // A block that is slow to fill is used as it is, since it will take many poses.
            size_t tries = waiting.size() / 32 + 4 * LowerBounds::block;
            for (; next < poses.size() && tries && block_.size() < LowerBounds::block; ++next)
                if (!is_done[next]) join_or_lead(next), is_done[next] = true, --tries;
            bounds.set_leaders(block_poses_);
            size_t kept = 0;
            for (uint32_t place : waiting) {
                uint32_t pose = numbers[place];
                if (pose < next) continue;
                Mask candidates = bounds.candidates(place);
                if (candidates) ruler_.set_pose(in_memory_order[place]);
                while (candidates && !try_to_join(pose, __builtin_ctzll(candidates)))
                    candidates &= candidates - 1;
                candidates ? void(is_done[pose] = true) : void(waiting[kept++] = place);
            }
            waiting.resize(kept);
        }
    }

    void join_or_lead(size_t pose) {
        ruler_.set_pose((*poses_)[pose]);
        for (size_t leader = 0; leader < block_.size(); ++leader)
            if (try_to_join(pose, leader)) return;
        block_.push_back(pose), block_poses_.push_back((*poses_)[pose]);
        leaders_[pose] = pose, squared_sums_[pose] = 0;
    }

    // The ruler must have the pose.
    bool try_to_join(size_t pose, size_t leader) {
        double sum = ruler_.squared_sum(block_poses_[leader], limit_);
        if (sum < limit_) leaders_[pose] = block_[leader], squared_sums_[pose] = sum;
        return sum < limit_;
    }

    const std::vector<const Coordinate*>* poses_ = nullptr;
    int64_t* leaders_ = nullptr;
    double* squared_sums_ = nullptr;
    double limit_ = 0;
    Ruler ruler_;
    // The numbers and the coordinates of the leaders that poses are now tried against.
    std::vector<size_t> block_;
    std::vector<const Coordinate*> block_poses_;
};

// Packed poses, of which `rows[bounds[i] : bounds[i + 1]]` are those of ligand i.
class Ligands {
public:
    Ligands(nb::handle compositions, nb::handle atoms, In<int64_t> rows, In<int64_t> bounds)
        : compositions_(compositions), atoms_(atoms), rows_(rows), bounds_(bounds) {
        auto is_row = [&](int64_t row) { return size_t(row) < atoms_.size(); };
        const int64_t *first = bounds.data(), *last = first + bounds.size();
        if (compositions_.format() != "u" || atoms_.format() != "Z" ||
            compositions_.size() != atoms_.size() || rows.size() >= no_row ||
            !std::all_of(rows.data(), rows.data() + rows.size(), is_row) || first == last ||
            *first || size_t(last[-1]) != rows.size() ||
            std::adjacent_find(first, last, std::greater_equal()) != last)
            throw nb::value_error("the rows and bounds do not match the poses");
    }

    size_t size() const { return bounds_.size() - 1; }
    size_t start(size_t ligand) const { return bounds_.data()[ligand]; }

    // Returns the place in `rows` of the first pose whose atoms differ from those of the first.
    int64_t first_mismatch(size_t ligand) const {
        Text first = composition(start(ligand));
        for (size_t at = start(ligand) + 1; at < start(ligand + 1); ++at)
            if (Text other = composition(at); other != first && real(other) != real(first))
                return at;
        return -1;
    }

    // Fills `poses` and `ends` for one ligand. Pseudo-atoms count if all its poses have the same.
    void select(size_t ligand) {
        Text shared = composition(start(ligand));
        bool is_shared = true;
        for (size_t at = start(ligand); at < start(ligand + 1); ++at)
            is_shared &= composition(at) == shared;
        ends = type_ends(is_shared ? shared : real(shared));
        poses.clear();
        for (size_t at = start(ligand); at < start(ligand + 1); ++at) {
            Text bytes = atoms_.text<int64_t>(rows_.data()[at]);
            if (bytes.size() < 3 * sizeof(double) * ends.back())
                throw nb::value_error("the poses of a ligand must have the same atoms");
            poses.push_back(reinterpret_cast<const Coordinate*>(bytes.data()));
        }
    }

    std::vector<const Coordinate*> poses;
    TypeEnds ends;

private:
    static Text real(Text composition) { return composition.substr(0, composition.find(';')); }
    Text composition(size_t at) const { return compositions_.text<int32_t>(rows_.data()[at]); }

    ArrowView compositions_, atoms_;
    In<int64_t> rows_, bounds_;
};

Out<int64_t> mismatches(nb::handle compositions, nb::handle atoms, In<int64_t> rows,
                        In<int64_t> bounds) {
    Ligands ligands(compositions, atoms, rows, bounds);
    Out<int64_t> places = allocate<int64_t>(ligands.size());
    {
        GilRelease released(cost::heavy(rows.size()));
        for (size_t ligand = 0; ligand < ligands.size(); ++ligand)
            places.data()[ligand] = ligands.first_mismatch(ligand);
    }
    return places;
}

MRGRAPH_MULTIVERSION void cluster_all(Ligands& ligands, double tolerance, int64_t* leaders,
                                      double* distances) {
    Clustering clustering;
    for (size_t ligand = 0; ligand < ligands.size(); ++ligand) {
        size_t start = ligands.start(ligand);
        ligands.select(ligand);
        clustering.run(ligands.poses, ligands.ends, tolerance, leaders + start, distances + start);
        for (size_t at = start; at < ligands.start(ligand + 1); ++at)
            leaders[at] += start, distances[at] = std::sqrt(distances[at] / ligands.ends.back());
    }
}

nb::tuple cluster(nb::handle compositions, nb::handle atoms, In<int64_t> rows, In<int64_t> bounds,
                  double tolerance) {
    if (!(tolerance > 0)) throw nb::value_error("the tolerance must be above 0");
    Ligands ligands(compositions, atoms, rows, bounds);
    Out<int64_t> leaders = allocate<int64_t>(rows.size());
    Out<double> distances = allocate<double>(rows.size());
    {
        GilRelease released(cost::heavy(32 * rows.size()));
        cluster_all(ligands, tolerance, leaders.data(), distances.data());
    }
    return nb::make_tuple(leaders, distances);
}

Out<double> distances(nb::handle compositions, nb::handle atoms, In<int64_t> rows,
                      In<int64_t> bounds, In<int64_t> leaders) {
    Ligands ligands(compositions, atoms, rows, bounds);
    if (leaders.size() != rows.size()) throw nb::value_error("each pose needs one leader");
    Out<double> result = allocate<double>(rows.size());
    {
        GilRelease released(cost::heavy(32 * rows.size()));
        Ruler ruler;
        for (size_t ligand = 0; ligand < ligands.size(); ++ligand) {
            size_t start = ligands.start(ligand);
            ligands.select(ligand);
            ruler.set_types(ligands.ends);
            for (size_t pose = 0; pose < ligands.poses.size(); ++pose) {
                size_t leader = leaders.data()[start + pose] - start;
                double& distance = result.data()[start + pose] = NAN;
                if (leader >= ligands.poses.size()) continue;
                ruler.set_pose(ligands.poses[pose]);
                double sum = ruler.squared_sum(ligands.poses[leader], INFINITY);
                distance = std::sqrt(sum / ligands.ends.back());
            }
        }
    }
    return result;
}

}  // namespace

MRGRAPH_SUBMODULE(rmsd, module) {
    module.def("pack", pack);
    module.def("mismatches", mismatches);
    module.def("cluster", cluster);
    module.def("distances", distances);
}

}  // namespace mrgraph
