// Computes octree keys (Morton codes). A point's key names the cell that contains it after the
// bounding box has been bisected `depth` times along each axis.
#include <nanobind/stl/array.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "module.hpp"

namespace mrgraph {
namespace {

constexpr int max_depth = 21;
constexpr int table_bits = 11;

// Entry i is i with two zero bits after each of its bits.
constexpr auto spread_table = [] {
    std::array<uint32_t, 1 << table_bits> table{};
    for (uint32_t i = 1; i < table.size(); ++i) table[i] = table[i >> 1] << 3 | (i & 1);
    return table;
}();

uint64_t spread(uint32_t cell) {
    return uint64_t(spread_table[cell >> table_bits]) << 3 * table_bits |
           spread_table[cell & ((1 << table_bits) - 1)];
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

    // One multiplication finds the cell, unless the value is so near a cell boundary that rounding
    // could change the answer. Bisection decides those cases.
    uint32_t cell(double value) const {
        double position = (value - low_) * scale_;
        if (safe_distance_ > 0) {
            int32_t guess = int32_t(position);
            if (std::abs(position - guess - 0.5) < safe_distance_) return guess;
        }
        return bisect(value);
    }

private:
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

    double low_, high_, scale_;
    // Scaling gives the right cell within this distance of a cell's centre, measured in cells.
    double safe_distance_ = 0;
    int depth_;
};

MRGRAPH_MULTIVERSION nb::tuple keys(In<double> xs, In<double> ys, In<double> zs,
                                    std::array<double, 3> low, std::array<double, 3> high,
                                    int depth) {
    size_t size = xs.size(), outside = 0;
    if (ys.size() != size || zs.size() != size)
        throw nb::value_error("the x, y and z columns differ in length");
    if (depth < 0 || depth > max_depth) throw nb::value_error("the depth must be from 0 to 21");
    const Axis a(low[0], high[0], depth), b(low[1], high[1], depth), c(low[2], high[2], depth);
    const double *x = xs.data(), *y = ys.data(), *z = zs.data();
    Out<int64_t> result = allocate<int64_t>(size);
    int64_t* key = result.data();
    {
        GilRelease released(cost::simple(3 * size));
        for (size_t i = 0; i < size; ++i) {
            if (a.contains(x[i]) && b.contains(y[i]) && c.contains(z[i])) {
                key[i] =
                    spread(a.cell(x[i])) | spread(b.cell(y[i])) << 1 | spread(c.cell(z[i])) << 2;
            } else {
                key[i] = -1;
                ++outside;
            }
        }
    }
    return nb::make_tuple(result, outside);
}

}  // namespace

MRGRAPH_SUBMODULE(octree, module) { module.def("keys", keys); }

}  // namespace mrgraph
