// Binds the parsers of docking poses. Each is a state machine over lines.
//
// Each parser is back in its initial state at every position where the Python pose reader may split
// a file between ranks.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

#include <memory>

#include "pose_mol2.hpp"
#include "pose_pdb.hpp"
#include "pose_sdf.hpp"

namespace mrgraph {
namespace {

// Parses one pose from each line: a name, x y z for each atom, the energy and an RMSD.
class RowsParser final : public PoseParser {
public:
    void feed(std::string_view text) override {
        for_each_line(text, [this](Line line) { read(line); });
    }

private:
    void end_input() override {}

    void read(Line line) {
        constexpr auto layout = "expected a name, x y z for each atom, an energy and an RMSD";
        Line name = take_field(line);
        if (name.empty() || name[0] == '#') return;
        // A line of only coordinates has as many fields as a valid line with one atom fewer. So the
        // field count cannot reveal it, and a name that is a decimal number is rejected instead.
        double number, energy;
        if (name.find('.') != Line::npos && fields_.read_number(name, number)) fail(layout);
        Line last = line = trimmed(line);
        for (int field = 0; field < 2; ++field)
            line = trimmed(line.substr(0, line.find_last_of(" \t") + 1));
        last.remove_prefix(line.size());
        if (!fields_.take_number(last, energy) || !fields_.take_number(last, number)) fail(layout);
        std::vector<Atom>& atoms = molecule_.atoms;
        atoms.clear();
        while (!line.empty()) take_point(line, atoms.emplace_back().position, layout);
        add_row(atoms.data(), atoms.data() + atoms.size(), energy);
    }
};

std::unique_ptr<PoseParser> new_parser(std::string_view format) {
    if (format == "pdb") return std::make_unique<PdbParser>("", false);
    if (format == "pdbqt") return std::make_unique<PdbParser>("", true);
    if (format == "dlg") return std::make_unique<PdbParser>("DOCKED: ", true);
    if (format == "sdf") return std::make_unique<SdfParser>();
    if (format == "mol2") return std::make_unique<Mol2Parser>();
    if (format == "rows") return std::make_unique<RowsParser>();
    throw nb::value_error("the pose format must be pdb, pdbqt, dlg, sdf, mol2 or rows");
}

std::unique_ptr<PoseParser> parser_for(std::string_view format, bool starts_file, bool ends_file) {
    std::unique_ptr<PoseParser> parser = new_parser(format);
    parser->starts_file = starts_file, parser->ends_file = ends_file;
    return parser;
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
    module.def("parser_for", parser_for, nb::arg("format"), nb::arg("starts_file") = true,
               nb::arg("ends_file") = true);
}

}  // namespace mrgraph
