// Arithmetic as NCCL's kernels do it: each step is rounded to the type, an average of
// floats scales each input first, and an average of integers divides their wrapped sum.
#include "double.h"

#include <math.h>

static const struct format {
	size_t width;
	bool is_signed;
	int exponent, mantissa; // Bits; 0 for integers.
} formats[ncclNumTypes] = {
	[ncclInt8] = {1, true, 0, 0}, [ncclInt32] = {4, true, 0, 0}, [ncclInt64] = {8, true, 0, 0},
	[ncclUint8] = {1, false, 0, 0}, [ncclUint32] = {4, false, 0, 0}, [ncclUint64] = {8, false, 0, 0},
	[ncclFloat16] = {2, true, 5, 10}, [ncclBfloat16] = {2, true, 8, 7},
	[ncclFloat32] = {4, true, 8, 23}, [ncclFloat64] = {8, true, 11, 52},
	[ncclFloat8e4m3] = {1, true, 4, 3}, [ncclFloat8e5m2] = {1, true, 5, 2},
};

size_t width_of(ncclDataType_t type) { return formats[type].width; }

static int bias(const struct format *f) { return (1 << (f->exponent - 1)) - 1; }

// largest returns the bits of the greatest finite value. E4M3 has no infinity, and one NaN of each sign.
static unsigned largest(const struct format *f) { return f->exponent == 4 ? 0x7e : (((1u << f->exponent) - 1) << f->mantissa) - 1; }

static double decode(const struct format *f, uint64_t bits) {
	if (f->width == 8) return (union { uint64_t bits; double value; }){bits}.value;
	if (f->width == 4) return (union { uint32_t bits; float value; }){bits}.value;
	unsigned sign = 1u << (f->exponent + f->mantissa), magnitude = bits & (sign - 1), one = 1u << f->mantissa, exponent = magnitude / one;
	double value = magnitude <= largest(f) ? ldexp(magnitude % one + (exponent ? one : 0), (int)(exponent ?: 1) - bias(f) - f->mantissa)
		: magnitude % one ? NAN : INFINITY;
	return bits & sign ? -value : value;
}

// encode rounds to the nearest, and ties to even. FP8 saturates.
static uint64_t encode(const struct format *f, double value) {
	if (f->width == 8) return (union { double value; uint64_t bits; }){value}.bits;
	if (f->width == 4) return (union { float value; uint32_t bits; }){value}.bits;
	unsigned sign = 1u << (f->exponent + f->mantissa), most = largest(f) + (f->width > 1);
	if (isnan(value)) return sign - 1;
	int exponent = fmax(logb(fmin(fabs(value), 0x1p200)), 1 - bias(f));
	double magnitude = rint(ldexp(fabs(value), f->mantissa - exponent)) + ((exponent + bias(f) - 1) << f->mantissa);
	return (signbit(value) ? sign : 0) | (unsigned)fmin(magnitude, most);
}

static uint64_t combine_floats(const struct format *f, ncclRedOp_t op, const uint64_t *bits, int ranks) {
	double scale = op == ncclAvg ? decode(f, encode(f, 1.0 / ranks)) : 1, result = 0;
	for (int rank = 0; rank < ranks; rank++) {
		double x = decode(f, bits[rank]);
		if (op == ncclAvg) x = decode(f, encode(f, x * scale));
		if (rank == 0) result = x;
		else result = decode(f, encode(f, op == ncclProd ? result * x : op == ncclMax ? fmax(result, x) : op == ncclMin ? fmin(result, x) : result + x));
	}
	return encode(f, result);
}

static __int128 widen(const struct format *f, uint64_t bits) {
	int unused = 64 - 8 * f->width;
	return f->is_signed ? (__int128)((int64_t)(bits << unused) >> unused) : (__int128)(bits << unused >> unused);
}

static uint64_t combine_integers(const struct format *f, ncclRedOp_t op, const uint64_t *bits, int ranks) {
	uint64_t result = bits[0];
	for (int rank = 1; rank < ranks; rank++) {
		uint64_t x = bits[rank];
		if (op == ncclMax || op == ncclMin) result = (widen(f, x) > widen(f, result)) == (op == ncclMax) ? x : result;
		else result = op == ncclProd ? result * x : result + x;
	}
	return op == ncclAvg ? (uint64_t)(widen(f, result) / ranks) : result;
}

void reduce(char *result, char *const *arrays, int ranks, size_t bytes, ncclDataType_t type, ncclRedOp_t op) {
	const struct format *f = &formats[type];
	uint64_t bits[ranks];
	memset(bits, 0, sizeof bits);
	for (size_t at = 0; at < bytes; at += f->width) {
		for (int rank = 0; rank < ranks; rank++) memcpy(&bits[rank], arrays[rank] + at, f->width);
		uint64_t combined = ranks == 1 ? bits[0] : (f->exponent ? combine_floats : combine_integers)(f, op, bits, ranks);
		memcpy(result + at, &combined, f->width);
	}
}
