// Order statistics of groups, for quantiles and for the first rows of each group. Values are
// *sortable words*: unsigned 64-bit integers that compare as the values do.
#include <vector>

#include "group_numbers.hpp"
#include "key_columns.hpp"

namespace mrgraph {
namespace {

using Kind = KeyColumn::Kind;
using Word = uint64_t;

constexpr Word sign_bit = Word(1) << 63, last_word = UINT64_MAX;
constexpr size_t prefetch_distance = 32;

Word float_word(double value) {
    value += 0.0;  // Turns -0.0 into 0.0.
    Word bits = load(&value);
    return value != value ? last_word : bits ^ (Word(int64_t(bits) >> 63) | sign_bit);
}

Word prefix_word(std::string_view bytes, const char* readable) {
    size_t size = std::min<size_t>(bytes.size(), 8);
    Word word = 0;
    if (readable - bytes.data() >= 8)
        word = load(bytes.data());
    else if (size)
        std::memcpy(&word, bytes.data(), size);
    return big_endian(word) & leading_bytes_mask(size);
}

// The compiler takes the tests of the column's width out of the loop only if it knows that writing
// a word cannot change the column. Inlining would lose that knowledge.
template <class WordOf>
__attribute__((noinline)) void fill(Word* __restrict out, size_t rows, Word flip, WordOf word_of) {
    for (size_t row = 0; row < rows; ++row) out[row] = word_of(row) ^ flip;
}

void fill_words(const KeyColumn& column, Word flip, Word* words) {
    auto each = [&](auto word_of) { fill(words, column.size(), flip, word_of); };
    switch (column.kind()) {
        case Kind::objects:
        case Kind::marker: throw nb::type_error("expected an Arrow array");
        case Kind::null: return each([&](size_t) { return last_word ^ flip; });
        case Kind::real: return each([&](size_t row) { return float_word(column.real(row)); });
        case Kind::text:
        case Kind::binary:
            return each(
                [&](size_t row) { return prefix_word(column.bytes(row), column.bytes_end()); });
        case Kind::decimal:
            return each([&](size_t row) {
                return Word(std::clamp<__int128>(column.decimal(row), INT64_MIN, INT64_MAX)) ^
                       sign_bit;
            });
        default:
            Word bias = column.is_unsigned() ? 0 : sign_bit;
            return each([&](size_t row) { return column.integer(row) ^ bias; });
    }
}

Out<Word> sortable_words(nb::handle array, bool descending) {
    const KeyColumn column(array, nb::handle());
    auto words = allocate<Word>(column.size());
    {
        GilRelease released(cost::simple(column.size()));
        fill_words(column, descending ? last_word : 0, words.data());
        if (column.has_nulls())
            for (size_t row = 0; row < column.size(); ++row)
                words.data()[row] |= -Word(column.is_null(row));
    }
    return words;
}

void check_rows(const In<Row>& groups, const In<Word>& words, size_t group_count) {
    if (groups.size() != words.size()) throw nb::value_error("expected a word for each row");
    check_groups(groups, group_count);
}

void check_bounds(const In<int64_t>& bounds, size_t size) {
    const int64_t *first = bounds.data(), *end = first + bounds.size();
    if (first == end || *first < 0 || !std::is_sorted(first, end) || size_t(end[-1]) > size)
        throw nb::value_error("the bounds of the groups must rise, and lie within the words");
}

void scatter(InOut<Word> grouped, InOut<int64_t> cursors, In<Row> groups, In<Word> words) {
    GilRelease released(cost::heavy(groups.size()));
    check_rows(groups, words, cursors.size());
    const size_t rows = groups.size(), capacity = grouped.size();
    const Row* group = groups.data();
    const Word* word = words.data();
    Word* out = grouped.data();
    int64_t* cursor = cursors.data();
    for (size_t row = 0; row < rows; ++row) {
        if (row + 2 * prefetch_distance < rows) {
            __builtin_prefetch(cursor + group[row + 2 * prefetch_distance]);
            prefetch_l2(out + std::min<size_t>(cursor[group[row + prefetch_distance]], capacity));
        }
        size_t place = cursor[group[row]]++;
        if (place >= capacity) throw nb::value_error("a cursor is out of range");
        out[place] = word[row];
    }
}

// Moves the words below `limit` to the front, and returns their end. It has no branch that depends
// on the data.
Word* partition(Word* begin, Word* end, Word limit) {
    for (Word* at = begin; at < end; ++at) {
        Word word = *at;
        *at = *begin;
        *begin = word;
        begin += word < limit;
    }
    return begin;
}

// An insertion sort whose branches depend only on the number of words.
void sort_few(Word* begin, Word* end) {
    for (Word* next = begin + 1; next < end; ++next) {
        Word moving = *next;
        for (Word* at = next; at > begin; --at) {
            Word before = at[-1];
            *at = before < moving ? moving : before;
            moving = before < moving ? before : moving;
        }
        *begin = moving;
    }
}

// A quickselect. It gives each of the rising places from `wanted` up to `wanted_end` the word that
// a sort would put there. After `depth` partitions it sorts, which bounds the worst case.
void place_words(Word* begin, Word* end, Word* const* wanted, Word* const* wanted_end, int depth) {
    while (wanted < wanted_end) {
        if (end - begin <= 10) return sort_few(begin, end);
        if (wanted_end[-1] == begin) return std::iter_swap(begin, std::min_element(begin, end));
        if (!depth--) return std::sort(begin, end);
        size_t quarter = (end - begin) / 4;
        Word a = begin[quarter], b = begin[2 * quarter], c = begin[3 * quarter];
        Word pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
        Word *lower_end = partition(begin, end, pivot), *upper = lower_end;
        // A pivot that is the smallest word splits off all its equals, so ties make progress.
        if (lower_end == begin) upper = pivot == last_word ? end : partition(begin, end, pivot + 1);
        Word* const* split = std::lower_bound(wanted, wanted_end, lower_end);
        place_words(begin, lower_end, wanted, split, depth);
        begin = upper, wanted = std::lower_bound(split, wanted_end, upper);
    }
}

Out<Word> select_words(InOut<Word> grouped, In<int64_t> bounds, In<int64_t> positions) {
    auto selected = allocate<Word>(positions.size());
    {
        GilRelease released(cost::heavy(grouped.size() + positions.size()));
        check_bounds(bounds, grouped.size());
        const size_t groups = bounds.size() - 1, width = groups ? positions.size() / groups : 0;
        if (groups * width != positions.size())
            throw nb::value_error("every group must have the same number of positions");
        std::vector<Word*> wanted;
        for (size_t group = 0; group < groups; ++group) {
            Word* begin = grouped.data() + bounds.data()[group];
            const size_t size = bounds.data()[group + 1] - bounds.data()[group];
            const int64_t* position = positions.data() + group * width;
            wanted.clear();
            for (size_t at = 0; size > 1 && at < width; ++at)
                if (size_t(position[at]) < size) wanted.push_back(begin + position[at]);
            if (!std::is_sorted(wanted.begin(), wanted.end()))
                std::sort(wanted.begin(), wanted.end());
            place_words(begin, begin + size, wanted.data(), wanted.data() + wanted.size(), 96);
            for (size_t at = 0; at < width; ++at)
                selected.data()[group * width + at] =
                    size_t(position[at]) < size ? begin[position[at]] : last_word;
        }
    }
    return selected;
}

Out<Row> rows_up_to(In<Word> cutoffs, In<Row> groups, In<Word> words) {
    Buffer<Row> kept;
    size_t count = 0;
    {
        const size_t rows = groups.size();
        GilRelease released(cost::simple(rows));
        check_rows(groups, words, cutoffs.size());
        const Word *cutoff = cutoffs.data(), *word = words.data();
        const Row* group = groups.data();
        Row* out = kept.allocate(rows);
        size_t found = 0;
        for (size_t row = 0; row < rows; ++row) {
            if (row + 2 * prefetch_distance < rows)
                prefetch_l2(cutoff + group[row + 2 * prefetch_distance]);
            out[found] = Row(row);
            found += word[row] <= cutoff[group[row]];
        }
        count = found;
    }
    return kept.into_array(count);
}

Out<Row> find_buckets(In<Word> splitters, In<int64_t> bounds, In<Row> groups, In<Word> words) {
    if (groups.size() != words.size()) throw nb::value_error("expected a word for each row");
    auto buckets = allocate<Row>(groups.size());
    {
        const size_t rows = groups.size();
        GilRelease released(cost::heavy(rows));
        check_bounds(bounds, splitters.size());
        // The groups that are out of range count as one more group, which has no splitters.
        const size_t last_group = bounds.size() - 1;
        std::vector<size_t> bound(bounds.data(), bounds.data() + bounds.size());
        bound.push_back(bound.back());
        size_t widest = 1;
        for (size_t group = 0; group < last_group; ++group)
            widest = std::max(widest, bound[group + 1] - bound[group] + 1);
        // With a spare word at each end, a search that has finished may go on reading.
        std::vector<Word> padded(splitters.size() + 2);
        std::copy_n(splitters.data(), splitters.size(), padded.data() + 1);
        const Word* splitter = padded.data() + 1;

        // Several binary searches advance in step, so that none waits for its own last load.
        constexpr size_t lanes = 16;
        for (size_t first = 0; first < rows; first += lanes) {
            const size_t count = std::min(lanes, rows - first);
            const Word* word = words.data() + first;
            size_t group[lanes], low[lanes], span[lanes];
            for (size_t at = 0; at < count; ++at) {
                group[at] = std::min<size_t>(groups.data()[first + at], last_group);
                low[at] = bound[group[at]], span[at] = bound[group[at] + 1] - low[at] + 1;
            }
            for (size_t longest = widest; longest > 1; longest -= longest / 2)
                for (size_t at = 0; at < count; ++at) {
                    const size_t half = span[at] / 2;
                    low[at] += -size_t(padded[low[at] + half] < word[at]) & half;
                    span[at] -= half;
                }
            for (size_t at = 0; at < count; ++at) {
                bool is_tie = (low[at] < bound[group[at] + 1]) & (splitter[low[at]] == word[at]);
                buckets.data()[first + at] = 2 * low[at] + group[at] + is_tie;
            }
        }
    }
    return buckets;
}

}  // namespace

MRGRAPH_SUBMODULE(selection, module) {
    module.def("sortable_words", sortable_words);
    module.def("scatter", scatter);
    module.def("select", select_words);
    module.def("rows_up_to", rows_up_to);
    module.def("find_buckets", find_buckets);
}

}  // namespace mrgraph
