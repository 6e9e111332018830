// Runs a compiled function over the rows of a batch.
//
// The loop runs on a fiber. It suspends itself when its output is full, and at short intervals, so
// that Python can handle signals and run other threads even if a record never ends.
#include <setjmp.h>

#include <chrono>

#include "jit_fiber.hpp"
#include "jit_input.hpp"
#include "jit_output.hpp"
#include "jit_state_text.hpp"

namespace mrgraph::jit {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto time_slice = std::chrono::milliseconds(20);

// The numbers are those of `Pause` in `runtime/jit/executables.py`.
enum class Pause { finished, between_records, output_full, within_record, fell_back, failed };

// `state` is a group's state in a fold, and `is_new` says that the group has none yet.
using Entry = void (*)(Context*, const Word* record, Word* state, int64_t is_new);

// The arena holds the captured values, and above them the values of the current record. One thread
// at a time may use a runner.
class Runner : public ObjectContext {
public:
    Runner(uintptr_t entry, const nb::list& descriptors, nb::tuple objects, const char* outputs,
           size_t arena_bytes, size_t batch_rows, size_t batch_bytes, int64_t max_depth)
        : entry_(reinterpret_cast<Entry>(entry)),
          arena_(arena_bytes + 2 * padding),
          batch_rows_(batch_rows),
          batch_bytes_(batch_bytes),
          max_depth_(max_depth) {
        types.resize(descriptors.size());
        for (size_t number = 0; number < types.size(); ++number) {
            nb::object descriptor = descriptors[number];
            Type& type = types[number] = {Kind(nb::cast<int>(descriptor[0])),
                                          nb::cast<size_t>(descriptor[1]),
                                          descriptor[2],
                                          descriptor[3],
                                          {}};
            for (nb::handle child : descriptor[4])
                type.children.push_back(&types.at(nb::cast<size_t>(child)));
        }
        constants = std::move(objects);
        // A record that begins in a batch has as many rows again before it must be split.
        for (; *outputs; ++outputs)
            buffers_.push_back(outputs_.emplace_back(*outputs, 2 * batch_rows).buffers(0));
        columns = buffers_.data();
        top = record_start_ = high_water_ = arena_.begin() + padding;
        limit = arena_.end() - padding;
    }

    static Runner& of(Context* context) { return *static_cast<Runner*>(context); }

    // Copies the captured values. Returns their bytes, or -1 if one has another type, or -2 if they
    // do not leave `record_bytes` of the arena free.
    int64_t capture(const nb::list& values, const nb::list& type_numbers, size_t record_bytes) {
        std::vector<const Type*> value_types;
        size_t width = 0;
        for (nb::handle number : type_numbers)
            width += value_types.emplace_back(&types.at(nb::cast<size_t>(number)))->width;
        if (values.size() != value_types.size()) throw nb::value_error("expected a type for each");
        top = arena_.begin() + padding, limit = arena_.end() - padding - record_bytes / 8 * 8;
        if (limit < top) throw nb::value_error("the arena is too small");
        volatile bool is_other_type = false;
        bool fits = attempt([&] {
            Word* words = allocate<Word>(this, width);
            captured = words;
            for (size_t at = 0; at < value_types.size(); words += value_types[at++]->width)
                if (!unbox(this, *value_types[at], PyList_GET_ITEM(values.ptr(), at), words))
                    return is_other_type = true, false;
            return true;
        });
        captured_objects_ = std::exchange(held, nb::list());
        max_unreleased_bytes = 2 * record_bytes;
        record_start_ = top, limit = top + record_bytes / 8 * 8;
        return fits ? top - arena_.begin() : is_other_type ? -1 : -2;
    }

    // Starts on a batch. `record` has the words of a row that no column sets.
    void start(const nb::list& leaves, In<Word> record, size_t row_count, bool stops_at_fallback) {
        stops_at_fallback_ = stops_at_fallback;
        inputs_.clear();
        for (nb::handle leaf : leaves)
            inputs_.emplace_back(*this, nb::cast<nb::tuple>(leaf), row_count);
        record_.assign(record.data(), record.data() + record.size());
        row_ = 0, row_count_ = row_count, rows = 0, states_ = {};
        record_first_output_ = record_outputs_taken_ = 0;
        for (OutputColumn& column : outputs_) column.truncate(0);
        fallbacks_.clear();
        fiber_.restart([](void* self) { static_cast<Runner*>(self)->run_chain(); }, this);
    }

