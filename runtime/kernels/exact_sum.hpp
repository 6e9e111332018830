// A sum of doubles that has no rounding error, and so does not depend on the order of its terms.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace mrgraph {

// Holds the finite terms as one long two's complement integer, in units of the smallest double, and
// counts the others. Subtracting a term therefore leaves no trace of it.
class ExactSum {
    static constexpr int limb_count = 35;
    enum Count { nans, positive_infinities, negative_infinities, count_kinds };

public:
    // The length of the stored form: the counts, and then signed digits in base 2**32. Adding two
    // stored forms element by element adds their sums.
    static constexpr size_t stored_size = count_kinds + 2 * limb_count;

    explicit ExactSum(const int64_t* stored) {
        std::copy_n(stored, count_kinds, counts_);
        const int64_t* digits = stored + count_kinds;
        __int128 carry = 0;
        for (int at = 0; at < limb_count; ++at, carry >>= 64) {
            carry += digits[2 * at] + digits[2 * at + 1] * (__int128(1) << 32);
            limbs_[at] = uint64_t(carry);
        }
        trim();
    }

    void store(int64_t* stored) const {
        std::copy_n(counts_, count_kinds, stored);
        int64_t* digits = stored + count_kinds;
        for (int at = 0; at < limb_count; ++at) {
            uint64_t limb = at < low_ || low_ == high_ ? 0 : at < high_ ? limbs_[at] : top_sign();
            digits[2 * at] = uint32_t(limb), digits[2 * at + 1] = limb >> 32;
        }
    }

    void clear() {
        low_ = high_ = 0;
        std::fill_n(counts_, count_kinds, 0);
    }

    // Adds the value if `sign` is 1, and takes it out again if `sign` is -1.
    void add(double value, int sign = 1) {
        uint64_t bits;
        std::memcpy(&bits, &value, sizeof bits);
        int exponent = bits >> 52 & 0x7FF;
        if (exponent == 0x7FF) {
            counts_[value > 0 ? positive_infinities : value < 0 ? negative_infinities : nans] +=
                sign;
            return;
        }
        if (value == 0) return;
        int64_t mantissa = (bits & ((uint64_t(1) << 52) - 1)) | uint64_t(exponent > 0) << 52;
        mantissa *= sign * (int64_t(bits) >> 63 | 1);
        unsigned shift = std::max(exponent - 1, 0);
        int at = shift / 64;
        if (!(++additions_ & 255)) trim();
        // The limb above a term's two takes the carries, so the sum cannot overflow.
        if (at < low_ || at + 3 > high_) widen(at, at + 3);
        __int128 carry = __int128(static_cast<unsigned __int128>(mantissa) << shift % 64);
        for (; at < high_; ++at, carry >>= 64) {
            carry += limbs_[at];
            limbs_[at] = uint64_t(carry);
        }
    }

    // Rounds the sum to the nearest double and divides it. Only the quotient can overflow.
    double divided_by(double divisor) const {
        if (counts_[nans] | counts_[positive_infinities] | counts_[negative_infinities])
            return non_finite();
        if (low_ == high_) return 0;
        int top = significant_limb();
        uint64_t upper = limbs_[top], lower = top > low_ ? limbs_[top - 1] : 0;
        int spare = __builtin_clrsbll(int64_t(upper));
        uint64_t leading = upper << spare | lower >> 1 >> (63 - spare), rest = lower << spare;
        for (int at = low_; at < top - 1; ++at) rest |= limbs_[at];
        // The lowest bit stands for all that follow it, which makes the conversion round correctly.
        double quotient = double(int64_t(leading | (rest != 0))) / divisor;
        return scaled(quotient, 64 * top - spare - 1074);
    }

private:
    static uint64_t sign_of(uint64_t limb) { return int64_t(limb) >> 63; }
    uint64_t top_sign() const { return sign_of(limbs_[high_ - 1]); }

    static double scaled(double value, int exponent) {
        if (exponent < -1022 || exponent > 1023) return std::ldexp(value, exponent);
        uint64_t bits = uint64_t(exponent + 1023) << 52;
        double power;
        std::memcpy(&power, &bits, sizeof power);
        return value * power;
    }

    double non_finite() const {
        using Limits = std::numeric_limits<double>;
        if (counts_[nans] || (counts_[positive_infinities] && counts_[negative_infinities]))
            return Limits::quiet_NaN();
        return counts_[positive_infinities] ? Limits::infinity() : -Limits::infinity();
    }

    // Returns the highest limb that is more than an extension of the sign of the limb below it.
    int significant_limb() const {
        int top = high_ - 1;
        while (top > low_ && limbs_[top] == sign_of(limbs_[top - 1])) --top;
        return top;
    }

    void widen(int low, int high) {
        if (low_ == high_) limbs_[low] = 0, low_ = low, high_ = low + 1;
        while (low_ > low) limbs_[--low_] = 0;
        for (uint64_t sign = top_sign(); high_ < high;) limbs_[high_++] = sign;
    }

    // Narrows the range of limbs, so that a huge or tiny term does not slow down all later ones.
    // One limb stays above the significant ones, for carries.
    void trim() {
        while (low_ < high_ && !limbs_[low_]) ++low_;
        if (low_ < high_) high_ = std::min(high_, significant_limb() + 2);
    }

    // Only the limbs from `low_` up to `high_` are in use. Lower ones count as zero, and higher
    // ones as an extension of the sign.
    uint64_t limbs_[limb_count];
    int low_ = 0, high_ = limb_count;
    unsigned additions_ = 0;
    int64_t counts_[count_kinds];
};

}  // namespace mrgraph
