// Computes octree keys (Morton codes). A point's key names the cell that contains it after the
// bounding box has been bisected `depth` times along each axis.
#include <nanobind/stl/array.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "module.hpp"

namespace mrgraph {
namespace {

constexpr int max_depth = 21;
// Points are keyed in chunks, by loops without branches, which the compiler vectorises.
constexpr size_t chunk_size = 256;
constexpr uint32_t unsure = UINT32_MAX;

// Puts two zero bits after each of 10 bits.
uint32_t spread(uint32_t bits) {
    bits = (bits | bits << 16) & 0x030000FF;
    bits = (bits | bits << 8) & 0x0300F00F;
    bits = (bits | bits << 4) & 0x030C30C3;
    return (bits | bits << 2) & 0x09249249;
}

uint64_t interleave(uint32_t x, uint32_t y, uint32_t z) {
    auto levels = [=](int first) {
        return spread(x >> first & 1023) | spread(y >> first & 1023) << 1 |
               spread(z >> first & 1023) << 2;
    };
    uint32_t top = (x >> 20 & 1) | (y >> 19 & 2) | (z >> 18 & 4);
    return uint64_t(top) << 60 | uint64_t(levels(10)) << 30 | levels(0);
}

class Axis {
public:
    Axis(double low, double high, int depth)
        : low_(low), high_(high), scale_(std::ldexp(1, depth) / (high - low)), depth_(depth) {
        // `margin` is an upper bound, in cells, on the rounding error of `depth` midpoints plus
        // that of the scaling.
        double rounding = std::max({std::abs(low), std::abs(high), DBL_MIN}) * DBL_EPSILON;
        double margin = (depth + 8) * rounding * scale_;
        if (std::isnormal(scale_)) {
            safe_distance_ = 0.5 - margin - DBL_EPSILON;
        } else {
            scale_ = 0;
        }
    }

    bool contains(double value) const { return (value >= low_) & (value <= high_); }

    // One multiplication finds a value's cell. The result is `unsure` for a value that is outside,
    // or so near a cell boundary that rounding could change the answer.
    void guess_cells(const double* values, size_t count, uint32_t* __restrict cells) const {
        // Adding this rounds a small number to an integer, which is then in the sum's lowest bits.
        constexpr double rounder = 0x1.8p52;
        const double low = low_, high = high_, scale = scale_, safe_distance = safe_distance_;
        for (size_t i = 0; i < count; ++i) {
            double centre = (values[i] - low) * scale - 0.5, rounded = centre + rounder;
            bool is_sure = (std::abs(centre - (rounded - rounder)) < safe_distance) &
                           (values[i] >= low) & (values[i] <= high);
            uint64_t bits;
            std::memcpy(&bits, &rounded, sizeof bits);
            cells[i] = bits | (uint64_t(is_sure) - 1);
        }
    }

    uint32_t bisect(double value) const {
        double ends[2] = {low_, high_};
        uint32_t cell = 0;
        for (int level = 0; level < depth_; ++level) {
            double sum = ends[0] + ends[1];
            double middle = std::isfinite(sum) ? sum / 2 : ends[0] / 2 + ends[1] / 2;
            bool above = value > middle;
            ends[!above] = middle;
            cell = cell << 1 | above;
        }
        return cell;
    }

private:
    double low_, high_, scale_;
    // Scaling gives the right cell within this distance of a cell's centre, measured in cells.
    double safe_distance_ = 0;
    int depth_;
};

// Writes the keys of one chunk, or -1 for a point that is outside. Returns how many are outside.
MRGRAPH_MULTIVERSION size_t chunk_keys(const std::array<Axis, 3>& axes,
                                       const std::array<const double*, 3>& values, size_t count,
                                       int64_t* __restrict keys) {
    uint32_t cells[3][chunk_size], all_bits = 0;
    for (size_t axis = 0; axis < 3; ++axis)
        axes[axis].guess_cells(values[axis], count, cells[axis]);
    for (size_t i = 0; i < count; ++i) {
        keys[i] = interleave(cells[0][i], cells[1][i], cells[2][i]);
        all_bits |= cells[0][i] | cells[1][i] | cells[2][i];
    }
    size_t outside = 0;
    for (size_t i = 0; all_bits == unsure && i < count; ++i) {
        if ((cells[0][i] | cells[1][i] | cells[2][i]) != unsure) continue;
        bool is_inside = true;
        for (size_t axis = 0; axis < 3; ++axis) is_inside &= axes[axis].contains(values[axis][i]);
        for (size_t axis = 0; is_inside && axis < 3; ++axis)
            if (cells[axis][i] == unsure) cells[axis][i] = axes[axis].bisect(values[axis][i]);
        keys[i] = is_inside ? interleave(cells[0][i], cells[1][i], cells[2][i]) : -1;
        outside += !is_inside;
    }
    return outside;
}

nb::tuple keys(In<double> xs, In<double> ys, In<double> zs, std::array<double, 3> low,
               std::array<double, 3> high, int depth) {
    size_t size = xs.size(), outside = 0;
    if (ys.size() != size || zs.size() != size)
        throw nb::value_error("the x, y and z columns differ in length");
    if (depth < 0 || depth > max_depth) throw nb::value_error("the depth must be from 0 to 21");
    const std::array axes{Axis(low[0], high[0], depth), Axis(low[1], high[1], depth),
                          Axis(low[2], high[2], depth)};
    Out<int64_t> result = allocate<int64_t>(size);
    {
        GilRelease released(cost::simple(3 * size));
        for (size_t at = 0; at < size; at += chunk_size)
            outside += chunk_keys(axes, {xs.data() + at, ys.data() + at, zs.data() + at},
                                  std::min(chunk_size, size - at), result.data() + at);
    }
    return nb::make_tuple(result, outside);
}

}  // namespace

MRGRAPH_SUBMODULE(octree, module) { module.def("keys", keys); }

}  // namespace mrgraph
