// Grouped aggregation: each function folds the values of a batch into the states of their groups. A
// row may hold a vector of numbers, and its group's state is then a vector of the same width.
#include <chrono>
#include <vector>

#include <nanobind/stl/vector.h>

#include "group_numbers.hpp"
#include "record_note.hpp"

namespace mrgraph {
namespace {

// The unscaled value of a decimal128. Arrow aligns it to only 8 bytes.
typedef __int128 Decimal128 __attribute__((aligned(8)));

constexpr size_t prefetch_distance = 96;
// States of up to this size stay in the CPU cache, so they need no prefetching.
constexpr size_t cached_bytes = 1 << 17;

// Calls `visit(state_index, value_index)` for each value. It may run without the GIL.
template <class Visit>
void for_each_value(const void* states, size_t state_count, size_t item_size, const In<Row>& groups,
                    size_t value_count, Visit visit) {
    const size_t rows = groups.size();
    if (rows == 0 || value_count == 0) return;
    if (value_count % rows) throw nb::value_error("every row must have the same number of values");
    const size_t width = value_count / rows;
    GilRelease released(cost::simple(value_count));
    check_groups(groups, state_count / width);
    const Row* group = groups.data();
    size_t row = 0;
    if (width == 1 && state_count * item_size <= cached_bytes)
        for (; row < rows; ++row) visit(group[row], row);
    else if (width == 1)
        for (; row + prefetch_distance < rows; ++row) {
            __builtin_prefetch(static_cast<const char*>(states) +
                               group[row + prefetch_distance] * item_size);
            visit(group[row], row);
        }
    for (; row < rows; ++row)
        for (size_t part = 0; part < width; ++part)
            visit(group[row] * width + part, row * width + part);
}

template <class T, class Value, class Update>
void update(InOut<T>& states, const In<Row>& groups, const In<Value>& values, Update update) {
    for_each_value(states.data(), states.size(), sizeof(T), groups, values.size(),
                   [=, state = states.data(), value = values.data()](size_t to, size_t from) {
                       update(state[to], value[from], to);
                   });
}

template <class Update>
void update_decimals(InOut<uint64_t>& states, const In<Row>& groups, const In<uint64_t>& values,
                     Update update) {
    Decimal128* state = reinterpret_cast<Decimal128*>(states.data());
    const Decimal128* value = reinterpret_cast<const Decimal128*>(values.data());
    for_each_value(state, states.size() / 2, sizeof(Decimal128), groups, values.size() / 2,
                   [=](size_t to, size_t from) { state[to] = update(state[to], value[from]); });
}

// Sums the rows of a few groups. Successive rows go to different copies of the sums, since each
// addition would otherwise wait for the last one. Returns false if there are too many groups.
template <class Sum, class Value, class Add>
bool sum_few_groups(size_t group_count, const In<Row>& groups, Sum zero, Value value, Add add) {
    constexpr size_t max_groups = 128, copies = 4;
    const size_t rows = groups.size();
    if (group_count > max_groups || rows < copies * max_groups) return false;
    GilRelease released(cost::simple(rows));
    check_groups(groups, group_count);
    Sum sums[max_groups][copies];
    for (size_t group = 0; group < group_count; ++group) std::fill_n(sums[group], copies, zero);
    const Row* group = groups.data();
    size_t row = 0;
    if (group_count == 1) {
        // The sums of a single group stay in registers.
        Sum own[copies] = {zero, zero, zero, zero};
        for (; row + copies <= rows; row += copies)
            for (size_t copy = 0; copy < copies; ++copy) own[copy] += value(row + copy);
        std::copy_n(own, copies, sums[0]);
    }
    for (; row + copies <= rows; row += copies)
        for (size_t copy = 0; copy < copies; ++copy)
            sums[group[row + copy]][copy] += value(row + copy);
    for (; row < rows; ++row) sums[group[row]][0] += value(row);
    for (size_t at = 0; at < group_count; ++at)
        add(at, (sums[at][0] + sums[at][1]) + (sums[at][2] + sums[at][3]));
    return true;
}

void count(InOut<int64_t> states, In<Row> groups) {
    if (sum_few_groups(
            states.size(), groups, int64_t(0), [](size_t) { return 1; },
            [state = states.data()](size_t to, int64_t sum) { state[to] += sum; }))
        return;
    for_each_value(states.data(), states.size(), 8, groups, groups.size(),
                   [state = states.data()](size_t to, size_t) { ++state[to]; });
}

// Counts in one byte for each group, which keeps eight times as many groups in the CPU cache.
// Returns a group's number for each time that its byte wrapped around.
Out<Row> count_low_bytes(InOut<uint8_t> states, In<Row> groups) {
    auto wrapped = allocate<Row>(groups.size());
    Row* next = wrapped.data();
    for_each_value(states.data(), states.size(), 1, groups, groups.size(),
                   [&next, state = states.data()](size_t to, size_t) {
                       if (__builtin_expect(!++state[to], 0)) *next++ = to;
                   });
    return array_prefix(wrapped, next - wrapped.data());
}

// Adds partial counts in the same way. Returns the groups that carry, and what each carries.
nb::tuple add_low_bytes(InOut<uint8_t> states, In<Row> groups, In<int64_t> counts) {
    if (counts.size() != groups.size()) throw nb::value_error("expected a value for each row");
    auto carrying = allocate<Row>(groups.size());
    auto carries = allocate<int64_t>(groups.size());
    size_t size = 0;
    for_each_value(states.data(), states.size(), 1, groups, groups.size(),
                   [&size, state = states.data(), count = counts.data(), group = carrying.data(),
                    carry = carries.data()](size_t to, size_t from) {
                       uint64_t sum = state[to] + uint64_t(count[from]);
                       state[to] = sum;
                       if (sum >> 8) group[size] = to, carry[size++] = sum >> 8 << 8;
                   });
    return nb::make_tuple(array_prefix(carrying, size), array_prefix(carries, size));
}

// Sums wrap around on overflow. Each overflow adds the state's index to one of two lists: the first
// if the sum passed the maximum, and the second if it passed the minimum.
template <class T, class Value>
std::vector<std::vector<size_t>> add_integers(InOut<T> states, In<Row> groups, In<Value> values) {
    std::vector<std::vector<size_t>> wrapped(2);
    auto add = [&wrapped](T& state, T value, size_t index) {
        if (__builtin_expect(__builtin_add_overflow(state, value, &state), 0))
            wrapped[value < 1].push_back(index);
    };
    // The sum of one batch of 32-bit values cannot overflow.
    if (sizeof(Value) == 4 && values.size() == groups.size() && values.size() < no_row &&
        sum_few_groups(
            states.size(), groups, T(0), [value = values.data()](size_t row) { return value[row]; },
            [&, state = states.data()](size_t to, T sum) { add(state[to], sum, to); }))
        return wrapped;
    update(states, groups, values, add);
    return wrapped;
}

template <class Value>
void add_floats(InOut<double> states, In<Row> groups, In<Value> values) {
    if (values.size() == groups.size() &&
        sum_few_groups(
            states.size(), groups, -0.0, [value = values.data()](size_t row) { return value[row]; },
            [state = states.data()](size_t to, double sum) { state[to] += sum; }))
        return;
    update(states, groups, values, [](double& state, double value, size_t) { state += value; });
}

inline __int128 checked_sum(__int128 state, __int128 value) {
    constexpr __int128 root = 10'000'000'000'000'000'000u, limit = root * root;
    // The limit is above 2^126, so the top bits settle nearly every case.
    bool wrapped = __builtin_add_overflow(state, value, &state);
    bool is_large = uint64_t(int64_t(state >> 126) + 1) > 1;
    if (__builtin_expect(wrapped | is_large, 0) && (wrapped || state >= limit || state <= -limit))
        throw std::overflow_error("a sum of decimals has more than 38 digits");
    return state;
}

void add_decimals(InOut<uint64_t> states, In<Row> groups, In<uint64_t> values) {
    update_decimals(states, groups, values,
                    [](__int128 state, __int128 value) { return checked_sum(state, value); });
}

// Adds one 64-bit unscaled value for each row to the decimal states.
void add_unscaled(InOut<uint64_t> states, In<Row> groups, In<int64_t> values) {
    if (values.size() != groups.size()) throw nb::value_error("expected a value for each row");
    auto value = [data = values.data()](size_t row) { return __int128(data[row]); };
    auto add = [state = reinterpret_cast<Decimal128*>(states.data())](size_t to, __int128 sum) {
        state[to] = checked_sum(state[to], sum);
    };
    if (sum_few_groups(states.size() / 2, groups, __int128(0), value, add)) return;
    for_each_value(states.data(), states.size() / 2, sizeof(Decimal128), groups, values.size(),
                   [=](size_t to, size_t from) { add(to, value(from)); });
}

// Orders NaN after all numbers.
template <class T>
bool precedes(T a, T b) {
    return (a < b) | ((b != b) & (a == a));
}

template <class T, class Value = T>
void min_max(InOut<T> states, In<Row> groups, In<Value> values, bool greatest) {
    if (greatest)
        update(states, groups, values,
               [](T& state, T value, size_t) { state = precedes(state, value) ? value : state; });
    else
        update(states, groups, values,
               [](T& state, T value, size_t) { state = precedes(value, state) ? value : state; });
}

void min_max_decimals(InOut<uint64_t> states, In<Row> groups, In<uint64_t> values,
                           bool greatest) {
    update_decimals(states, groups, values, [=](__int128 state, __int128 value) {
        return (state < value) == greatest ? value : state;
    });
}

// Updates the state of a variance: (count, mean, sum of squared deviations). The values are either
// partial states or single numbers. Merging means and deviations avoids the cancellation that a sum
// of squares would suffer.
void add_moments(InOut<double> states, In<Row> groups, In<double> values, bool are_states) {
    const size_t step = are_states ? 3 : 1;
    for_each_value(states.data(), states.size() / 3, 24, groups, values.size() / step,
                   [&](size_t to, size_t from) {
                       double* state = states.data() + 3 * to;
                       const double* value = values.data() + step * from;
                       double count = are_states ? value[0] : 1, old_count = state[0];
                       if (count == 0) return;
                       double delta = value[are_states] - state[1],
                              weight = count / (state[0] += count);
                       state[1] += delta * weight;
                       state[2] +=
                           (are_states ? value[2] : 0) + delta * (delta * (weight * old_count));
                   });
}

// Folds Python objects with `fn`. A group whose number equals the length of `states` is new. Its
// initial state is `start()`, or its first value if `start` is None. Returns how many rows it folded.
//
// `is_full` is asked every few milliseconds, in which `fn` can fill only so much memory.
size_t fold_objects(nb::list states, In<Row> groups, const nb::list& values, nb::handle fn,
                    nb::handle start, nb::handle is_full) {
    using Clock = std::chrono::steady_clock;
    if (values.size() != groups.size()) throw nb::value_error("expected a value for each row");
    auto asked_at = Clock::now();
    for (size_t row = 0; row < groups.size(); ++row) {
        if (row % 32 == 31 && !is_full.is_none() &&
            Clock::now() - asked_at > std::chrono::milliseconds(4)) {
            if (nb::cast<bool>(is_full())) return row;
            asked_at = Clock::now();
        }
        Row group = groups.data()[row];
        nb::object value = checked(Py_XNewRef(PyList_GetItem(values.ptr(), row)));
        if (group == states.size()) {
            states.append(start.is_none() ? value : start());
            if (start.is_none()) continue;
        }
        if (row + prefetch_distance < groups.size())
            __builtin_prefetch(PySequence_Fast_ITEMS(states.ptr()) +
                               groups.data()[row + prefetch_distance]);
        nb::object state = checked(Py_XNewRef(PyList_GetItem(states.ptr(), group)));
        PyObject* arguments[] = {state.ptr(), value.ptr()};
        nb::object next =
            checked_for(value.ptr(), PyObject_Vectorcall(fn.ptr(), arguments, 2, nullptr));
        if (PyList_SetItem(states.ptr(), group, next.release().ptr())) throw nb::python_error();
    }
    return groups.size();
}

PyObject* box(int64_t value) { return PyLong_FromLongLong(value); }
PyObject* box(double value) { return PyFloat_FromDouble(value); }

bool unbox(PyObject* object, int64_t& value) {
    int overflow = 1;
    if (PyLong_CheckExact(object)) value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

bool unbox(PyObject* object, double& value) {
    return PyFloat_CheckExact(object) && (value = PyFloat_AS_DOUBLE(object), true);
}

// Like `fold_objects`, but with unboxed states, of which the first `group_count` are in use. If
// `fn` returns a value that does not fit T, this stops and returns the row, the number of groups so
// far, and that value.
template <class T>
nb::object fold_numbers(InOut<T> states, In<Row> groups, In<T> values, Row group_count,
                        nb::handle fn) {
    const size_t rows = groups.size();
    if (values.size() != rows) throw nb::value_error("expected a value for each row");
    check_groups(groups, states.size());
    for (size_t row = 0; row < rows; ++row) {
        if (row + 16 < rows) __builtin_prefetch(states.data() + groups.data()[row + 16]);
        T& state = states.data()[groups.data()[row]];
        if (groups.data()[row] == group_count) {
            state = values.data()[row];
            ++group_count;
            continue;
        }
        nb::object left = checked(box(state)), right = checked(box(values.data()[row]));
        PyObject* arguments[] = {left.ptr(), right.ptr()};
        nb::object next =
            checked_for(right.ptr(), PyObject_Vectorcall(fn.ptr(), arguments, 2, nullptr));
        if (!unbox(next.ptr(), state)) return nb::make_tuple(row, group_count, next);
    }
    return nb::none();
}

}  // namespace

MRGRAPH_SUBMODULE(accumulate, module) {
    module.def("count", count);
    module.def("count_low_bytes", count_low_bytes);
    module.def("add_low_bytes", add_low_bytes);
    module.def("add_integers", add_integers<int64_t, int64_t>);
    module.def("add_integers", add_integers<int64_t, int32_t>);
    module.def("add_integers", add_integers<uint64_t, uint64_t>);
    module.def("add_floats", add_floats<double>);
    module.def("add_floats", add_floats<float>);
    module.def("add_floats", add_floats<int64_t>);
    module.def("add_floats", add_floats<int32_t>);
    module.def("add_decimals", add_decimals);
    module.def("add_unscaled", add_unscaled);
    module.def("min_max", min_max<int64_t>);
    module.def("min_max", min_max<int64_t, int32_t>);
    module.def("min_max", min_max<uint64_t>);
    module.def("min_max", min_max<double>);
    module.def("min_max_decimals", min_max_decimals);
    module.def("add_moments", add_moments);
    module.def("fold_numbers", fold_numbers<int64_t>);
    module.def("fold_numbers", fold_numbers<double>);
    module.def("fold_objects", fold_objects, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
               nb::arg().none(), nb::arg().none() = nb::none());
}

}  // namespace mrgraph
