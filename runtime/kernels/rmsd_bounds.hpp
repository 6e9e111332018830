// Rules out most pairs of a pose and a leader, with one addition for each atom.
//
// Space is divided into cubic cells, once for each type of atom. For a block of leaders, a table
// has the least squared distance from each cell to each leader's atoms of that type, rounded down
// to a byte. Adding the rows of a pose's cells bounds its distance to all these leaders from below.
#pragma once

#include <array>
#include <cmath>

#include "byte_scan.hpp"
#include "rmsd_distance.hpp"

namespace mrgraph {

// Returns about `count` poses, or all if there are fewer, spread evenly over them.
inline Poses sample_of(const Poses& poses, size_t count) {
    Poses sample;
    for (size_t pose = 0; pose < poses.size(); pose += poses.size() / count + 1)
        sample.push_back(poses[pose]);
    return sample;
}

// Cubic cells around the atoms of some poses. The cells at the faces reach outwards for ever.
class CellGrid {
public:
    using Index = std::array<uint32_t, 3>;

    // Chooses the finest cells of which a sample of the atoms fills at most `max_used`, counting
    // each type apart. The choice affects only the speed.
    CellGrid(const Poses& poses, const TypeEnds& ends, double min_side, size_t max_used) {
        Poses sample = sample_of(poses, 4 * max_used / ends.back() + 1);
        std::array<double, 3> extent = measure(sample, ends.back());
        side = std::max({min_side, extent[0] / max_cells_across, extent[1] / max_cells_across,
                         extent[2] / max_cells_across});
        for (;; side *= 1.12) {
            for (size_t axis = 0; axis < 3; ++axis) shape[axis] = extent[axis] / side + 1;
            inverse_side_ = 1 / side;
            if (size() == 1) return;
            if (size() * ends.size() <= max_cells && count_used(sample, ends) <= max_used) return;
        }
    }

    size_t size() const { return size_t(shape[0]) * shape[1] * shape[2]; }

    Index index_of(PackedPose pose, size_t atom) const {
        Index index;
        for (size_t axis = 0; axis < 3; ++axis) {
            double cells = (pose.coordinate(atom, axis) - low[axis]) * inverse_side_;
            index[axis] = int32_t(std::min(std::max(cells, 0.0), shape[axis] - 1.0));
        }
        return index;
    }

    size_t number_of(size_t type, Index at) const {
        return ((type * shape[0] + at[0]) * shape[1] + at[1]) * shape[2] + at[2];
    }

    std::array<double, 3> low;
    double side;
    Index shape;

private:
    static constexpr size_t max_cells = 1 << 20, max_cells_across = 120;

    // Sets the low corner, and returns the lengths of the sides. A few stray atoms are left out.
    std::array<double, 3> measure(const Poses& poses, size_t atoms) {
        std::array<double, 3> extent;
        std::vector<double> values;
        for (size_t axis = 0; axis < 3; ++axis) {
            values.clear();
            for (PackedPose pose : poses)
                for (size_t atom = 0; atom < atoms; ++atom)
                    values.push_back(pose.coordinate(atom, axis));
            auto first = values.begin() + values.size() / 256;
            auto last = values.end() - 1 - values.size() / 256;
            std::nth_element(values.begin(), first, values.end());
            low[axis] = *first;
            std::nth_element(first, last, values.end());
            extent[axis] = *last - low[axis];
        }
        return extent;
    }

    size_t count_used(const Poses& poses, const TypeEnds& ends) const {
        std::vector<uint8_t> is_used(ends.size() * size());
        for (PackedPose pose : poses)
            for (uint32_t type = 0, atom = 0; type < ends.size(); ++type)
                for (; atom < ends[type]; ++atom)
                    is_used[number_of(type, index_of(pose, atom))] = true;
        return std::count(is_used.begin(), is_used.end(), true);
    }

    double inverse_side_;
};

class LowerBounds {
public:
    static constexpr size_t block = 128;
    // The number of a row of the table. Row 0 has only zeros, and serves for the rarest cells.
    using RowNumber = uint16_t;
    // A bit for each leader of a block.
    using Leaders = std::array<Mask, block / 64>;

    // `limit` is the sum of squared distances from which a pose is too far from a leader.
    LowerBounds(const Poses& poses, const TypeEnds& ends, double limit)
        : ends_(ends),
          atoms_(ends.back()),
          grid_(poses, ends, std::max(std::sqrt(limit / atoms_) / 4, 1.0),
                std::min(max_rows, poses.size() * atoms_ / atoms_per_row + 1)),
          scale_(std::min(0.999 * too_far * fine_units * grid_.side * grid_.side / limit, 1e20)),
          row_of_cell_(ends.size() * grid_.size()),
          cells_(1) {
        for (PackedPose pose : sample_of(poses, 64 * max_rows / atoms_ + 1))
            for_each_cell(pose, [&](size_t, Cell cell) {
                RowNumber& row = row_of_cell_[grid_.number_of(cell.type, cell.index)];
                if (!row && cells_.size() <= std::numeric_limits<RowNumber>::max())
                    row = cells_.size(), cells_.push_back(cell);
            });
        table_.resize(cells_.size());
    }

    // Writes the row of each of a pose's atoms.
    void find_rows(PackedPose pose, RowNumber* rows) const {
        for_each_cell(pose, [&](size_t atom, Cell cell) {
            rows[atom] = row_of_cell_[grid_.number_of(cell.type, cell.index)];
        });
    }

