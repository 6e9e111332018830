// Decides which atoms of a record are ligands. The rules are the same for every format, and
// docs/poses.md states them.
#pragma once

#include <tuple>

#include "pose_fragments.hpp"
#include "pose_scores.hpp"

namespace mrgraph {

class LigandFinder {
public:
    static constexpr const char* receptor =
        "this looks like a receptor, or a complex with one, and not like a ligand's pose; leave"
        " the file out, or save the ligands alone";

    // Tests whether the record is one ligand and nothing else, if its bonds join all its atoms.
    static bool is_plain(const Molecule& molecule, const Annotations& notes) {
        if (molecule.residues.size() != 1 || molecule.has_doubtful_atoms) return false;
        const Residue& residue = molecule.residues[0];
        const std::vector<bool>& listed = notes.is_flexible;
        return !residue.is_flexible && (listed.empty() || (listed.size() == 1 && !listed[0])) &&
               (notes.is_scored() || molecule.atoms.size() <= max_unscored_atoms) &&
               kind_of_residue(residue.name.text()) == ResidueKind::other;
    }

    // Leaves only the ligands' atoms in the molecule, one ligand after another, and sets `ends`.
    // `bonded` groups the atoms by their bonds. Returns why the record cannot be read, or null.
    const char* find(Molecule& molecule, const Annotations& notes, Fragments& bonded) {
        molecule_ = &molecule, notes_ = &notes;
        ends.clear();
        bond_roots_.resize(record_atoms_ = atoms().size());
        if (has_only_docked_trees()) {
            drop_pseudo_atoms();
            return divide_by_trees(), nullptr;
        }
        for (size_t atom = 0; atom < atoms().size(); ++atom) bond_roots_[atom] = bonded.root(atom);
        drop_pseudo_atoms();
        summarize_residues();
        drop([&](const Atom& atom) { return summary_of(atom).is_water(); });
        if (atoms().empty()) return nullptr;

        bool has_tree = any_residue([](const Residue& r) { return r.tree && !r.is_flexible; });
        if (!any_residue([](const Residue& r) { return !r.is_flexible; })) return find_covalent();
        drop([&](const Atom& atom) {
            return residue_of(atom).is_flexible || (has_tree && !residue_of(atom).tree);
        });
        auto in_side_chain = [&](const Atom& atom) { return summary_of(atom).is_side_chain(); };
        bool only_side_chains = std::all_of(atoms().begin(), atoms().end(), in_side_chain);
        if (only_side_chains && !notes.is_scored()) return nullptr;
        // A record that lists its molecules is divided by that list.
        bool is_listed = notes.is_flexible.size() > 1;
        if (!only_side_chains && !has_tree && !is_listed) drop(in_side_chain);

        size_t polymer_residues = 0;
        if (is_receptor(has_tree, polymer_residues)) return receptor;
        if (is_listed) return find_listed();
        if (notes.is_flexible == std::vector{true} && heavy_atoms() <= max_side_chain_atoms)
            return "this molecule is only a flexible side chain of the receptor, with no ligand";
        if (has_tree) return divide_by_trees(), nullptr;
        find_fragments();
        return ends.size() > 1 && polymer_residues > 1 ? receptor : nullptr;
    }

    // The index after the last atom of each ligand.
    std::vector<size_t> ends;

private:
    // Docked peptides have up to some tens of residues. Receptors have more.
    static constexpr size_t max_peptide_residues = 50, max_unmarked_residues = 29;
    static constexpr size_t max_unscored_atoms = 300;
    // The heavy atoms of tryptophan, from its alpha carbon on.
    static constexpr size_t max_side_chain_atoms = 11;

    // What is known of a residue from all its runs of atoms.
    struct Summary {
        ResidueKind kind;
        int64_t number;
        char chain;
        Line name;
        Formula formula = {};
        bool has_beta_carbon = false, has_other_names = false;

