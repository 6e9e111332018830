// Groups the atoms of a record into fragments, which are sets of atoms that hang together.
#pragma once

#include <numeric>
#include <unordered_map>

#include "pose_molecule.hpp"

namespace mrgraph {

// Distances between all pairs of atoms are measured only in records of up to this many.
constexpr size_t max_atoms_for_distances = 3000;

inline double squared_distance(const Atom& a, const Atom& b) {
    double sum = 0;
    for (size_t axis = 0; axis < 3; ++axis) {
        double difference = a.position[axis] - b.position[axis];
        sum += difference * difference;
    }
    return sum;
}

// A union-find structure over atoms. A fragment's root is its first atom.
class Fragments {
public:
    void reset(size_t atoms) {
        parents_.resize(atoms);
        std::iota(parents_.begin(), parents_.end(), 0);
        is_joined_.assign(atoms, false);
        count_ = atoms;
        are_serials_consecutive_ = true;
    }

    size_t count() const { return count_; }
    bool are_serials_consecutive() const { return are_serials_consecutive_; }

    // A carbon with no bond shows that a file does not list all its bonds.
    bool has_lone_carbon(const std::vector<Atom>& atoms) const {
        for (size_t atom = 0; atom < atoms.size(); ++atom)
            if (atoms[atom].element == Element::carbon && !is_joined_[atom]) return true;
        return false;
    }

    uint32_t root(uint32_t atom) {
        while (parents_[atom] != atom) atom = parents_[atom] = parents_[parents_[atom]];
        return atom;
    }

    void join(uint32_t a, uint32_t b) {
        is_joined_[a] = is_joined_[b] = true;
        if (parents_[a] == parents_[b]) return;
        a = root(a), b = root(b);
        count_ -= a != b;
        parents_[std::max(a, b)] = std::min(a, b);
    }

    // Joins the ends of each bond. Atoms without serial numbers count from 1. A bond to an atom
    // that is not there is ignored.
    void join_bonded(const std::vector<Atom>& atoms, const std::vector<Bond>& bonds) {
        if (atoms.empty() || bonds.empty()) return;
        auto serial = [](const Atom& atom) { return parse_count(atom.serial.text()); };
        int64_t size = atoms.size(), first = atoms[0].serial.bytes() ? serial(atoms[0]) : 1;
        if (!atoms[0].serial.bytes() || serial(atoms.back()) - first == size - 1) {
            for (auto [a, b] : bonds)
                if (uint64_t(a - first) < atoms.size() && uint64_t(b - first) < atoms.size())
                    join(a - first, b - first);
            return;
        }
        are_serials_consecutive_ = false;
        std::unordered_map<int64_t, uint32_t> index;
        for (size_t atom = 0; atom < atoms.size(); ++atom) index[serial(atoms[atom])] = atom;
        index.erase(-1);
        for (auto [a, b] : bonds)
            if (index.count(a) && index.count(b)) join(index[a], index[b]);
    }

    // Joins the atoms that are too near to be in separate molecules. Files often leave out bonds
    // to metals and between residues, and Open Babel loses those of an opened macrocycle.
    void join_touching(const std::vector<Atom>& atoms) {
        if (atoms.size() > max_atoms_for_distances) return;
        for (size_t a = 0; a < atoms.size() && count_ > 1; ++a)
            for (size_t b = 0; b < a; ++b) {
                double distance = squared_distance(atoms[a], atoms[b]);
                if (!(distance < 2.2 * 2.2)) continue;
                int hydrogens = (atoms[a].element == Element::hydrogen) +
                                (atoms[b].element == Element::hydrogen);
                if (!hydrogens || (hydrogens == 1 && distance < 1.4 * 1.4)) join(a, b);
            }
    }

private:
    std::vector<uint32_t> parents_;
    std::vector<uint32_t> is_joined_;
    size_t count_ = 0;
    bool are_serials_consecutive_ = true;
};

}  // namespace mrgraph