    // Folds the rows of the batch from `row` on into `states`, of which `known` are in use. The
    // fold ends at a row that falls back.
    void fold(InOut<Word> states, size_t type, InOut<Word> text, In<Row> groups, size_t known,
              size_t row) {
        if (groups.size() != row_count_) throw nb::value_error("expected a group for each row");
        states_ = states, state_type_ = &types.at(type), state_text_ = StateText(text);
        groups_ = groups, group_count_ = known, row_ = row, is_text_full_ = false;
        new_state_.resize(state_type_->width);
        fiber_.restart([](void* self) { static_cast<Runner*>(self)->run_fold(); }, this);
    }

    int resume() {
        deadline_ = Clock::now() + time_slice;
        row_limit = 2 * batch_rows_, is_batch_full_ = false;
        fiber_.resume();
        if (pause_ == Pause::failed) throw nb::python_error();
        return int(pause_);
    }

    // Returns the number of rows, the columns, and the records that fell back since the last call.
    nb::tuple take_output() {
        nb::list taken;
        for (size_t column = 0; column < outputs_.size(); ++column) {
            taken.append(outputs_[column].take(rows));
            buffers_[column] = outputs_[column].buffers(batch_bytes_);
        }
        record_outputs_taken_ += rows - record_first_output_;
        record_first_output_ = boxed_bytes = 0;
        if (!holds_output) unreleased_bytes = 0;
        return nb::make_tuple(std::exchange(rows, 0), taken, std::exchange(fallbacks_, nb::list()));
    }

    // Drops the batch, and returns to the system the memory that a large record has used.
    void finish() {
        inputs_.clear(), held.clear();
        states_ = {}, groups_ = {}, state_text_ = {};
        char* kept = record_start_ + batch_bytes_;
        if (std::exchange(high_water_, record_start_) > kept) arena_.release_from(kept);
    }

    size_t row() const { return row_; }
    bool was_reading() const { return step < 0; }
    bool is_text_full() const { return is_text_full_; }
    size_t group_count() const { return group_count_; }

    // Converts objects to rows of words. Returns false if one of them does not have the type. Only
    // text that `text` has room for outlasts the call.
    bool unbox_rows(const nb::list& values, size_t type_number, InOut<Word> words,
                    InOut<Word> text) {
        StateText kept(text);
        is_text_full_ = false;
        const Type& type = types.at(type_number);
        if (words.size() != values.size() * type.width) throw nb::value_error("wrong size");
        return attempt([&] {
            for (size_t at = 0; at < values.size(); ++at) {
                start_record();
                Word* out = words.data() + at * type.width;
                if (!unbox(this, type, PyList_GET_ITEM(values.ptr(), at), out)) return false;
                if (kept && (is_text_full_ = !kept.keep(&type, out))) return false;
            }
            return true;
        });
    }

    nb::list box_rows(In<Word> words, size_t type_number, size_t count) {
        const Type& type = types.at(type_number);
        if (words.size() != count * type.width) throw nb::value_error("wrong size");
        nb::list values;
        size_t max_bytes = std::exchange(max_unreleased_bytes, SIZE_MAX);
        for (size_t at = 0; at < count; ++at)
            values.append(checked(box(this, type, words.data() + at * type.width, false)));
        max_unreleased_bytes = max_bytes;
        return values;
    }

    // Moves the text of rows of words to another array, which must have room for it.
    void move_text(InOut<Word> words, size_t type_number, InOut<Word> text) {
        const Type& type = types.at(type_number);
        StateText kept(text);
        for (size_t at = 0; kept && at + type.width <= words.size(); at += type.width)
            if (!kept.keep(&type, words.data() + at)) throw nb::value_error("the array is full");
    }

    // The rest is called on the fiber.

    [[noreturn]] void leave_record() { _longjmp(jump_, 1); }

    void pause(Pause reason) { pause_ = reason, fiber_.suspend(); }

    void poll() {
        high_water_ = std::max(high_water_, top);
        if (Clock::now() < deadline_) return;
        // Output that is ready is passed on, since it may be all that the job wants.
        pause(rows || fallbacks_.size() ? Pause::output_full : Pause::within_record);
        is_batch_full_ = true;
    }

    void enter_recursion(int64_t depth) {
        if (depth > max_depth_ || fiber_.unused_stack() < Fiber::stack_size / 2) leave_record();
        if (++calls_ % 256 == 0) poll();
    }

