// Undoes two filters that HDF5 applies to a chunk: LZF compression and the byte shuffle.
#include <cstring>

#include "module.hpp"

namespace mrgraph {
namespace {

// A copy may overrun by this much, so that a short one is a single load and store.
constexpr size_t stride = 16;

// An LZF stream is a series of literals and matches. The top three bits of an item's first byte are
// 0 for a literal, or else a match's length. Returns whether the stream fills the output exactly.
bool decode_lzf(const uint8_t* in, const uint8_t* in_end, uint8_t* begin, uint8_t* end) {
    uint8_t* out = begin;
    while (in < in_end) {
        const size_t head = *in++, code = head >> 5, low = head & 31;
        const size_t room = end - out, left = in_end - in;
        size_t length = low + 1;
        if (code == 0) {
            if (left >= 2 * stride && room >= 2 * stride) std::memcpy(out, in, 2 * stride);
            else if (length <= left && length <= room) std::memcpy(out, in, length);
            else return false;
            in += length;
        } else {
            const bool is_long = code == 7;
            if (left < 1u + is_long) return false;
            length = code + 2 + (is_long ? *in++ : 0);
            const size_t distance = (low << 8 | *in++) + 1;
            if (length > room || distance > size_t(out - begin)) return false;
            const uint8_t* from = out - distance;
            // A match that overlaps its own output repeats it.
            if (distance >= stride && length + stride <= room)
                for (size_t at = 0; at < length; at += stride)
                    std::memcpy(out + at, from + at, stride);
            else if (distance == 1) std::memset(out, *from, length);
            else for (size_t at = 0; at < length; ++at) out[at] = from[at];
        }
        out += length;
    }
    return out == end;
}

Out<uint8_t> decompress_lzf(In<uint8_t> stored, size_t size) {
    auto data = allocate<uint8_t>(size);
    if (GilRelease released(cost::parse(size));
        !decode_lzf(stored.data(), stored.data() + stored.size(), data.data(), data.data() + size))
        throw nb::value_error("the LZF data is damaged");
    return data;
}

// With a constant width, the compiler turns this loop into vector instructions.
template <size_t width>
MRGRAPH_MULTIVERSION void interleave(const uint8_t* __restrict planes, uint8_t* __restrict out,
                                     size_t count) {
    for (size_t at = 0; at < count; ++at)
        for (size_t byte = 0; byte < width; ++byte)
            out[at * width + byte] = planes[byte * count + at];
}

Out<uint8_t> unshuffle(In<uint8_t> planes, size_t width) {
    auto loop = width == 1   ? interleave<1>
                : width == 2 ? interleave<2>
                : width == 4 ? interleave<4>
                : width == 8 ? interleave<8>
                             : nullptr;
    if (!loop || planes.size() % width) throw nb::value_error("expected values of 1 to 8 bytes");
    auto data = allocate<uint8_t>(planes.size());
    {
        GilRelease released(cost::scan(planes.size()));
        loop(planes.data(), data.data(), planes.size() / width);
    }
    return data;
}

}  // namespace

MRGRAPH_SUBMODULE(chunk_filters, module) {
    module.def("decompress_lzf", decompress_lzf);
    module.def("unshuffle", unshuffle);
}

}  // namespace mrgraph
