// Clusters the poses of ligands by the root mean square distance (RMSD) of their atoms.
//
// `pack` first sorts each pose's atoms by type, and describes them by a *composition* such as
// "6 A, 2 C, 1 HD". Pseudo-atoms come last, after a semicolon.
#include <charconv>
#include <string>

#include "arrow_view.hpp"
#include "rmsd_clustering.hpp"

namespace mrgraph {
namespace {

using Text = std::string_view;

// A pose beyond these limits would overflow its packed numbers.
constexpr double max_coordinate = 1e9, max_extent = 2000;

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

// Writes the numbers of a PackedPose. Returns false if there is no atom, or one is beyond a limit.
bool pack_pose(const double* coordinates, const std::vector<uint32_t>& order, int32_t* numbers) {
    std::fill_n(numbers, PackedPose::numbers_for(order.size()), 0);
    if (order.empty()) return false;
    for (size_t axis = 0; axis < 3; ++axis) {
        if (!(std::abs(coordinates[axis]) <= max_coordinate)) return false;
        numbers[axis] = coordinates[axis];
    }
    for (size_t at = 0; at < order.size(); ++at)
        for (size_t axis = 0; axis < 3; ++axis) {
            double offset = coordinates[3 * size_t(order[at]) + axis] - numbers[axis];
            if (!(std::abs(offset) <= max_extent)) return false;
            numbers[3 * (at + 1) + axis] = offset * steps_per_unit + std::copysign(0.5, offset);
        }
    return true;
}

nb::tuple pack(In<int32_t> atom_offsets, nb::handle type_array, In<double> coordinates) {
    ArrowView types(type_array);
    const int32_t* starts = atom_offsets.data();
    const size_t poses = atom_offsets.size() - 1, atoms = types.size();
    if (types.format() != "u" || coordinates.size() != 3 * atoms || !atom_offsets.size() ||
        starts[0] || size_t(starts[poses]) != atoms || !std::is_sorted(starts, starts + poses + 1))
        throw nb::value_error("the types and coordinates do not match their offsets");
    Out<int32_t> packed = allocate<int32_t>(3 * (atoms + poses));
    Out<int32_t> offsets = allocate<int32_t>(poses + 1);
    Out<bool> is_usable = allocate<bool>(poses);
    std::string compositions;
    {
        GilRelease released(cost::simple(3 * atoms));
        AtomOrder sorted;
        int32_t* next = packed.data();
        offsets.data()[0] = 0;
        for (size_t pose = 0; pose < poses; ++pose) {
            sorted.update(types, starts[pose], starts[pose + 1] - starts[pose]);
            offsets.data()[pose + 1] = compositions.append(sorted.composition).size();
            const double* first = coordinates.data() + 3 * size_t(starts[pose]);
            is_usable.data()[pose] = pack_pose(first, sorted.order, next);
            next += PackedPose::numbers_for(sorted.order.size());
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
            if (bytes.size() < sizeof(int32_t) * PackedPose::numbers_for(ends.back()))
                throw nb::value_error("the poses of a ligand must have the same atoms");
            poses.emplace_back(bytes.data());
        }
    }

    double rmsd(double squared_sum) const {
        return std::sqrt(squared_sum / ends.back()) / steps_per_unit;
    }

    Poses poses;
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

MRGRAPH_MULTIVERSION void cluster_all(Ligands& ligands, double tolerance, size_t threads,
                                      int64_t* leaders, double* distances) {
    Clustering clustering(threads);
    for (size_t ligand = 0; ligand < ligands.size(); ++ligand) {
        size_t start = ligands.start(ligand);
        ligands.select(ligand);
        clustering.run(ligands.poses, ligands.ends, tolerance * steps_per_unit, leaders + start,
                       distances + start);
        for (size_t at = start; at < ligands.start(ligand + 1); ++at)
            leaders[at] += start, distances[at] = ligands.rmsd(distances[at]);
    }
}

nb::tuple cluster(nb::handle compositions, nb::handle atoms, In<int64_t> rows, In<int64_t> bounds,
                  double tolerance, size_t threads) {
    if (!(tolerance > 0)) throw nb::value_error("the tolerance must be above 0");
    Ligands ligands(compositions, atoms, rows, bounds);
    Out<int64_t> leaders = allocate<int64_t>(rows.size());
    Out<double> distances = allocate<double>(rows.size());
    {
        GilRelease released(cost::heavy(32 * rows.size()));
        cluster_all(ligands, tolerance, threads, leaders.data(), distances.data());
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
        std::vector<double> coordinates;
        for (size_t ligand = 0; ligand < ligands.size(); ++ligand) {
            size_t start = ligands.start(ligand);
            ligands.select(ligand);
            ruler.set_types(ligands.ends);
            for (size_t pose = 0; pose < ligands.poses.size(); ++pose) {
                size_t leader = leaders.data()[start + pose] - start;
                double& distance = result.data()[start + pose] = NAN;
                if (leader >= ligands.poses.size()) continue;
                ruler.set_pose(ligands.poses[pose]);
                coordinates.clear();
                ligands.poses[leader].unpack(ligands.ends.back(), coordinates);
                distance = ligands.rmsd(ruler.squared_sum(coordinates.data(), INFINITY));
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