    void append_text(size_t column, Text text) {
        size_t bytes = outputs_[column].append_text(rows, text);
        buffers_[column] = outputs_[column].buffers(batch_bytes_);
        if (!bytes) leave_record();
        limit_batch(bytes);
    }

    void append_object(size_t column, size_t type, const Word* words) {
        if (!outputs_[column].append_object(box(this, types[type], words, true))) leave_record();
        limit_batch(boxed_bytes);
    }

private:
    void limit_batch(size_t bytes) {
        if (bytes <= batch_bytes_) return;
        is_batch_full_ = true;
        if (bytes > 2 * batch_bytes_) row_limit = 0;
    }

    // Returns false, or throws, if `action` falls back.
    template <class Action>
    bool attempt(Action action) {
        if (!_setjmp(jump_)) return action();
        if (!clear_error()) throw nb::python_error();
        return false;
    }

    // The interpreter meets these errors again when it redoes the record. Any other one comes from
    // a signal handler, and must not be lost.
    static bool clear_error() {
        for (PyObject* kind :
             {PyExc_ValueError, PyExc_TypeError, PyExc_ArithmeticError, PyExc_LookupError,
              PyExc_AttributeError, PyExc_MemoryError, PyExc_RecursionError, PyExc_BufferError})
            if (PyErr_ExceptionMatches(kind)) PyErr_Clear();
        return !PyErr_Occurred();
    }

    void start_record() {
        high_water_ = std::max(high_water_, top);
        top = record_start_, step = -1;
        unreleased_bytes = 0, holds_output = false;
        if (PyList_GET_SIZE(held.ptr())) PyList_SetSlice(held.ptr(), 0, PY_SSIZE_T_MAX, nullptr);
    }

    void read_record() {
        start_record();
        for (const InputColumn& column : inputs_)
            if (!column.read(this, row_, record_.data())) leave_record();
    }

    // Reading the clock takes as long as a simple record.
    bool is_time_up() { return row_ % 64 == 0 && Clock::now() > deadline_; }

    void run_chain() {
        if (_setjmp(jump_)) {
            if (!clear_error() || !note_fallback()) return void(pause_ = Pause::failed);
            ++row_;
            if (stops_at_fallback_) row_count_ = row_;
        }
        chain_loop();
        high_water_ = std::max(high_water_, top);
        pause_ = Pause::finished;
    }

    __attribute__((noinline)) void chain_loop() {
        for (; row_ < row_count_; ++row_) {
            if (size_t(rows) >= batch_rows_ || is_batch_full_ || is_time_up())
                pause(Pause::between_records);
            record_first_output_ = rows, record_outputs_taken_ = 0;
            read_record();
            entry_(this, record_.data(), nullptr, 0);
        }
    }

    // Drops the record's output, and notes `Fallback` of `runtime/jit/redo.py`.
    bool note_fallback() {
        rows = record_first_output_;
        for (OutputColumn& column : outputs_) column.truncate(rows);
        PyObject* note = Py_BuildValue("nnnn", row_, rows, record_outputs_taken_, step);
        bool is_added = note && !PyList_Append(fallbacks_.ptr(), note);
        Py_XDECREF(note);
        return is_added;
    }

    void run_fold() {
        if (_setjmp(jump_)) return void(pause_ = clear_error() ? Pause::fell_back : Pause::failed);
        auto is_plain = [](const InputColumn& column) { return column.is_plain(); };
        bool are_plain = !state_text_ && std::all_of(inputs_.begin(), inputs_.end(), is_plain);
        are_plain ? fold_loop<true>() : fold_loop<false>();
        pause_ = Pause::finished;
    }

    // With `are_plain`, every column is just words.
    template <bool are_plain>
    __attribute__((noinline)) void fold_loop() {
        constexpr size_t prefetch_distance = 32, rows_per_step = 1024;
        const Row* groups = groups_.data();
        const size_t width = state_type_->width, count = row_count_;
        const size_t capacity = width ? states_.size() / width : SIZE_MAX;
        const InputColumn *first = inputs_.data(), *last = first + inputs_.size();
        Word *states = states_.data(), *record = record_.data();
        const Entry entry = entry_;
        while (row_ < count) {
            if (Clock::now() > deadline_) pause(Pause::between_records);
            start_record();
            size_t known = group_count_;
            for (size_t row = row_, stop = std::min(row + rows_per_step, count); row < stop;
                 row_ = ++row) {
                __builtin_prefetch(states +
                                   groups[std::min(row + prefetch_distance, count - 1)] * width);
                size_t group = groups[row];
                if (group > known || group >= capacity) leave_record();
                if constexpr (are_plain) {
                    top = record_start_;
                    for (auto column = first; column < last; ++column)
                        column->read_plain(row, record);
                } else {
                    read_record();
                }
                if (!are_plain && state_text_)
                    fold_with_text(states + group * width, group == known);
                else
                    entry(this, record, states + group * width, group == known);
                group_count_ = known += group == known;
            }
        }
    }

