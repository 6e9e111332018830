// The search of an as-of merge. Rows are sorted by a group, which is a binary array, and then by a
// time, which is an int64 array. If the groups are None, all rows are in one group.
#include <optional>

#include "arrow_view.hpp"

namespace mrgraph {
namespace {

class SortedKeys {
public:
    SortedKeys(nb::handle groups, nb::handle times) : times_(times) {
        if (!groups.is_none()) groups_.emplace(groups);
        if (times_.format() != "l" ||
            (groups_ && (groups_->format() != "z" || groups_->size() != size())))
            throw nb::type_error("expected binary groups and int64 times of the same length");
    }

    size_t size() const { return times_.size(); }
    bool is_null(size_t row) const { return times_.is_null(row); }
    int64_t time(size_t row) const { return times_.values<int64_t>()[row]; }
    std::string_view group(size_t row) const {
        return groups_ ? groups_->text<int32_t>(row) : std::string_view();
    }

private:
    std::optional<ArrowView> groups_;
    ArrowView times_;
};

Out<Row> distinct_rows(nb::handle groups, nb::handle times, bool keeps_first) {
    SortedKeys keys(groups, times);
    size_t rows = keys.size(), count = 0;
    auto kept = allocate<Row>(rows);
    {
        GilRelease released(cost::simple(rows));
        for (size_t row = 0; row < rows; ++row) {
            if (!row || keys.time(row) != keys.time(row - 1) ||
                keys.group(row) != keys.group(row - 1))
                kept.data()[count++] = row;
            else if (!keeps_first)
                kept.data()[count - 1] = row;
        }
    }
    return array_prefix(kept, count);
}

nb::tuple neighbors(nb::handle left_groups, nb::handle left_times, nb::handle right_groups,
                    nb::handle right_times, bool is_last) {
    SortedKeys left(left_groups, left_times), right(right_groups, right_times);
    auto before = allocate<Row>(left.size()), after = allocate<Row>(left.size());
    size_t row = 0;
    {
        GilRelease released(cost::heavy(left.size() + right.size()));
        // `next` is the first right row that does not sort before the left row.
        for (size_t next = 0; row < left.size(); ++row) {
            before.data()[row] = after.data()[row] = no_row;
            if (left.is_null(row)) continue;
            std::string_view group = left.group(row);
            int64_t time = left.time(row);
            int order = 1;
            for (; next < right.size(); ++next) {
                order = right.group(next).compare(group);
                if (order > 0 || (order == 0 && right.time(next) >= time)) break;
            }
            if (next == right.size() && !is_last) break;
            bool has_after = next < right.size() && order == 0;
            if (has_after) after.data()[row] = next;
            if (has_after && right.time(next) == time)
                before.data()[row] = next;
            else if (next && right.group(next - 1) == group)
                before.data()[row] = next - 1;
        }
    }
    return nb::make_tuple(array_prefix(before, row), array_prefix(after, row));
}

}  // namespace

MRGRAPH_SUBMODULE(asof, module) {
    module.def("distinct_rows", distinct_rows, nb::arg().none(), nb::arg(), nb::arg());
    module.def("neighbors", neighbors, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(),
               nb::arg());
}

}  // namespace mrgraph
