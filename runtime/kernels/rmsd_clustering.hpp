// Finds the leader of each pose of a ligand. Nothing here needs the GIL.
//
// The poses are numbered in the order of their energies. Each joins the first leader that is near
// enough, or else becomes a leader itself. With many poses, the first that have no cluster give a
// *block* of new leaders, and all later poses are then tried against that block. Blocks come in
// order, so a pose still meets its first match first.
#pragma once

#include <functional>
#include <future>
#include <numeric>

#include "rmsd_bounds.hpp"

namespace mrgraph {

// The leaders that poses are now tried against, and the results for all poses.
class LeaderBlock {
public:
    // Returns whether the ruler's pose, of this number, has joined the leader.
    bool try_to_join(const Ruler& ruler, size_t pose, size_t leader) const {
        double sum = ruler.squared_sum(&coordinates_[3 * atoms * leader], limit);
        if (sum < limit) leaders[pose] = numbers_[leader], squared_sums[pose] = sum;
        return sum < limit;
    }

    void join_or_lead(Ruler& ruler, size_t pose, PackedPose packed) {
        ruler.set_pose(packed);
        for (size_t leader = 0; leader < poses.size(); ++leader)
            if (try_to_join(ruler, pose, leader)) return;
        numbers_.push_back(pose), poses.push_back(packed), packed.unpack(atoms, coordinates_);
        leaders[pose] = pose, squared_sums[pose] = 0;
    }

    void clear() { numbers_.clear(), poses.clear(), coordinates_.clear(); }

    size_t atoms = 0;
    // The sum of squared distances from which a pose is too far from a leader.
    double limit = 0;
    // For each pose, the number of its leader, or -1 while it has none, and the sum to it.
    int64_t* leaders = nullptr;
    double* squared_sums = nullptr;
    Poses poses;

private:
    std::vector<size_t> numbers_;
    std::vector<double> coordinates_;
};

// One thread's share of the poses that have no cluster yet.
class WaitingPoses {
public:
    struct Pose {
        PackedPose packed{nullptr};
        uint32_t number = 0;
    };

    WaitingPoses(const Pose* first, const Pose* last, const TypeEnds& ends)
        : atoms_(ends.back()), poses_(first, last) {
        ruler_.set_types(ends);
    }

    size_t size() const { return poses_.size(); }
    const std::vector<LowerBounds::RowNumber>& rows() const { return rows_; }

    MRGRAPH_MULTIVERSION void find_rows(const LowerBounds& bounds) {
        rows_.resize(size() * atoms_);
        for (size_t place = 0; place < size(); ++place) {
            if (place + 8 < size()) poses_[place + 8].packed.prefetch(atoms_);
            bounds.find_rows(poses_[place].packed, &rows_[place * atoms_]);
        }
    }

    // Tries the poses from number `first` on against the block, and keeps those left over.
    MRGRAPH_MULTIVERSION void sweep(const LeaderBlock& block, const LowerBounds& bounds,
                                    size_t first) {
        size_t kept = 0;
        for (size_t start = 0; start < size(); start += chunk) {
            size_t stop = std::min(start + chunk, size()), trial_count = 0;
            // The coordinates are fetched while the bounds of the rest of the chunk are added up.
            std::pair<size_t, LowerBounds::Leaders> trials[chunk];
            for (size_t place = start; place < stop; ++place) {
                if (poses_[place].number < first) continue;
                LowerBounds::Leaders near = bounds.candidates(&rows_[place * atoms_]);
                if (!std::accumulate(near.begin(), near.end(), Mask(0), std::bit_or())) continue;
                trials[trial_count++] = {place, near};
                poses_[place].packed.prefetch(atoms_);
            }
            for (size_t trial = 0; trial < trial_count; ++trial) {
                Pose& pose = poses_[trials[trial].first];
                // `first` is never 0, so that number drops the pose.
                if (join_first(block, pose, trials[trial].second)) pose.number = 0;
            }
            for (size_t place = start; place < stop; ++place) {
                if (poses_[place].number < first) continue;
                if (kept < place)
                    std::copy_n(&rows_[place * atoms_], atoms_, &rows_[kept * atoms_]);
                poses_[kept++] = poses_[place];
            }
        }
        poses_.resize(kept), rows_.resize(kept * atoms_);
    }

private:
    static constexpr size_t chunk = 64;

    bool join_first(const LeaderBlock& block, Pose pose, const LowerBounds::Leaders& candidates) {
        ruler_.set_pose(pose.packed);
        for (size_t word = 0; word < candidates.size(); ++word)
            for (Mask bits = candidates[word]; bits; bits &= bits - 1)
                if (block.try_to_join(ruler_, pose.number, 64 * word + __builtin_ctzll(bits)))
                    return true;
        return false;
    }

    size_t atoms_;
    std::vector<Pose> poses_;
    // The table's rows for the atoms of each pose.
    std::vector<LowerBounds::RowNumber> rows_;
    Ruler ruler_;
};

class Clustering {
public:
    explicit Clustering(size_t max_threads) : max_threads_(std::max<size_t>(max_threads, 1)) {}

