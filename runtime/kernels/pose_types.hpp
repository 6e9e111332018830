// Names the types of a ligand's atoms, and gives its formula. Nothing here needs the GIL.
#pragma once

#include <string>

#include "pose_molecule.hpp"

namespace mrgraph {

inline bool is_halogen_symbol(Line text) {
    return equal_in_any_case(text, "Cl") || equal_in_any_case(text, "Br");
}

// Returns up to two leading letters as a chemical symbol is spelled, or "X" if there is none.
inline std::string as_symbol(Line text) {
    if (text.empty() || !is_letter(text[0])) return "X";
    std::string symbol(1, char(text[0] & ~32));
    if (text.size() > 1 && is_letter(text[1])) symbol += char(text[1] | 32);
    return symbol;
}

// Returns an atom's chemical symbol.
inline std::string symbol_of(const Atom& atom, bool has_autodock_types) {
    Line type = atom.type.text(), name = atom.name.text();
    while (!name.empty() && is_digit(name[0])) name.remove_prefix(1);
    if (type.empty())
        return as_symbol(name.substr(0, is_halogen_symbol(name.substr(0, 2)) ? 2 : 1));
    switch (atom.element) {
    case Element::hydrogen:
        return "H";
    case Element::carbon:
        return "C";
    case Element::nitrogen:
        return "N";
    case Element::oxygen:
        return "O";
    default:
        // A dummy that counts as an atom stands where Open Babel opened a macrocycle.
        if (element_of(type, name) == Element::dummy)
            return name.empty() ? "C" : as_symbol(name.substr(0, 1));
        bool is_acceptor = has_autodock_types && (type == "SA" || type == "NS" || type == "OS");
        return as_symbol(type.substr(0, is_acceptor ? 1 : 2));
    }
}

// Returns AutoDock's type for an atom that has one, and otherwise its chemical symbol.
inline std::string type_of(const Atom& atom, bool has_autodock_types) {
    Line type = atom.type.text();
    auto is_word = [](char c) { return is_letter(c) || is_digit(c); };
    type = type.substr(0, std::find_if_not(type.begin(), type.end(), is_word) - type.begin());
    if (!has_autodock_types || type.empty() || is_halogen_symbol(type))
        return symbol_of(atom, has_autodock_types);
    return std::string(type);
}

// The types and the formula of one ligand. Its poses have the same atoms, so these are worked out
// only when the atoms change.
class AtomTypes {
public:
    void update(const Atom* first, const Atom* last, bool has_autodock_types) {
        if (has_autodock_types == has_autodock_types_ &&
            std::equal(first, last, atoms_.begin(), atoms_.end(), is_alike))
            return;
        atoms_.assign(first, last);
        has_autodock_types_ = has_autodock_types;
        types.clear(), type_ends.clear(), symbols_.clear();
        for (const Atom& atom : atoms_) {
            type_ends.push_back(types.append(type_of(atom, has_autodock_types)).size());
            if (atom.element != Element::hydrogen && atom.element < Element::pseudo)
                count(symbol_of(atom, has_autodock_types));
        }
        write_formula();
    }

    // The types one after another, and where each ends.
    std::string types;
    std::vector<uint32_t> type_ends;
    // The heavy atoms, with carbon first and the other elements in alphabetical order.
    std::string formula;
    int64_t heavy_atoms = 0;

private:
    static bool is_alike(const Atom& a, const Atom& b) {
        return a.type.bytes() == b.type.bytes() && a.name.bytes() == b.name.bytes() &&
               a.element == b.element;
    }

    void count(const std::string& symbol) {
        for (auto& [other, atoms] : symbols_)
            if (other == symbol) return void(++atoms);
        symbols_.emplace_back(symbol, 1);
    }

    void write_formula() {
        std::sort(symbols_.begin(), symbols_.end(), [](const auto& a, const auto& b) {
            return std::pair(a.first != "C", Line(a.first)) <
                   std::pair(b.first != "C", Line(b.first));
        });
        formula.clear();
        heavy_atoms = 0;
        for (const auto& [symbol, atoms] : symbols_) {
            formula += atoms > 1 ? symbol + std::to_string(atoms) : symbol;
            heavy_atoms += atoms;
        }
    }

    std::vector<Atom> atoms_;
    bool has_autodock_types_ = false;
    std::vector<std::pair<std::string, int64_t>> symbols_;
};

}  // namespace mrgraph
