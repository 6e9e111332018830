// The mathematical functions of compiled code.
//
// CPython passes finite arguments straight to the C library, so these give its bits. Compiled code
// asks CPython whenever a result is not finite. The names hide the functions from LLVM, which would
// otherwise rewrite calls of them.
#include <cmath>
#include <limits>

#include "jit_types.hpp"

namespace mrgraph::jit {
namespace {

#define EXPORT_UNARY(name) \
    static const Export export_##name("math_" #name, +[](double x) { return std::name(x); })
#define EXPORT_BINARY(name)            \
    static const Export export_##name( \
        "math_" #name, +[](double x, double y) { return std::name(x, y); })

EXPORT_UNARY(acos);
EXPORT_UNARY(acosh);
EXPORT_UNARY(asin);
EXPORT_UNARY(asinh);
EXPORT_UNARY(atan);
EXPORT_UNARY(atanh);
EXPORT_UNARY(cbrt);
EXPORT_UNARY(cos);
EXPORT_UNARY(cosh);
EXPORT_UNARY(erf);
EXPORT_UNARY(erfc);
EXPORT_UNARY(exp);
EXPORT_UNARY(exp2);
EXPORT_UNARY(expm1);
EXPORT_UNARY(log);
EXPORT_UNARY(log10);
EXPORT_UNARY(log1p);
EXPORT_UNARY(log2);
EXPORT_UNARY(sin);
EXPORT_UNARY(sinh);
EXPORT_UNARY(tan);
EXPORT_UNARY(tanh);
EXPORT_BINARY(atan2);
EXPORT_BINARY(fmod);
EXPORT_BINARY(pow);

// Returns the correctly rounded length of a vector, which is what `math.hypot` gives unless the
// length lies very near the middle between two doubles. Then, or at an extreme size, it returns
// NaN.
double math_norm(const double* coordinates, int64_t count) {
    long double squares = 0;
    for (int64_t at = 0; at < count; ++at)
        squares += static_cast<long double>(coordinates[at]) * coordinates[at];
    long double length = std::sqrt(squares);
    long double error = length * (count + 4) * std::numeric_limits<long double>::epsilon();
    double low = length - error, high = length + error;
    return low == high && (squares == 0 || (low > 1e-150 && low < 1e150)) ? low : NAN;
}

// `exponent` is not negative.
int64_t int_power(Context* context, int64_t base, int64_t exponent) {
    for (int64_t result = 1;;) {
        if (exponent & 1 && __builtin_mul_overflow(result, base, &result)) fall_back(context);
        if (!(exponent >>= 1)) return result;
        if (__builtin_mul_overflow(base, base, &base)) fall_back(context);
    }
}

// All three are positive or zero, and `modulus` is not zero.
int64_t int_power_modulo(int64_t base, int64_t exponent, int64_t modulus) {
    auto times = [&](int64_t a, int64_t b) { return int64_t(__int128(a) * b % modulus); };
    int64_t result = 1 % modulus;
    for (; exponent; exponent >>= 1, base = times(base, base))
        if (exponent & 1) result = times(result, base);
    return result;
}

MRGRAPH_EXPORT(math_norm);
MRGRAPH_EXPORT(int_power);
MRGRAPH_EXPORT(int_power_modulo);

}  // namespace
}  // namespace mrgraph::jit
