// Reads chosen fields from Thrift's compact protocol, in which a Parquet footer is written.
#include <cstdint>
#include <string_view>

#include "module.hpp"

namespace mrgraph {
namespace {

// The types as the protocol numbers them. A boolean field has its value in its type.
enum class Type { stop, yes, no, byte, i16, i32, i64, real, binary, list, set, map, record, uuid };

constexpr int max_depth = 64;
// This length in the header of a list means that the real length follows.
constexpr uint64_t long_list = 15;

class Reader {
public:
    explicit Reader(std::string_view data) : begin_(data.data()), rest_(data) {}

    // Reads a value and returns it if it has the form that `wanted` describes. Otherwise it skips
    // the value and returns a null object.
    nb::object value(Type type, nb::handle wanted, int depth) {
        if (depth > max_depth) throw nb::value_error("the values are nested too deeply");
        if (is_class(wanted, PySlice_Type)) {
            size_t start = position();
            value(type, {}, depth);
            return nb::slice(start, position());
        }
        switch (type) {
            case Type::yes:
            case Type::no:
            case Type::byte: take(1); return {};
            case Type::real: take(8); return {};
            case Type::uuid: take(16); return {};
            case Type::i16:
            case Type::i32:
            case Type::i64: {
                int64_t number = integer();
                return is_class(wanted, PyLong_Type) ? nb::int_(number) : nb::object();
            }
            case Type::binary: {
                std::string_view data = take(varint());
                return is_class(wanted, PyBytes_Type) ? nb::bytes(data.data(), data.size())
                                                      : nb::object();
            }
            case Type::list:
            case Type::set: return list(wanted, depth + 1);
            case Type::map: skip_map(depth + 1); return {};
            case Type::record: return record(wanted, depth + 1);
            default: throw nb::value_error("a value has an unknown type");
        }
    }

    size_t position() const { return rest_.data() - begin_; }

private:
    static bool is_class(nb::handle wanted, PyTypeObject& type) {
        return wanted.ptr() == reinterpret_cast<PyObject*>(&type);
    }

    static nb::handle lookup(nb::handle dict, int64_t key) {
        return PyDict_GetItem(dict.ptr(), nb::int_(key).ptr());
    }

    nb::object record(nb::handle wanted, int depth) {
        nb::object fields = wanted && PyDict_Check(wanted.ptr()) ? nb::dict() : nb::object();
        int16_t id = 0;
        for (uint8_t header; Type((header = byte()) & 15) != Type::stop;) {
            id = int16_t(header >> 4 ? id + (header >> 4) : integer());
            Type type = Type(header & 15);
            if (type == Type::yes || type == Type::no) continue;
            nb::object field = value(type, fields ? lookup(wanted, id) : nb::handle(), depth);
            if (field) fields[nb::int_(id)] = field;
        }
        return fields;
    }

    nb::object list(nb::handle wanted, int depth) {
        uint8_t header = byte();
        uint64_t length = header >> 4 == long_list ? varint() : header >> 4;
        bool is_wanted = wanted && PyList_Check(wanted.ptr()) && PyList_GET_SIZE(wanted.ptr());
        nb::object items = is_wanted ? nb::list() : nb::object();
        // Every item takes at least one byte, so a false length soon reaches the end of the data.
        for (uint64_t index = 0; index < length; ++index) {
            nb::handle form;
            if (items) form = PyList_GET_ITEM(wanted.ptr(), index % PyList_GET_SIZE(wanted.ptr()));
            nb::object item = value(Type(header & 15), form, depth);
            if (items) nb::borrow<nb::list>(items).append(item ? item : nb::none());
        }
        return items;
    }

    void skip_map(int depth) {
        uint64_t length = varint();
        uint8_t types = length ? byte() : 0;
        for (uint64_t index = 0; index < length; ++index) {
            value(Type(types >> 4), {}, depth);
            value(Type(types & 15), {}, depth);
        }
    }

    std::string_view take(uint64_t size) {
        if (size > rest_.size()) throw nb::value_error("the data ends inside a value");
        std::string_view taken = rest_.substr(0, size);
        rest_.remove_prefix(size);
        return taken;
    }

    uint8_t byte() { return uint8_t(take(1)[0]); }

    uint64_t varint() {
        uint64_t number = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            uint8_t part = byte();
            number |= uint64_t(part & 127) << shift;
            if (part < 128) return number;
        }
        throw nb::value_error("a number is too long");
    }

    int64_t integer() {
        uint64_t zigzag = varint();
        return int64_t((zigzag >> 1) ^ (0 - (zigzag & 1)));
    }

    const char* begin_;
    std::string_view rest_;
};

nb::object read_struct(const nb::bytes& data, const nb::dict& wanted) {
    return Reader({data.c_str(), data.size()}).value(Type::record, wanted, 0);
}

size_t struct_length(const nb::bytes& data) {
    Reader reader({data.c_str(), data.size()});
    reader.value(Type::record, {}, 0);
    return reader.position();
}

}  // namespace

MRGRAPH_SUBMODULE(thrift, module) {
    module.def("read_struct", &read_struct);
    module.def("struct_length", &struct_length);
}

}  // namespace mrgraph
