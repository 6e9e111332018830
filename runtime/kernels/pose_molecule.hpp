// The atoms, residues and bonds of one record of a pose file, whatever its format.
#pragma once

#include <utility>
#include <vector>

#include "pose_text.hpp"

namespace mrgraph {

enum class Element : uint8_t {
    unknown,
    hydrogen,
    carbon,
    nitrogen,
    oxygen,
    other,
    // Each of the rest is no atom of a ligand, or is one only in some places.
    pseudo,    // A lone pair, an atom of a water model, or the stand-in for a macrocycle's atom.
    dummy,     // Open Babel also gives this type to the real carbons where a macrocycle is opened.
    tungsten,  // AutoDock's type for a water has the same symbol.
};

// Returns the element of the commonest types, given their first two bytes. Others are unknown.
inline Element common_element(char first, char second) {
    static constexpr auto elements = [] {
        std::array<Element, 256> table = {};
        table['C'] = table['A'] = Element::carbon;
        table['H'] = Element::hydrogen, table['N'] = Element::nitrogen;
        table['O'] = Element::oxygen;
        table['S'] = table['P'] = table['F'] = Element::other;
        return table;
    }();
    bool is_plain = uint8_t(second) <= '.' || second == 'A' || second == 'D';
    return is_plain ? elements[uint8_t(first)] : Element::unknown;
}

// Returns the element of an atom whose file gives no type.
inline Element element_of_name(Line name) {
    while (!name.empty() && is_digit(name[0])) name.remove_prefix(1);
    if (name.empty()) return Element::other;
    for (Line start : {"LP", "EP", "DU", "WAT", "*"})
        if (equal_in_any_case(name.substr(0, start.size()), start)) return Element::pseudo;
    if (name == "G") return Element::pseudo;
    Element element = name[0] == 'A' ? Element::unknown : common_element(name[0], ' ');
    return element == Element::unknown ? Element::other : element;
}

// Returns the element for a chemical symbol, or for one of AutoDock's or Tripos's atom types.
inline Element element_of(Line type, Line name) {
    auto is_any = [&](std::initializer_list<Line> types) {
        return std::any_of(types.begin(), types.end(),
                           [&](Line other) { return equal_in_any_case(type, other); });
    };
    if (type.empty()) return element_of_name(name);
    if (type.size() <= 2)
        if (Element element = common_element(type[0], type.size() > 1 ? type[1] : ' ');
            element != Element::unknown)
            return element;
    // Reactive docking numbers the types near the reacting atom, as in A2 and H5.
    if (Element element = common_element(type[0], ' ');
        element != Element::unknown && type.size() == 2 && is_digit(type[1]))
        return element;
    if (type == "W") return Element::tungsten;
    if (is_any({"Cl", "Br", "I"})) return Element::other;
    // Where a macrocycle is opened, CG0 is a real carbon and G0 stands in for the one across.
    if (type[0] == 'G' && parse_count(type.substr(1)) >= 0) return Element::pseudo;
    if (starts_with(type, "CG")) return Element::carbon;
    // AutoDock 4 has no stand-ins, and gives these types to the carbons themselves.
    if (type == "G" || type == "GA" || type == "J" || type == "Q")
        return name == "G" ? Element::pseudo : Element::carbon;
    if (is_any({"LP", "EP", "TZ", "Du.C", "R", "R#"})) return Element::pseudo;
    if (is_any({"OW", "HW", "O.spc", "H.spc", "O.t3p", "H.t3p"})) return Element::pseudo;
    if (is_any({"*", "Du", "X", "Xx"})) return Element::dummy;
    if (is_any({"D", "T"}) || type == "HS") return Element::hydrogen;
    Element element = type.size() > 2 ? common_element(type[0], type[1]) : Element::unknown;
    return element == Element::unknown ? Element::other : element;
}

struct Atom {
    Point position;
    // The type is as the file gives it, and empty if the file gives none.
    Label serial, name, type;
    uint32_t residue;
    Element element;
};

// A run of atoms with the same residue. A torsion tree may come back to a residue several times.
struct Residue {
    Label name, number;
    char chain = ' ';
    // The count of breaks, such as TER, before it, and its torsion tree or BEGIN_RES block, from 1.
    uint32_t segment = 0, tree = 0;
    bool is_flexible = false;
};

enum class ResidueKind : uint8_t { other, water, amino_acid, nucleotide, cap };

// Tests whether the first three letters of `name` are in a list that has four columns for each.
// MOL2 appends the residue's number to its name.
inline bool is_among(Line name, Line names) {
    char padded[3];
    for (size_t at = 0; at < 3; ++at) padded[at] = at < name.size() ? name[at] : ' ';
#pragma GCC unroll 64
    for (size_t at = 0; at < names.size(); at += 4)
        if (!std::memcmp(&names[at], padded, 3)) return true;
    return false;
}

inline bool is_water_name(Line name) {
    return is_among(name, "HOH WAT H2O DOD SOL TIP TP3 T3P T4P SPC");
}

inline ResidueKind kind_of_residue(Line name) {
    if (name.empty() || is_among(name, "UNL LIG")) return ResidueKind::other;
    if (is_water_name(name)) return ResidueKind::water;
    if (is_among(name, "ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP "
                       "TYR VAL HID HIE HIP HSD HSE HSP CYX CYM ASH GLH LYN MSE"))
        return ResidueKind::amino_acid;
    if (is_among(name, "ACE NME NMA NH2")) return ResidueKind::cap;
    name = name.substr(0, 3);
    while (name.size() > 1 && is_digit(name.back())) name.remove_suffix(1);
    bool is_nucleotide = is_among(name, "A   C   G   U   DA  DC  DG  DT  RA  RC  RG  RU ");
    return is_nucleotide ? ResidueKind::nucleotide : ResidueKind::other;
}

// The numbers of heavy atoms of carbon, nitrogen, oxygen and other elements.
using Formula = std::array<uint32_t, 4>;

inline size_t formula_index(Element element) {
    return std::min<size_t>(size_t(element) - size_t(Element::carbon), 3);
}

// Tests whether these atoms are the named amino acid's side chain, with one or two carbons of its
// backbone.
inline bool is_side_chain_formula(Line name, Formula formula) {
    static constexpr std::pair<Line, Formula> side_chains[] = {
        {"ARG", {4, 3, 0, 0}},     {"ASN", {2, 1, 1, 0}},
        {"ASP ASH", {2, 0, 2, 0}}, {"CYS CYX CYM", {1, 0, 0, 1}},
        {"GLN", {3, 1, 1, 0}},     {"GLU GLH", {3, 0, 2, 0}},
        {"ILE LEU", {4, 0, 0, 0}}, {"HIS HID HIE HIP HSD HSE HSP", {4, 2, 0, 0}},
        {"LYS LYN", {4, 1, 0, 0}}, {"MET MSE", {3, 0, 0, 1}},
        {"PHE", {7, 0, 0, 0}},     {"SER", {1, 0, 1, 0}},
        {"THR", {2, 0, 1, 0}},     {"TRP", {9, 1, 0, 0}},
        {"TYR", {7, 0, 1, 0}},     {"VAL", {3, 0, 0, 0}},
    };
    for (auto [names, side_chain] : side_chains) {
        if (!is_among(name, names)) continue;
        uint32_t backbone_carbons = formula[0] - side_chain[0];
        formula[0] = side_chain[0];
        return formula == side_chain && (backbone_carbons == 1 || backbone_carbons == 2);
    }
    return false;
}

// Two atoms, by their serial numbers.
using Bond = std::pair<int32_t, int32_t>;

struct Molecule {
    std::vector<Atom> atoms;
    std::vector<Residue> residues;
    // Whether any atom's element is `pseudo` or a later one.
    bool has_doubtful_atoms = false;
    // Whether the format marks the record as one of a series, or must give a ligand a torsion tree.
    bool is_model = false, needs_tree = false;
    bool has_autodock_types = false;

    // Appends an atom to the last residue. The caller fills in the rest.
    Atom& add_atom() {
        Atom& atom = atoms.emplace_back();
        atom.residue = residues.size() - 1;
        return atom;
    }

    // The type must lie in a padded line.
    __attribute__((noinline)) void set_element(Atom& atom, Line type) {
        atom.type = type.empty() ? Label() : Label(type);
        atom.element = element_of(type, atom.name.text());
        has_doubtful_atoms |= atom.element >= Element::pseudo;
    }

    void clear() {
        atoms.clear();
        residues.clear();
        has_doubtful_atoms = is_model = needs_tree = has_autodock_types = false;
    }
};

}  // namespace mrgraph