        bool has_carbon() const { return formula[0]; }
        bool is_polymer() const {
            return kind == ResidueKind::amino_acid || kind == ResidueKind::nucleotide;
        }
        bool is_water() const { return kind == ResidueKind::water && !has_carbon(); }
        bool is_side_chain() const {
            if (kind != ResidueKind::amino_acid) return false;
            // smina names each atom of a flexible residue after its element.
            return has_beta_carbon ? !has_other_names : is_side_chain_formula(name, formula);
        }
    };

    std::vector<Atom>& atoms() const { return molecule_->atoms; }
    const Residue& residue_of(const Atom& atom) const { return molecule_->residues[atom.residue]; }
    Summary& summary_of(const Atom& atom) { return summaries_[summary_index_[atom.residue]]; }

    template <class Test>
    bool any_residue(Test test) const {
        return std::any_of(atoms().begin(), atoms().end(),
                           [&](const Atom& atom) { return test(residue_of(atom)); });
    }

    size_t count(Element element) const {
        return std::count_if(atoms().begin(), atoms().end(),
                             [&](const Atom& atom) { return atom.element == element; });
    }

    size_t heavy_atoms() const { return atoms().size() - count(Element::hydrogen); }

    template <class Test>
    void drop(Test test) {
        size_t kept = 0;
        for (size_t atom = 0; atom < atoms().size(); ++atom) {
            if (test(atoms()[atom])) continue;
            if (kept != atom) atoms()[kept] = atoms()[atom], bond_roots_[kept] = bond_roots_[atom];
            ++kept;
        }
        atoms().resize(kept);
        bond_roots_.resize(kept);
    }

    // Makes a ligand of the atoms with each key, in the order of the keys. A negative key is none.
    template <class Key>
    void divide(Key key_of) {
        order_.clear();
        for (size_t atom = 0; atom < atoms().size(); ++atom)
            if (int64_t key = key_of(atom); key >= 0) order_.emplace_back(key, atom);
        if (!std::is_sorted(order_.begin(), order_.end())) std::sort(order_.begin(), order_.end());
        sorted_.clear();
        for (size_t at = 0; at < order_.size(); ++at) {
            sorted_.push_back(atoms()[order_[at].second]);
            if (at + 1 == order_.size() || order_[at + 1].first != order_[at].first)
                ends.push_back(at + 1);
        }
        atoms().swap(sorted_);
    }

    // Tests for Vina's usual output, which needs none of the rules about residues and bonds.
    bool has_only_docked_trees() const {
        const std::vector<Residue>& runs = molecule_->residues;
        return notes_->is_scored() && std::all_of(runs.begin(), runs.end(), [](const Residue& run) {
                   return run.tree && !run.is_flexible && !is_water_name(run.name.text());
               });
    }

    // The atoms of each tree are adjacent.
    void divide_by_trees() {
        for (size_t end = 1; end <= atoms().size(); ++end)
            if (end == atoms().size() ||
                residue_of(atoms()[end]).tree != residue_of(atoms()[end - 1]).tree)
                ends.push_back(end);
    }

    // Tests whether a heavy atom lies within that range of distances.
    bool has_neighbour(const Atom& atom, double nearest, double farthest) const {
        if (atoms().size() > max_atoms_for_distances) return false;
        return std::any_of(atoms().begin(), atoms().end(), [&](const Atom& other) {
            double distance = squared_distance(atom, other);
            return other.element > Element::hydrogen && other.element < Element::pseudo &&
                   distance >= nearest * nearest && distance <= farthest * farthest;
        });
    }

    // A dummy or a W is a real atom only if its name allows that, and it is at a bond's distance.
    void drop_pseudo_atoms() {
        if (!molecule_->has_doubtful_atoms) return;
        for (Atom& atom : atoms()) {
            if (atom.element <= Element::pseudo) continue;
            Line name = atom.name.text();
            bool is_real;
            if (atom.element == Element::tungsten) {
                is_real = !notes_->from_autodock && !starts_with(name, "WAT") &&
                          has_neighbour(atom, 1.5, 2.5);
            } else {
                bool has_real_name = name.empty() ? notes_->from_autodock
                                                  : Line("BCNOPS").find(name[0]) != Line::npos &&
                                                        (name.size() < 2 || !is_letter(name[1]));
                is_real = has_real_name && has_neighbour(atom, 1.15, 1.65);
            }
            atom.element = is_real ? Element::other : Element::pseudo;
        }
        drop([](const Atom& atom) { return atom.element == Element::pseudo; });
    }

