// The value heap: one buffer that holds a variable-length value (a string or bytes) for each group.
//
//   [value 0][hole][value 2][value 1]...
//
// A hole is a range of unused bytes. A value that shrinks stays in place and leaves a hole. A value
// that grows moves into a hole that fits it, or else to the end. The heap is compacted when its
// unused bytes pass a threshold.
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
    // `max_unused_bytes` is the number of unused bytes allowed in the heap before it is compacted.
    explicit ValueHeap(size_t max_unused_bytes) : max_unused_bytes_(max_unused_bytes) {}

    size_t nbytes() const {
        auto lock = mutex_.lock();
        return bytes_.capacity() + sizeof(Span) * (values_.capacity() + free_count_);
    }

    size_t used() const {
        auto lock = mutex_.lock();
        return bytes_.size();
    }

    size_t unused_bytes() const {
        auto lock = mutex_.lock();
        return hole_bytes_;
    }

    void store(In<Row> groups, nb::handle values) {
        update(groups, values, [](Span, std::string_view) { return true; });
    }

    void min_max(In<Row> groups, nb::handle values, bool greatest) {
        update(groups, values, [&](Span old, std::string_view value) {
            return old.start == unset.start || (greatest ? view(old) < value : value < view(old));
        });
    }

    // Returns the offsets and data of an Arrow column, without holes. A group that has no value
    // gives an empty string.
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
    // Smaller holes stay off the free lists, because an entry would take more memory than it saves.
    static constexpr uint32_t min_free_block = 8;

    static int size_class(uint32_t size) { return 31 - __builtin_clz(size); }

    std::string_view view(Span span) const {
        return span.size ? std::string_view(bytes_.data() + span.start, span.size) : "";
    }

    template <class ShouldReplace>
    void update(const In<Row>& groups, nb::handle array, ShouldReplace should_replace) {
        ArrowView column(array);
        if ((column.format() != "u" && column.format() != "z") || column.size() != groups.size())
            throw nb::type_error("expected a string or binary column with one value for each row");
        if (column.size() == 0) return;
        const int32_t* offsets = column.values<int32_t>();
        size_t string_bytes = offsets[column.size()] - offsets[0];
        auto lock = mutex_.lock();
        GilRelease released(cost::heavy(column.size()) + cost::scan(string_bytes));
        for (size_t row = 0; row < groups.size(); ++row) {
            Row group = groups.data()[row];
            if (group >= values_.size()) values_.resize(size_t(group) + 1, unset);
            std::string_view value = column.text<int32_t>(row);
            if (should_replace(values_[group], value)) put(values_[group], value);
        }
    }

    void put(Span& span, std::string_view value) {
        uint32_t size = value.size();
        if (span.start == unset.start || size > span.size) {
            free_span(span);
            span = allocate_span(size);
        }
        free_span({span.start + size, span.size - size});
        span.size = size;
        if (size) std::memcpy(bytes_.data() + span.start, value.data(), size);
        // Compaction visits every value. To keep its total cost linear, it also waits until the
        // unused bytes are a quarter of the work, which is the heap's size plus the number of
        // values.
        if (hole_bytes_ > max_unused_bytes_ && 4 * hole_bytes_ > bytes_.size() + values_.size())
            compact();
    }

    void free_span(Span hole) {
        hole_bytes_ += hole.size;
        if (hole.size < min_free_block) return;
        free_lists_[size_class(hole.size)].push_back(hole);
        ++free_count_;
    }

    Span allocate_span(uint32_t size) {
        for (size_t at = size_class(size | 1); free_count_ && at < free_lists_.size(); ++at)
            if (!free_lists_[at].empty() && free_lists_[at].back().size >= size) {
                Span hole = free_lists_[at].back();
                free_lists_[at].pop_back();
                hole_bytes_ -= hole.size;
                --free_count_;
                return hole;
            }
        bytes_.resize(bytes_.size() + size);
        return {bytes_.size() - size, size};
    }

    void compact() {
        std::vector<char> kept;
        kept.reserve(bytes_.size());
        for (Span& span : values_) {
            if (span.start == unset.start) continue;
            std::string_view value = view(span);
            span.start = kept.size();
            kept.insert(kept.end(), value.begin(), value.end());
        }
        bytes_.swap(kept);
        free_lists_ = {};
        hole_bytes_ = free_count_ = 0;
    }

    std::vector<char> bytes_;
    std::vector<Span> values_;
    // The holes, by size class. List i has those whose size is in [2^i, 2^(i + 1)).
    std::array<std::vector<Span>, 32> free_lists_;
    size_t max_unused_bytes_, hole_bytes_ = 0, free_count_ = 0;
    ObjectMutex mutex_;
};

}  // namespace

MRGRAPH_SUBMODULE(value_heap, module) {
    nb::class_<ValueHeap>(module, "ValueHeap")
        .def(nb::init<size_t>())
        .def_prop_ro("nbytes", &ValueHeap::nbytes)
        .def_prop_ro("used", &ValueHeap::used)
        .def_prop_ro("unused_bytes", &ValueHeap::unused_bytes)
        .def("store", &ValueHeap::store)
        .def("min_max", &ValueHeap::min_max)
        .def("take", &ValueHeap::take);
}

}  // namespace mrgraph