    const CellGrid& grid() const { return grid_; }
    size_t rows() const { return cells_.size(); }

    // Starts a block of one or more leaders. Each row that is needed must then be filled.
    void set_leaders(const Poses& leaders) {
        const CellGrid::Index& shape = grid_.shape;
        gaps_per_atom_ = shape[0] + shape[1] + shape[2];
        gaps_.resize(atoms_ * gaps_per_atom_);
        Gaps* gaps = gaps_.data();
        for (size_t at = 0; at < 3 * atoms_; ++at) {
            // Lengths here are in cells. The last leader fills the rest of the block.
            float values[block];
            for (size_t leader = 0; leader < block; ++leader) {
                PackedPose pose = leaders[std::min(leader, leaders.size() - 1)];
                values[leader] = (pose.coordinate(at / 3, at % 3) - grid_.low[at % 3]) / grid_.side;
            }
            for (uint32_t index = 0; index < shape[at % 3]; ++index, ++gaps) {
                // The margin and the scale allow for the rounding of floats, so the bound holds.
                constexpr float margin = 1e-3, far = std::numeric_limits<float>::infinity();
                float from = index ? index - margin : -far;
                float to = index + 1 < shape[at % 3] ? index + 1 + margin : far;
                for (size_t leader = 0; leader < block; ++leader) {
                    float gap = values[leader] - std::min(std::max(values[leader], from), to);
                    gaps->values[leader] = int32_t(std::min(gap * gap * scale_, float(max_gap)));
                }
            }
        }
        for (size_t word = 0; word < in_block_.size(); ++word) {
            size_t count = leaders.size() - std::min(leaders.size(), 64 * word);
            in_block_[word] = count < 64 ? (Mask(1) << count) - 1 : ~Mask(0);
        }
    }

    // Several threads may each fill other rows.
    void fill(RowNumber row) {
        if (!row) return;
        auto [index, type] = cells_[row];
        int16_t least[block];
        std::fill_n(least, block, max_gap);
        for (size_t atom = type ? ends_[type - 1] : 0; atom < ends_[type]; ++atom) {
            const Gaps* gaps = &gaps_[atom * gaps_per_atom_];
            const int16_t *x = gaps[index[0]].values, *y = gaps[grid_.shape[0] + index[1]].values,
                          *z = gaps[grid_.shape[0] + grid_.shape[1] + index[2]].values;
            for (size_t leader = 0; leader < block; ++leader)
                least[leader] = std::min<int16_t>(least[leader], x[leader] + y[leader] + z[leader]);
        }
        uint8_t bytes[block];
        for (size_t leader = 0; leader < block; ++leader)
            bytes[leader] = uint16_t(least[leader]) / fine_units;
        std::memcpy(&table_[row], bytes, block);
    }

    // Returns the leaders that a pose with these rows may be near.
    Leaders candidates(const RowNumber* rows) const {
        // What is left of the limit for each leader.
        Bytes left[block / sizeof(Bytes)];
        for (Bytes& part : left) part = Bytes{} + too_far;
        for (size_t atom = 0; atom < atoms_; ++atom) {
            const TableRow& row = table_[rows[atom]];
#pragma GCC unroll 16
            for (size_t part = 0; part < std::size(left); ++part)
                left[part] = subtract(left[part], row.parts[part]);
        }
        Leaders near = {};
#pragma GCC unroll 16
        for (size_t part = 0; part < std::size(left); ++part)
            near[part / 4] |= (sign_bits(ByteVector(left[part] == 0)) ^ 0xFFFF) << part % 4 * 16;
        for (size_t word = 0; word < near.size(); ++word) near[word] &= in_block_[word];
        return near;
    }

private:
    // The limit in the table's units, each of which has this many finer ones.
    static constexpr uint8_t too_far = 255;
    static constexpr int16_t fine_units = 32, max_gap = too_far * fine_units;
    // These keep the table in the CPU's caches, and make each row repay the time to fill it.
    static constexpr size_t max_rows = 1 << 14, atoms_per_row = 32;

    using Bytes __attribute__((vector_size(16))) = uint8_t;

    struct alignas(64) TableRow {
        Bytes parts[block / sizeof(Bytes)];
    };

    // For each leader, the squared gap between one coordinate and one layer of cells.
    struct alignas(64) Gaps {
        int16_t values[block];
    };

    struct Cell {
        CellGrid::Index index;
        uint32_t type;
    };

    template <class Visit>
    void for_each_cell(PackedPose pose, Visit visit) const {
        for (uint32_t type = 0, atom = 0; type < ends_.size(); ++type)
            for (; atom < ends_[type]; ++atom) visit(atom, Cell{grid_.index_of(pose, atom), type});
    }

    // Subtracts, but not below zero.
    static Bytes subtract(Bytes a, Bytes b) {
#ifdef __SSE2__
        return Bytes(_mm_subs_epu8(__m128i(a), __m128i(b)));
#else
        return (a > b ? a : b) - b;
#endif
    }

    const TypeEnds& ends_;
    const size_t atoms_;
    const CellGrid grid_;
    const float scale_;
    // Only the cells that hold an atom of a sample have a row.
    std::vector<RowNumber> row_of_cell_;
    std::vector<Cell> cells_;
    std::vector<TableRow> table_;
    std::vector<Gaps> gaps_;
    size_t gaps_per_atom_ = 0;
    Leaders in_block_ = {};
};

}  // namespace mrgraph