    void summarize_residues() {
        const std::vector<Residue>& runs = molecule_->residues;
        auto key = [&](uint32_t run) {
            const Residue& r = runs[run];
            return std::tuple(r.tree, r.segment, r.chain, r.number.bytes(), r.name.bytes());
        };
        runs_.resize(runs.size());
        std::iota(runs_.begin(), runs_.end(), 0);
        std::sort(runs_.begin(), runs_.end(), [&](auto a, auto b) { return key(a) < key(b); });
        summaries_.clear();
        summary_index_.resize(runs.size());
        for (size_t at = 0; at < runs_.size(); ++at) {
            if (!at || key(runs_[at]) != key(runs_[at - 1])) {
                const Residue& run = runs[runs_[at]];
                Line text = run.number.text(), name = run.name.text();
                int32_t number = 0;
                std::from_chars(text.data(), text.data() + text.size(), number);
                summaries_.push_back({kind_of_residue(name), number, run.chain, name});
            }
            summary_index_[runs_[at]] = summaries_.size() - 1;
        }
        for (const Atom& atom : atoms()) {
            Summary& summary = summary_of(atom);
            if (atom.element == Element::hydrogen) continue;
            ++summary.formula[formula_index(atom.element)];
            if (summary.kind != ResidueKind::amino_acid) continue;
            // The second letter of a side chain's atom is Greek, from alpha to eta.
            Line name = atom.name.text();
            summary.has_beta_carbon |= name == "CB";
            summary.has_other_names |= name.size() < 2 || Line("ABGDEZH").find(name[1]) > 6;
        }
    }

    // A covalent ligand is docked as a flexible residue, in a model that has no other ligand.
    const char* find_covalent() {
        if (!notes_->is_scored()) return nullptr;
        std::vector<uint32_t> trees;
        for (const Atom& atom : atoms())
            if (uint32_t tree = residue_of(atom).tree; !summary_of(atom).is_side_chain())
                if (trees.empty() || trees.back() != tree) trees.push_back(tree);
        if (trees.empty()) return "this model has only flexible side chains, and no ligand";
        if (trees.size() > 1)
            return "this model has only flexible residues, and more than one could be a covalent"
                   " ligand";
        divide([&](size_t atom) { return residue_of(atoms()[atom]).tree == trees[0] ? 0 : -1; });
        return nullptr;
    }

    bool is_receptor(bool has_tree, size_t& polymer_residues) {
        bool is_scored = notes_->is_scored();
        if (is_scored && has_tree) return false;
        std::vector<bool> is_counted(summaries_.size());
        bool is_one_chain = true;
        for (const Atom& atom : atoms()) {
            const Summary& summary = summary_of(atom);
            if (is_counted[summary_index_[atom.residue]]) continue;
            is_counted[summary_index_[atom.residue]] = true;
            polymer_residues += summary.is_polymer();
            is_one_chain &= summary.chain == summary_of(atoms()[0]).chain &&
                            (summary.kind != ResidueKind::other || !summary.has_carbon());
        }
        if (!has_tree && !is_one_chain && polymer_residues > max_unmarked_residues) return true;
        if (is_scored) return false;
        if (polymer_residues > 1) {
            if (has_tree || molecule_->is_model) return polymer_residues > max_peptide_residues;
            return molecule_->needs_tree || polymer_residues > max_unmarked_residues;
        }
        size_t heavy = heavy_atoms();
        if (heavy <= max_unscored_atoms) return false;
        if (molecule_->needs_tree && !has_tree && !molecule_->is_model) return true;
        // Without the names of residues, a protein or a nucleic acid shows in its elements.
        return count(Element::nitrogen) > heavy / 10 && count(Element::oxygen) > heavy / 10;
    }

