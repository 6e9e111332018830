// The distance between two poses of a ligand, and a lower bound on it for many poses at once.
//
// The distance takes each atom of a pose to the nearest atom of the same type in a leader. A pose
// is x, y and z for each atom, with the atoms of each type adjacent. Nothing here needs the GIL.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "byte_scan.hpp"

namespace mrgraph {

// Coordinates lie in a column of bytes, which need not be aligned.
using Coordinate __attribute__((aligned(1), may_alias)) = double;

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

    void set_pose(const Coordinate* pose) {
        for (Run& run : runs_)
            for (size_t lane = 0; lane < run.count; ++lane)
                for (size_t axis = 0; axis < 3; ++axis)
                    run.axes[axis][lane] = pose[3 * (run.first + lane) + axis];
    }

    // Returns the sum of the squared distances, or any value from `limit` up if it is that large.
    double squared_sum(const Coordinate* leader, double limit) const {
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

// Rules out most pairs of a pose and a leader with one addition for each atom.
//
// Space is divided into cubic cells, once for each type of atom. For a block of 64 leaders, a table
// has the least squared distance from each cell to each leader's atoms of that type, rounded down
// to a byte. Adding the rows of a pose's cells bounds its distance to all 64 leaders from below.
class LowerBounds {
public:
    static constexpr size_t block = 64;

    // `limit` is the sum of squared distances from which a pose is too far from a leader.
    LowerBounds(const std::vector<const Coordinate*>& poses, const TypeEnds& ends, double limit)
        : ends_(ends), atoms_(ends.back()), scale_(too_far / limit) {
        choose_grid(poses, std::sqrt(limit / atoms_));
        std::vector<uint32_t> row_of_cell(ends.size() * cells_per_type(), no_row);
        rows_of_atoms_.resize(poses.size() * atoms_);
        uint32_t* next = rows_of_atoms_.data();
        for (const Coordinate* pose : poses)
            for (uint32_t type = 0, atom = 0; type < ends.size(); ++type)
                for (; atom < ends[type]; ++atom) {
                    Cell cell = {index_of(pose + 3 * atom), type};
                    uint32_t& row = row_of_cell[number_of(cell)];
                    if (row == no_row) row = cells_.size(), cells_.push_back(cell);
                    *next++ = row;
                }
        table_.resize(cells_.size());
    }

    // Starts a block of up to 64 leaders. Rows of the table are filled as poses need them.
    void set_leaders(const std::vector<const Coordinate*>& leaders) {
        is_filled_.assign(cells_.size(), false);
        leaders_.assign(3 * atoms_, {});
        in_block_ = leaders.size() < block ? (Mask(1) << leaders.size()) - 1 : ~Mask(0);
        for (size_t leader = 0; leader < leaders.size(); ++leader)
            for (size_t at = 0; at < 3 * atoms_; ++at)
                leaders_[at][leader] = (leaders[leader][at] - low_[at % 3]) / side_;
    }

    // Returns a bit for each leader of the block that the pose may be near.
    Mask candidates(size_t pose) {
        const uint32_t* rows = &rows_of_atoms_[pose * atoms_];
        Half low = {}, high = {};
        for (size_t atom = 0; atom < atoms_; ++atom) {
            if (!is_filled_[rows[atom]]) fill(rows[atom]);
            add(low, table_[rows[atom]].halves[0]), add(high, table_[rows[atom]].halves[1]);
        }
        Half near[] = {Half(low < too_far), Half(high < too_far)};
        ByteVector parts[block / sizeof(ByteVector)];
        std::memcpy(parts, near, block);
        Mask mask = 0;
        for (size_t part = 0; part < std::size(parts); ++part)
            mask |= sign_bits(parts[part]) << part * sizeof(ByteVector);
        return mask & in_block_;
    }

private:
    // The limit, in the table's units.
    static constexpr uint8_t too_far = 250;
    // These keep the cells' numbers, and the part of the table that is in use, in the CPU's caches.
    static constexpr size_t max_cells = 1 << 21, max_rows = 1 << 16;

    using Half __attribute__((vector_size(block / 2), aligned(16))) = uint8_t;
    using Index = std::array<uint32_t, 3>;

    struct alignas(block) TableRow {
        Half halves[2];
    };

    struct Cell {
        Index index;
        uint32_t type;
    };

    // Adds with saturation.
    static void add(Half& sum, const Half& term) {
        Half room = ~term;
        sum = (sum < room ? sum : room) + term;
    }

    size_t cells_per_type() const { return size_t(shape_[0]) * shape_[1] * shape_[2]; }

    size_t number_of(Cell cell) const {
        const Index& at = cell.index;
        return ((size_t(cell.type) * shape_[0] + at[0]) * shape_[1] + at[1]) * shape_[2] + at[2];
    }

    // The cells at the grid's faces reach outwards for ever.
    Index index_of(const Coordinate* atom) const {
        Index index;
        for (size_t axis = 0; axis < 3; ++axis)
            index[axis] = int32_t(
                std::clamp((atom[axis] - low_[axis]) * inverse_side_, 0.0, shape_[axis] - 1.0));
        return index;
    }

    // Chooses the finest grid at which a sample of the atoms falls into few enough cells. The
    // choice affects only the speed.
    void choose_grid(const std::vector<const Coordinate*>& poses, double tolerance) {
        std::vector<const Coordinate*> sample;
        size_t step = poses.size() * atoms_ / (4 * max_rows) + 1;
        for (size_t pose = 0; pose < poses.size(); pose += step) sample.push_back(poses[pose]);
        std::array<double, 3> extent;
        for (size_t axis = 0; axis < 3; ++axis) {
            std::vector<double> values;
            for (const Coordinate* pose : sample)
                for (size_t atom = 0; atom < atoms_; ++atom)
                    values.push_back(pose[3 * atom + axis]);
            // A few stray poses must not stretch the grid.
            auto first = values.begin() + values.size() / 256;
            auto last = values.end() - 1 - values.size() / 256;
            std::nth_element(values.begin(), first, values.end());
            low_[axis] = *first;
            std::nth_element(first, last, values.end());
            extent[axis] = *last - low_[axis];
        }
        // Filling a row costs as much as some tens of additions.
        size_t wanted_rows = std::min(max_rows, poses.size() * atoms_ / 32) + ends_.size();
        for (side_ = std::max(tolerance / 4, 1e-3);; side_ *= 1.15) {
            double cells = ends_.size();
            for (double length : extent) cells *= std::floor(length / side_) + 1;
            if (cells > max_cells + ends_.size()) continue;
            for (size_t axis = 0; axis < 3; ++axis) shape_[axis] = extent[axis] / side_ + 1;
            inverse_side_ = 1 / side_;
            if (count_rows(sample) <= wanted_rows) return;
        }
    }

    size_t count_rows(const std::vector<const Coordinate*>& poses) const {
        std::vector<bool> is_used(ends_.size() * cells_per_type());
        for (const Coordinate* pose : poses)
            for (uint32_t type = 0, atom = 0; type < ends_.size(); ++type)
                for (; atom < ends_[type]; ++atom)
                    is_used[number_of({index_of(pose + 3 * atom), type})] = true;
        return std::count(is_used.begin(), is_used.end(), true);
    }

    // Lengths here are in cells. The margins cover the rounding of floats, so the bound holds.
    void fill(uint32_t row) {
        is_filled_[row] = true;
        auto [index, type] = cells_[row];
        constexpr float far = std::numeric_limits<float>::infinity();
        float from[3], to[3], least[block];
        for (size_t axis = 0; axis < 3; ++axis) {
            float margin = 1e-3f + 1e-6f * index[axis];
            from[axis] = index[axis] ? index[axis] - margin : -far;
            to[axis] = index[axis] + 1 < shape_[axis] ? index[axis] + 1 + margin : far;
        }
        std::fill_n(least, block, far);
        for (size_t atom = type ? ends_[type - 1] : 0; atom < ends_[type]; ++atom)
            for (size_t leader = 0; leader < block; ++leader) {
                float squares = 0;
                for (size_t axis = 0; axis < 3; ++axis) {
                    float value = leaders_[3 * atom + axis][leader];
                    float gap = value - std::min(std::max(value, from[axis]), to[axis]);
                    squares += gap * gap;
                }
                least[leader] = std::min(least[leader], squares);
            }
        float scale = std::min(0.999 * scale_ * side_ * side_, 1e30);
        for (float& value : least) value = std::min(value * scale, 255.0f);
        uint8_t bytes[block];
        for (size_t leader = 0; leader < block; ++leader) bytes[leader] = int32_t(least[leader]);
        std::memcpy(&table_[row], bytes, block);
    }

    const TypeEnds& ends_;
    const size_t atoms_;
    const double scale_;
    std::array<double, 3> low_;
    double side_, inverse_side_;
    Index shape_;
    // Only the cells that hold an atom have a row.
    std::vector<Cell> cells_;
    std::vector<uint32_t> rows_of_atoms_;
    std::vector<TableRow> table_;
    std::vector<uint8_t> is_filled_;
    // For each coordinate of a pose, its value in each leader.
    std::vector<std::array<float, block>> leaders_;
    Mask in_block_ = 0;
};

}  // namespace mrgraph
