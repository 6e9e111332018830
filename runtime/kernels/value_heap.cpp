// One value of any length for each group, end to end.
//
//   [value 0][hole][value 2][value 1]...
//
// A value that shrinks stays in place and leaves a hole. One that grows moves, into a hole where one
// fits. Holes are squeezed out once they pass a threshold.
#include <array>
#include <cstring>
#include <vector>

#include "arrow_view.hpp"

namespace mrgraph {
namespace {

struct __attribute__((packed, aligned(4))) Span {
    uint64_t start;
    uint32_t size;
};

constexpr Span unset = {UINT64_MAX, 0};

class ValueHeap {
public:
    explicit ValueHeap(size_t garbage) : garbage_(garbage) {}

    size_t nbytes() const {
        auto lock = mutex_.lock();
        return bytes_.capacity() + sizeof(Span) * (values_.capacity() + listed_);
    }

    size_t used() const {
        auto lock = mutex_.lock();
        return bytes_.size();
    }

    size_t hole_bytes() const {
        auto lock = mutex_.lock();
        return hole_bytes_;
    }

    void store(In<Row> groups, nb::handle values) {
        each(groups, values, [](Span, std::string_view) { return true; });
    }

    void keep_extremes(In<Row> groups, nb::handle values, bool greatest) {
        each(groups, values, [&](Span old, std::string_view value) {
            return old.start == unset.start || (greatest ? view(old) < value : value < view(old));
        });
    }

    // The buffers of a column, which has no holes. A group with no value is empty.
    nb::tuple take(In<Row> groups) const {
        auto span_of = [&](size_t row) {
            return groups.data()[row] < values_.size() ? values_[groups.data()[row]] : unset;
        };
        auto offsets = allocate<int32_t>(groups.size() + 1);
        size_t total = offsets.data()[0] = 0;
        Buffer<uint8_t> bytes;
        {
            auto lock = mutex_.lock();
            size_t mean_size = values_.empty() ? 0 : bytes_.size() / values_.size();
            GilRelease released(cost::heavy(groups.size()) + cost::scan(mean_size * groups.size()));
            for (size_t row = 0; row < groups.size(); ++row)
                offsets.data()[row + 1] = total += span_of(row).size;
            if (total > INT32_MAX)
                throw nb::value_error("a batch of combined text must be under 2 GiB");
            char* out = reinterpret_cast<char*>(bytes.allocate(total));
            for (size_t row = 0; row < groups.size(); ++row)
                view(span_of(row)).copy(out + offsets.data()[row], total);
        }
        return nb::make_tuple(offsets, bytes.into_array(total));
    }

private:
    // A smaller hole would take more memory to list than it has.
    static constexpr uint32_t least_listed = 8;

    static int size_class(uint32_t size) { return 31 - __builtin_clz(size); }

    std::string_view view(Span span) const {
        return span.size ? std::string_view(bytes_.data() + span.start, span.size) : "";
    }

    template <class Wanted>
    void each(const In<Row>& groups, nb::handle array, Wanted wanted) {
        ArrowView column(array);
        if ((column.format() != "u" && column.format() != "z") || column.size() != groups.size())
            throw nb::type_error("expected text or bytes for each row");
        if (column.size() == 0) return;
        const int32_t* offsets = column.values<int32_t>();
        size_t string_bytes = offsets[column.size()] - offsets[0];
        auto lock = mutex_.lock();
        GilRelease released(cost::heavy(column.size()) + cost::scan(string_bytes));
        for (size_t row = 0; row < groups.size(); ++row) {
            Row group = groups.data()[row];
            if (group >= values_.size()) values_.resize(size_t(group) + 1, unset);
            std::string_view value = column.text<int32_t>(row);
            if (wanted(values_[group], value)) put(values_[group], value);
        }
    }

    void put(Span& span, std::string_view value) {
        uint32_t size = value.size();
        if (span.start == unset.start || size > span.size) {
            release(span);
            span = find_room(size);
        }
        release({span.start + size, span.size - size});
        span.size = size;
        if (size) std::memcpy(bytes_.data() + span.start, value.data(), size);
        // Squeezing visits every value, so in a large heap it waits for holes in proportion.
        if (hole_bytes_ > garbage_ && 4 * hole_bytes_ > bytes_.size() + values_.size()) squeeze();
    }

    void release(Span hole) {
        hole_bytes_ += hole.size;
        if (hole.size < least_listed) return;
        holes_[size_class(hole.size)].push_back(hole);
        ++listed_;
    }

    Span find_room(uint32_t size) {
        for (size_t at = size_class(size | 1); listed_ && at < holes_.size(); ++at)
            if (!holes_[at].empty() && holes_[at].back().size >= size) {
                Span hole = holes_[at].back();
                holes_[at].pop_back();
                hole_bytes_ -= hole.size;
                --listed_;
                return hole;
            }
        bytes_.resize(bytes_.size() + size);
        return {bytes_.size() - size, size};
    }

    void squeeze() {
        std::vector<char> kept;
        kept.reserve(bytes_.size());
        for (Span& span : values_) {
            if (span.start == unset.start) continue;
            std::string_view value = view(span);
            span.start = kept.size();
            kept.insert(kept.end(), value.begin(), value.end());
        }
        bytes_.swap(kept);
        holes_ = {};
        hole_bytes_ = listed_ = 0;
    }

    std::vector<char> bytes_;
    std::vector<Span> values_;
    // By the power of two below their size.
    std::array<std::vector<Span>, 32> holes_;
    size_t garbage_, hole_bytes_ = 0, listed_ = 0;
    ObjectMutex mutex_;
};

}  // namespace

MRGRAPH_SUBMODULE(value_heap, module) {
    nb::class_<ValueHeap>(module, "ValueHeap")
        .def(nb::init<size_t>())
        .def_prop_ro("nbytes", &ValueHeap::nbytes)
        .def_prop_ro("used", &ValueHeap::used)
        .def_prop_ro("hole_bytes", &ValueHeap::hole_bytes)
        .def("store", &ValueHeap::store)
        .def("keep_extremes", &ValueHeap::keep_extremes)
        .def("take", &ValueHeap::take);
}

}  // namespace mrgraph
