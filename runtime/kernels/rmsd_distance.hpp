// The distance between two poses of a ligand.
//
// The distance takes each atom of a pose to the nearest atom of the same type in a leader. The
// atoms of each type are adjacent. Nothing here needs the GIL.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace mrgraph {

// Lengths are whole millionths of the files' unit. No format in use has more decimals, so distances
// are exact, and a coordinate takes only four bytes.
constexpr double steps_per_unit = 1e6;

// A pose in a column of bytes, which need not be aligned. Its first three numbers are a point near
// it, in whole units. Then come x, y and z of each atom, in steps from that point.
class PackedPose {
public:
    static constexpr size_t numbers_for(size_t atoms) { return 3 * (atoms + 1); }

    explicit PackedPose(const char* bytes)
        : numbers_(reinterpret_cast<const Number*>(bytes)) {}

    double coordinate(size_t atom, size_t axis) const {
        return numbers_[axis] * steps_per_unit + numbers_[3 * (atom + 1) + axis];
    }

    // Appends the coordinates of the first atoms.
    void unpack(size_t atoms, std::vector<double>& coordinates) const {
        for (size_t atom = 0; atom < atoms; ++atom)
            for (size_t axis = 0; axis < 3; ++axis) coordinates.push_back(coordinate(atom, axis));
    }

    void prefetch(size_t atoms) const {
        for (size_t at = 0; at < numbers_for(atoms); at += 16) __builtin_prefetch(numbers_ + at);
        __builtin_prefetch(numbers_ + numbers_for(atoms) - 1);
    }

private:
    using Number __attribute__((aligned(1), may_alias)) = int32_t;

    const Number* numbers_;
};

using Poses = std::vector<PackedPose>;

// The index after the last atom of each type.
using TypeEnds = std::vector<uint32_t>;

// Measures the distances from one pose to others.
class Ruler {
public:
    void set_types(const TypeEnds& ends) {
        runs_.clear();
        uint32_t start = 0;
        for (uint32_t end : ends) {
            for (uint32_t first = start; first < end; first += lanes)
                runs_.push_back({{}, first, std::min(lanes, end - first), start, end});
            start = end;
        }
    }

    void set_pose(PackedPose pose) {
        for (Run& run : runs_)
            for (size_t lane = 0; lane < run.count; ++lane)
                for (size_t axis = 0; axis < 3; ++axis)
                    run.axes[axis][lane] = pose.coordinate(run.first + lane, axis);
    }

    // Returns the sum of the squared distances, or any value from `limit` up if it is that large.
    double squared_sum(const double* leader, double limit) const {
        double sum = 0;
        for (const Run& run : runs_) {
            Lanes nearest = Lanes{} + std::numeric_limits<double>::infinity();
            for (size_t atom = run.type_start; atom < run.type_end; ++atom) {
                Lanes x = run.axes[0] - leader[3 * atom], y = run.axes[1] - leader[3 * atom + 1],
                      z = run.axes[2] - leader[3 * atom + 2], squares = x * x + y * y + z * z;
                nearest = squares < nearest ? squares : nearest;
            }
            for (size_t lane = 0; lane < run.count; ++lane) sum += nearest[lane];
            if (sum >= limit) break;
        }
        return sum;
    }

private:
    static constexpr uint32_t lanes = 4;
    using Lanes __attribute__((vector_size(8 * lanes), aligned(8))) = double;

    // Up to four atoms of one type.
    struct Run {
        Lanes axes[3];
        uint32_t first, count, type_start, type_end;
    };

    std::vector<Run> runs_;
};

}  // namespace mrgraph