    // Groups the remaining atoms by their bonds. Returns false if the file does not list them all.
    bool join_bonded() {
        fragments_.reset(atoms().size());
        std::vector<int64_t> first_atoms(record_atoms_, -1);
        for (size_t atom = 0; atom < atoms().size(); ++atom) {
            int64_t& first = first_atoms[bond_roots_[atom]];
            if (first >= 0) fragments_.join(first, atom);
            if (first < 0) first = atom;
        }
        return !fragments_.has_lone_carbon(atoms());
    }

    // Joins the atoms of each residue, and the neighbours in a chain.
    void join_residues() {
        std::vector<int64_t> first_atoms(summaries_.size(), -1);
        std::vector<std::tuple<char, int64_t, uint32_t>> residues;
        for (size_t atom = 0; atom < atoms().size(); ++atom) {
            const Summary& summary = summary_of(atoms()[atom]);
            int64_t& first = first_atoms[summary_index_[atoms()[atom].residue]];
            if (first < 0) residues.emplace_back(summary.chain, summary.number, first = atom);
            fragments_.join(first, atom);
        }
        std::sort(residues.begin(), residues.end());
        for (size_t at = 1; at < residues.size(); ++at) {
            auto [chain, number, atom] = residues[at];
            auto [last_chain, last_number, last_atom] = residues[at - 1];
            const Summary &a = summary_of(atoms()[atom]), &b = summary_of(atoms()[last_atom]);
            if (chain == last_chain && number - last_number <= 1 && a.has_carbon() &&
                b.has_carbon() && (a.is_polymer() || b.is_polymer()))
                fragments_.join(atom, last_atom);
        }
    }

    // Meeko and Open Babel put all the molecules of a model into one record, and list them.
    const char* find_listed() {
        const std::vector<bool>& is_flexible = notes_->is_flexible;
        join_bonded();
        // Open Babel guesses the bonds of a PDBQT model, whereas Meeko knows them.
        if (notes_->from_autodock || fragments_.count() > is_flexible.size())
            fragments_.join_touching(atoms());
        if (fragments_.count() != is_flexible.size() ||
            std::find(is_flexible.begin(), is_flexible.end(), false) == is_flexible.end())
            return "this molecule joins several ligands or flexible residues, which cannot be told"
                   " apart; read the file that it was converted from";
        std::vector<int64_t> keys(atoms().size());
        for (size_t atom = 0, fragment = 0; atom < atoms().size(); ++atom)
            if (fragments_.root(atom) == atom) keys[atom] = is_flexible[fragment++] ? -1 : atom;
        divide([&](size_t atom) { return keys[fragments_.root(atom)]; });
        return nullptr;
    }

    // Each fragment is a ligand, except for waters and ions, which have one heavy atom.
    void find_fragments() {
        if (!join_bonded()) join_residues();
        fragments_.join_touching(atoms());
        std::vector<uint32_t> heavy(atoms().size());
        for (size_t atom = 0; atom < atoms().size(); ++atom)
            heavy[fragments_.root(atom)] += atoms()[atom].element != Element::hydrogen;
        // A carbon or a hydrogen on its own shows that these fragments are not molecules.
        bool are_molecules = *std::max_element(heavy.begin(), heavy.end()) > 1;
        for (size_t atom = 0; atom < atoms().size(); ++atom)
            are_molecules &=
                heavy[fragments_.root(atom)] > (atoms()[atom].element == Element::carbon);
        if (!are_molecules) return ends.push_back(atoms().size());
        divide([&](size_t atom) {
            int64_t root = fragments_.root(atom);
            return heavy[root] > 1 ? root : -1;
        });
    }

    Molecule* molecule_ = nullptr;
    const Annotations* notes_ = nullptr;
    size_t record_atoms_ = 0;
    Fragments fragments_;
    // For each atom, the first atom that it is bonded to, directly or not.
    std::vector<uint32_t> bond_roots_;
    std::vector<Summary> summaries_;
    std::vector<uint32_t> summary_index_, runs_;
    std::vector<std::pair<int64_t, size_t>> order_;
    std::vector<Atom> sorted_;
};

}  // namespace mrgraph
