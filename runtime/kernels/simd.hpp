// Lets a kernel have an AVX2 version, which is chosen when it runs. Such a kernel also has a
// portable version with the same results.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>

#ifdef __x86_64__
#include <immintrin.h>
#define MRGRAPH_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))
#endif

namespace mrgraph {

#ifdef MRGRAPH_AVX2
// Every CPU with these two has the other instructions of MRGRAPH_AVX2 too. The variable lets tests
// reach the portable versions.
inline bool has_avx2() {
    static const bool has = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                            !std::getenv("MRGRAPH_NO_AVX2");
    return has;
}
#endif

// For each 8-bit mask, the positions of its set bits, one in each byte. These are shuffle controls.
inline constexpr auto set_bit_positions = [] {
    std::array<uint64_t, 256> positions{};
    for (size_t mask = 0; mask < 256; ++mask)
        for (size_t bit = 8; bit--;)
            if (mask >> bit & 1) positions[mask] = positions[mask] << 8 | bit;
    return positions;
}();

}  // namespace mrgraph
