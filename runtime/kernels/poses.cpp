// Binds the parsers of docking poses. Each is a state machine over lines.
//
// Each parser is back in its initial state at every position where the Python pose reader may split
// a file between ranks.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <functional>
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
        clear_text();
        keep_text(line);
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
        // The name on the line is the pose's own, and not its ligand's.
        add_row(0, atoms.size(), default_name, energy);
    }
};

std::unique_ptr<PoseParser> new_parser(std::string_view format) {
    if (format == "pdb") return std::make_unique<PdbParser>(false, false);
    if (format == "pdbqt") return std::make_unique<PdbParser>(true, false);
    if (format == "dlg") return std::make_unique<PdbParser>(true, true);
    if (format == "sdf") return std::make_unique<SdfParser>();
    if (format == "mol2") return std::make_unique<Mol2Parser>();
    if (format == "rows") return std::make_unique<RowsParser>();
    throw nb::value_error("the pose format must be pdb, pdbqt, dlg, sdf, mol2 or rows");
}

std::unique_ptr<PoseParser> parser_for(std::string_view format, bool starts_file, bool ends_file,
                                       bool checks_ending, std::string_view default_name) {
    std::unique_ptr<PoseParser> parser = new_parser(format);
    parser->starts_file = starts_file, parser->ends_file = ends_file;
    parser->checks_ending = checks_ending, parser->default_name = default_name;
    return parser;
}

nb::object parse(PoseParser& parser, In<uint8_t> bytes, PoseRows& rows) {
    std::string_view text = text_of(bytes);
    if (!text.empty() && text.back() != '\n')
        throw nb::value_error("the text must end with a newline");
    auto parser_lock = parser.mutex.lock(), rows_lock = rows.mutex.lock();
    parser.rows = &rows;
    try {
        GilRelease released(cost::parse(text.size()));
        text.empty() ? parser.finish() : parser.feed(text);
    } catch (const ParseError& error) {
        return nb::make_tuple(error.offset, error.reason);
    }
    return nb::none();
}

void make_rows(PoseRows* rows, const std::vector<std::string>& columns, bool pseudo_atoms) {
    auto has = [&](const char* name) { return std::count(columns.begin(), columns.end(), name); };
    new (rows) PoseRows({has("x") || has("y") || has("z"), has("energy") > 0, has("ligand") > 0,
                         has("heavy_atoms") > 0, has("formula") > 0, has("types") > 0,
                         has("coordinates") > 0, has("text") > 0,
                         has("offset") || has("length"), pseudo_atoms});
}

// Copies a vector or a string to a NumPy array of `T`.
template <class T, class Values>
Out<T> copy_of(const Values& values) {
    size_t bytes = values.size() * sizeof values[0];
    Out<T> array = allocate<T>(bytes / sizeof(T));
    if (bytes) std::memcpy(array.data(), values.data(), bytes);
    return array;
}

nb::tuple buffers_of(const Strings& strings) {
    if (strings.data.size() > INT32_MAX) throw std::overflow_error("poses have over 2 GiB of text");
    return nb::make_tuple(copy_of<int32_t>(strings.offsets), copy_of<uint8_t>(strings.data));
}

nb::dict take(PoseRows& rows) {
    auto lock = rows.mutex.lock();
    nb::dict columns;
    for (size_t axis = 0; axis < 3; ++axis)
        columns[std::array{"x", "y", "z"}[axis]] = copy_of<double>(rows.slopes[axis]);
    columns["energy"] = copy_of<double>(rows.energies);
    columns["heavy_atoms"] = copy_of<int64_t>(rows.heavy_atoms);
    columns["offset"] = copy_of<int64_t>(rows.offsets);
    columns["length"] = copy_of<int64_t>(rows.lengths);
    columns["ligand"] = buffers_of(rows.names);
    columns["formula"] = buffers_of(rows.formulas);
    columns["text"] = buffers_of(rows.texts);
    columns["atom_offsets"] = copy_of<int32_t>(rows.atom_offsets);
    columns["types"] = buffers_of(rows.types);
    columns["coordinates"] = copy_of<double>(rows.coordinates);
    rows.truncate(0);
    return columns;
}

// Returns a method that calls `action` while it holds the rows' mutex.
template <class... Arguments, class Action>
auto locking(Action action) {
    return [action](PoseRows& rows, Arguments... arguments) {
        auto lock = rows.mutex.lock();
        return std::invoke(action, rows, arguments...);
    };
}

}  // namespace

MRGRAPH_SUBMODULE(poses, module) {
    module.attr("receptor_error") = LigandFinder::receptor;
    nb::class_<PoseRows>(module, "Rows")
        .def("__init__", make_rows, nb::arg("columns"), nb::arg("pseudo_atoms") = false)
        .def("__len__", locking(&PoseRows::size))
        .def_prop_ro("nbytes", locking(&PoseRows::bytes))
        .def("add_blank", locking([](PoseRows& rows) { rows.add({}); }))
        .def("truncate", locking<size_t>(&PoseRows::truncate))
        .def("take", take);
    nb::class_<PoseParser>(module, "Parser")
        .def("parse", parse)
        .def_ro("has_other_molecules", &PoseParser::has_other_molecules);
    module.def("parser_for", parser_for, nb::arg("format"), nb::arg("starts_file") = true,
               nb::arg("ends_file") = true, nb::arg("checks_ending") = false,
               nb::arg("default_name") = "");
}

}  // namespace mrgraph