    // The state is replaced only once its new text has been kept.
    void fold_with_text(Word* state, bool is_new) {
        std::copy_n(state, new_state_.size(), new_state_.data());
        entry_(this, record_.data(), new_state_.data(), is_new);
        if ((is_text_full_ = !state_text_.keep(state_type_, new_state_.data()))) leave_record();
        std::copy(new_state_.begin(), new_state_.end(), state);
    }

    Entry entry_;
    Mapping arena_;
    char *record_start_, *high_water_;
    nb::list captured_objects_;
    size_t batch_rows_, batch_bytes_;
    int64_t max_depth_;

    Fiber fiber_;
    jmp_buf jump_;
    Pause pause_ = Pause::finished;
    Clock::time_point deadline_;
    size_t calls_ = 0;

    std::vector<InputColumn> inputs_;
    std::vector<Word> record_;
    size_t row_ = 0, row_count_ = 0;

    std::vector<OutputColumn> outputs_;
    std::vector<ColumnBuffers> buffers_;
    nb::list fallbacks_;
    size_t record_first_output_ = 0, record_outputs_taken_ = 0;
    bool is_batch_full_ = false, stops_at_fallback_ = false;

    InOut<Word> states_;
    In<Row> groups_;
    StateText state_text_;
    const Type* state_type_ = nullptr;
    std::vector<Word> new_state_;
    size_t group_count_ = 0;
    bool is_text_full_ = false;
};

void poll(Context* context) { Runner::of(context).poll(); }
void enter_recursion(Context* context, int64_t depth) {
    Runner::of(context).enter_recursion(depth);
}
void output_full(Context* context) { Runner::of(context).pause(Pause::output_full); }

void output_text(Context* context, int64_t column, const char* data, int64_t meta) {
    Runner::of(context).append_text(column, {data, meta});
}

void output_object(Context* context, int64_t column, int64_t type, const Word* words) {
    Runner::of(context).append_object(column, type, words);
}

MRGRAPH_EXPORT(fall_back);
MRGRAPH_EXPORT(poll);
MRGRAPH_EXPORT(enter_recursion);
MRGRAPH_EXPORT(output_full);
MRGRAPH_EXPORT(output_text);
MRGRAPH_EXPORT(output_object);

struct Exported {
    const char* name;
    uintptr_t address;
    std::string signature;
};

// The list is written only while the library loads.
std::vector<Exported>& exported() {
    static std::vector<Exported> functions;
    return functions;
}

}  // namespace

void fall_back(Context* context) { Runner::of(context).leave_record(); }

void Export::add(const char* name, uintptr_t address, std::string signature) {
    exported().push_back({name, address, std::move(signature)});
}

}  // namespace mrgraph::jit

namespace mrgraph {

MRGRAPH_SUBMODULE(jit, module) {
    using jit::Runner;
    module.def("functions", [] {
        nb::dict functions;
        for (const auto& [name, address, signature] : jit::exported())
            functions[name] = nb::make_tuple(address, signature.c_str());
        return functions;
    });
    nb::class_<Runner>(module, "Runner")
        .def(nb::init<uintptr_t, const nb::list&, nb::tuple, const char*, size_t, size_t, size_t,
                      int64_t>())
        .def("capture", &Runner::capture)
        .def("start", &Runner::start)
        .def("fold", &Runner::fold)
        .def("resume", &Runner::resume)
        .def("take_output", &Runner::take_output)
        .def("finish", &Runner::finish)
        .def("unbox_rows", &Runner::unbox_rows)
        .def("move_text", &Runner::move_text)
        .def("box_rows", &Runner::box_rows)
        .def_prop_ro("was_reading", &Runner::was_reading)
        .def_prop_ro("is_text_full", &Runner::is_text_full)
        .def_prop_ro("row", &Runner::row)
        .def_prop_ro("group_count", &Runner::group_count);
}

}  // namespace mrgraph
