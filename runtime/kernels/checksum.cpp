// A 64-bit checksum that runs at about the speed of memory. It is not cryptographic, and is never
// stored, so it may change between releases.
#include <cstring>

#include "key_columns.hpp"

namespace mrgraph {
namespace {

// The lanes are independent, so that the CPU can overlap their multiplications.
constexpr size_t lanes = 8;

uint64_t absorb(uint64_t state, uint64_t word) {
    return fold_multiply(state ^ word, 0xA0761D6478BD642F) + 0xE7037ED1A0B428DB;
}

uint64_t update(uint64_t checksum, In<uint8_t> bytes) {
    const uint8_t* data = bytes.data();
    const size_t size = bytes.size();
    GilRelease released(cost::scan(size));
    uint64_t states[lanes] = {}, words[lanes];
    size_t at = 0;
    for (; at + sizeof words <= size; at += sizeof words) {
        std::memcpy(words, data + at, sizeof words);
        for (size_t lane = 0; lane < lanes; ++lane) states[lane] = absorb(states[lane], words[lane]);
    }
    std::memset(words, 0, sizeof words);
    if (at < size) std::memcpy(words, data + at, size - at);
    checksum = absorb(checksum, size);
    for (size_t lane = 0; lane < lanes; ++lane)
        checksum = absorb(checksum, absorb(states[lane], words[lane]));
    return checksum;
}

}  // namespace

MRGRAPH_SUBMODULE(checksum, module) { module.def("update", update); }

}  // namespace mrgraph