    // Lengths are in steps. The results are written to `leaders` and `squared_sums`, by pose.
    void run(const Poses& poses, const TypeEnds& ends, double tolerance, int64_t* leaders,
             double* squared_sums) {
        block_.atoms = ends.back(), block_.leaders = leaders, block_.squared_sums = squared_sums;
        // The limit is never zero, so equal poses are always near.
        block_.limit = std::clamp(tolerance * tolerance * block_.atoms, 0.5, 1e200);
        ruler_.set_types(ends);
        block_.clear();
        if (poses.size() >= min_poses_for_blocks) return run_in_blocks(poses, ends);
        for (size_t pose = 0; pose < poses.size(); ++pose)
            block_.join_or_lead(ruler_, pose, poses[pose]);
    }

private:
    static constexpr size_t min_poses_for_blocks = 512, min_poses_per_thread = 1 << 15;

    void run_in_blocks(const Poses& poses, const TypeEnds& ends) {
        LowerBounds bounds(poses, ends, block_.limit);
        std::vector<WaitingPoses> shares = divide(poses, ends, bounds.grid());
        in_parallel(shares.size(), [&](size_t share) { shares[share].find_rows(bounds); });
        std::fill_n(block_.leaders, poses.size(), -1);
        for (size_t next = 0, waiting = poses.size(); waiting;) {
            block_.clear();
            // A block that is slow to fill is used as it is, since it will take many poses.
            size_t tries = waiting / 64 + 2 * LowerBounds::block;
            for (; next < poses.size() && tries && block_.poses.size() < LowerBounds::block; ++next)
                if (block_.leaders[next] < 0)
                    block_.join_or_lead(ruler_, next, poses[next]), --tries;
            bounds.set_leaders(block_.poses);
            // Once few poses are waiting, they need only some of the table's rows.
            bool needs_all = waiting * block_.atoms > 16 * bounds.rows();
            std::vector<uint8_t> is_needed(bounds.rows(), needs_all);
            for (size_t share = 0; share < shares.size() && !needs_all; ++share)
                for (LowerBounds::RowNumber row : shares[share].rows()) is_needed[row] = true;
            in_parallel(shares.size(),
                        [&](size_t share) { fill(bounds, is_needed, share, shares.size()); });
            in_parallel(shares.size(),
                        [&](size_t share) { shares[share].sweep(block_, bounds, next); });
            waiting = 0;
            for (const WaitingPoses& share : shares) waiting += share.size();
        }
    }

    // Returns the atom of a pose that is farthest from one of its atoms.
    size_t farthest_atom(PackedPose pose, size_t from) const {
        std::pair<double, size_t> farthest;
        for (size_t atom = 0; atom < block_.atoms; ++atom) {
            auto gap = [&](size_t axis) {
                return pose.coordinate(atom, axis) - pose.coordinate(from, axis);
            };
            farthest = std::max(farthest, {std::hypot(gap(0), gap(1), gap(2)), atom});
        }
        return farthest.second;
    }

    // Divides the poses, with similar ones adjacent, so that they find the table's rows in the
    // cache. Poses are similar if both ends of the ligand lie in the same regions of the grid.
    std::vector<WaitingPoses> divide(const Poses& poses, const TypeEnds& ends,
                                     const CellGrid& grid) const {
        const size_t count = poses.size(), one_end = farthest_atom(poses[0], 0);
        const size_t other_end = farthest_atom(poses[0], one_end);
        const uint32_t bits_per_axis = count < min_poses_per_thread ? 1 : 3;
        std::vector<uint32_t> regions(count), starts((1 << 6 * bits_per_axis) + 1);
        for (size_t pose = 0; pose < count; ++pose) {
            if (pose + 8 < count) poses[pose + 8].prefetch(block_.atoms);
            for (size_t atom : {one_end, other_end}) {
                CellGrid::Index index = grid.index_of(poses[pose], atom);
                for (size_t axis = 0; axis < 3; ++axis)
                    regions[pose] = regions[pose] << bits_per_axis |
                                    (index[axis] << bits_per_axis) / grid.shape[axis];
            }
            ++starts[regions[pose] + 1];
        }
        std::partial_sum(starts.begin(), starts.end(), starts.begin());
        std::vector<WaitingPoses::Pose> sorted(count);
        for (uint32_t pose = 0; pose < count; ++pose)
            sorted[starts[regions[pose]]++] = {poses[pose], pose};

        std::vector<WaitingPoses> shares;
        size_t threads = std::clamp<size_t>(count / min_poses_per_thread, 1, max_threads_);
        for (size_t share = 0; share < threads; ++share)
            shares.emplace_back(sorted.data() + count * share / threads,
                                sorted.data() + count * (share + 1) / threads, ends);
        return shares;
    }

    MRGRAPH_MULTIVERSION static void fill(LowerBounds& bounds,
                                          const std::vector<uint8_t>& is_needed, size_t share,
                                          size_t shares) {
        size_t rows = is_needed.size();
        for (size_t row = rows * share / shares; row < rows * (share + 1) / shares; ++row)
            if (is_needed[row]) bounds.fill(row);
    }

    // Calls `work` for each number below `count`. If no thread can start, this one does it all.
    static void in_parallel(size_t count, const std::function<void(size_t)>& work) {
        std::vector<std::future<void>> others;
        for (size_t number = 1; number < count; ++number)
            others.push_back(std::async(work, number));
        work(0);
        for (std::future<void>& other : others) other.get();
    }

    const size_t max_threads_;
    Ruler ruler_;
    LeaderBlock block_;
};

}  // namespace mrgraph
