// Helps Python's `json` module: finds where values end in text, and named tuples in objects.
#include "byte_scan.hpp"

namespace mrgraph {
namespace {

// This follows only strings and brackets. It stops at the faults that would make one value seem to
// run to the end of the file, and leaves it to the parser to describe them.
size_t complete_length(In<uint8_t> bytes, bool in_array) {
    std::string_view text = text_of(bytes);
    GilRelease released(cost::parse(text.size()));
    auto special = [](ByteVector c) {
        // Setting this bit turns square brackets into braces.
        ByteVector brace = c | 0x20;
        return (c == '"') | (c == '\\') | (c == ',') | (c == '\n') | (brace == '{') | (brace == '}');
    };
    size_t complete = 0, depth = 0, escaped = SIZE_MAX;
    bool in_string = false, needs_comma = false;
    for (size_t block = 0; block < text.size(); block += block_size) {
        for (Mask mask = match_mask(text, block, special); mask; mask &= mask - 1) {
            size_t at = block + __builtin_ctzll(mask);
            char c = text[at];
            if (in_string) {
                if (c == '\n') return at + 1;
                if (at == escaped) continue;
                if (c == '\\') escaped = at + 1;
                in_string = c != '"';
            } else if (c == '"') {
                in_string = true;
            } else if (c == '[' || c == '{') {
                if (needs_comma) return at + 1;
                ++depth;
            } else if (c == ']' || c == '}') {
                if (!depth--) return at + 1;
                needs_comma = in_array || depth;
                if (!needs_comma) complete = at + 1;
            } else {
                if (c == ',') needs_comma = false;
                if (!depth && c == (in_array ? ',' : '\n')) complete = at + 1;
            }
        }
    }
    return complete;
}

enum class Search { absent, found, too_deep };
// A container that holds itself reaches any depth. The encoder rejects it.
constexpr size_t max_depth = 1000;

// This calls no Python code, so the containers cannot change under it.
Search find_tuple_subclass(PyObject* value, size_t depth) {
    if (depth > max_depth) return Search::too_deep;
    Search result = Search::absent;
    if (PyDict_Check(value)) {
        PyObject* member;
        Py_ssize_t at = 0;
        while (result == Search::absent && PyDict_Next(value, &at, nullptr, &member))
            result = find_tuple_subclass(member, depth + 1);
    } else if (PyList_Check(value) || PyTuple_CheckExact(value)) {
        PyObject** members = PySequence_Fast_ITEMS(value);
        for (Py_ssize_t at = 0; result == Search::absent && at < Py_SIZE(value); ++at)
            result = find_tuple_subclass(members[at], depth + 1);
    } else if (PyTuple_Check(value)) {
        result = Search::found;
    }
    return result;
}

bool has_tuple_subclass(nb::handle value) {
    return find_tuple_subclass(value.ptr(), 0) == Search::found;
}

}  // namespace

MRGRAPH_SUBMODULE(json, module) {
    module.def("complete_length", complete_length);
    module.def("has_tuple_subclass", has_tuple_subclass, nb::arg().none());
}

}  // namespace mrgraph
