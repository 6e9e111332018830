// Collects poses as the buffers of Arrow columns. Nothing here needs the GIL.
#pragma once

#include "pose_types.hpp"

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

// One ligand in one record.
struct Pose {
    const Atom *first = nullptr, *last = nullptr;
    // This many of the last atoms are pseudo-atoms, which count only as types and coordinates.
    size_t pseudo_atoms = 0;
    bool has_autodock_types = false;
    double energy = missing;
    Line name, text;
    // Where the record starts and ends in all the text that the parser was given.
    int64_t start = 0, end = 0;
};

// A column of strings. The offsets wrap around beyond 4 GiB, so the size is checked before use.
struct Strings {
    void add(Line value) { offsets.push_back(data.append(value).size()); }

    void truncate(size_t count) {
        if (count + 1 >= offsets.size()) return;
        offsets.resize(count + 1);
        data.resize(offsets.back());
    }

    size_t bytes() const { return data.size() + 4 * offsets.size(); }

    std::vector<uint32_t> offsets = {0};
    std::string data;
};

// The poses of any number of files. Only the wanted columns are filled.
class PoseRows {
public:
    struct Wanted {
        bool slopes, energy, ligand, heavy_atoms, formula, types, coordinates, text, range;
        // Whether the types and coordinates of a log's poses include its pseudo-atoms.
        bool pseudo_atoms;
    };

    explicit PoseRows(Wanted wanted) : wanted(wanted) {}

    void add(const Pose& pose) {
        ++size_;
        if (wanted.slopes) {
            Point point = slopes_of(pose.first, pose.last - pose.pseudo_atoms);
            for (size_t axis = 0; axis < 3; ++axis) slopes[axis].push_back(point[axis]);
        }
        if (wanted.energy) energies.push_back(pose.energy);
        if (wanted.ligand) names.add(pose.name);
        if (wanted.text) texts.add(pose.text);
        if (wanted.range) offsets.push_back(pose.start), lengths.push_back(pose.end - pose.start);
        if (wanted.heavy_atoms || wanted.formula || wanted.types)
            last_types_.update(pose.first, pose.last, pose.has_autodock_types);
        if (wanted.heavy_atoms) heavy_atoms.push_back(last_types_.heavy_atoms);
        if (wanted.formula) formulas.add(last_types_.formula);
        if (wanted.types) add_types();
        if (wanted.coordinates)
            for (const Atom* atom = pose.first; atom != pose.last; ++atom)
                coordinates.push_back(atom->position);
        if (wanted.types || wanted.coordinates)
            atom_offsets.push_back(atom_offsets.back() + (pose.last - pose.first));
    }

    // Keeps only the first `count` rows.
    void truncate(size_t count) {
        size_ = std::min(size_, count);
        for (std::vector<double>& values : slopes) shorten(values, count);
        shorten(energies, count), shorten(heavy_atoms, count), shorten(atom_offsets, count + 1);
        shorten(offsets, count), shorten(lengths, count);
        names.truncate(count), formulas.truncate(count), texts.truncate(count);
        types.truncate(atom_offsets.back()), shorten(coordinates, atom_offsets.back());
    }

    size_t size() const { return size_; }

    // Returns roughly the size of the columns.
    size_t bytes() const {
        return 48 * size_ + names.bytes() + formulas.bytes() + types.bytes() + texts.bytes() +
               sizeof(Point) * coordinates.size();
    }

    const Wanted wanted;
    std::array<std::vector<double>, 3> slopes;
    std::vector<double> energies;
    std::vector<int64_t> heavy_atoms, offsets, lengths;
    Strings names, formulas, texts;
    // A row's types and coordinates lie between two of these offsets.
    std::vector<uint32_t> atom_offsets = {0};
    Strings types;
    std::vector<Point> coordinates;
    ObjectMutex mutex;

private:
    template <class T>
    static void shorten(std::vector<T>& values, size_t count) {
        if (count < values.size()) values.resize(count);
    }

    void add_types() {
        size_t start = types.data.size(), at = types.offsets.size();
        types.data += last_types_.types;
        types.offsets.resize(at + last_types_.type_ends.size());
        for (uint32_t end : last_types_.type_ends) types.offsets[at++] = start + end;
    }

    size_t size_ = 0;
    AtomTypes last_types_;
};

}  // namespace mrgraph
