"""PTX instructions that compute one value from their sources: one table line each.

Each takes a `Builder` that knows the instruction's type, then the sources as LLVM values.
"""

from functools import partial

from llvmlite import ir

from .parser import type_bits

INT1, INT32, INT64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}
ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def llvm_type(name):
    return FLOATS[type_bits(name)] if name[0] == "f" else ir.IntType(type_bits(name))


class Builder(ir.IRBuilder):
    """An IR builder with helpers that follow the current instruction's width and signedness."""

    bits = 64
    signed = False

    def use_type(self, name):
        self.bits, self.signed = type_bits(name), name[0] == "s"

    def resize(self, value, bits, signed=False):
        if bits < value.type.width:
            return self.trunc(value, ir.IntType(bits))
        return (self.sext if signed else self.zext)(value, ir.IntType(bits))

    def widen(self, value):
        return self.resize(value, 2 * self.bits, self.signed)

    def as_integer(self, value):
        if isinstance(value.type, ir.IntType):
            return value
        return self.bitcast(value, INT32 if value.type == FLOATS[32] else INT64)

    def compare(self, operator, left, right):
        return (self.icmp_signed if self.signed else self.icmp_unsigned)(operator, left, right)

    def intrinsic(self, name, *values, result=None):
        overloads = [values[0].type] if result is None else [result, values[0].type]
        signature = ir.FunctionType(overloads[0], [value.type for value in values])
        return self.call(
            self.module.declare_intrinsic(f"llvm.{name}", overloads, signature), values
        )


def shift(build, value, amount, *, left):
    """Amounts of the width or more shift everything out, where x86 would wrap them."""
    last = amount.type(build.bits - 1)
    clamped = build.resize(build.intrinsic("umin", amount, last), build.bits)
    if build.signed and not left:
        return build.ashr(value, clamped)
    shifted = (build.shl if left else build.lshr)(value, clamped)
    return build.select(build.icmp_unsigned(">", amount, last), value.type(0), shifted)


def funnel_shift(build, low, high, amount, *, left, clamp):
    amount = build.intrinsic("umin", amount, INT32(32)) if clamp else build.and_(amount, INT32(31))
    pair, amount = _concatenate(build, low, high), build.resize(amount, 64)
    return build.lshr(build.shl(pair, amount), INT64(32)) if left else build.lshr(pair, amount)


def _concatenate(build, low, high):
    return build.or_(build.resize(low, 64), build.shl(build.resize(high, 64), INT64(32)))


def multiply_wide(build, a, b):
    return build.mul(build.widen(a), build.widen(b))


def multiply_high(build, a, b):
    product = multiply_wide(build, a, b)
    return build.trunc(build.lshr(product, product.type(build.bits)), a.type)


def divide(build, a, b, *, remainder):
    """A GPU does not trap: a zero divisor gives an unspecified value, here all ones."""
    by_zero = build.compare("==", b, b.type(0))
    negates = build.compare("==", b, b.type(-1)) if build.signed else INT1(0)
    divisor = build.select(build.or_(by_zero, negates), b.type(1), b)
    if remainder:
        result = (build.srem if build.signed else build.urem)(a, divisor)
    else:
        quotient = (build.sdiv if build.signed else build.udiv)(a, divisor)
        result = build.select(negates, build.neg(a), quotient)
    return build.select(by_zero, a.type(-1), result)


def _low_byte(build, value):
    return build.and_(value, value.type(255))


def _low_ones(build, count):
    return build.not_(shift(build, ir.IntType(build.bits)(-1), count, left=True))


def extract_field(build, value, start, length):
    length = _low_byte(build, length)
    mask = _low_ones(build, length)
    shifted = shift(build, value, _low_byte(build, start), left=False)
    field = build.and_(shifted, mask)
    if not build.signed:
        return field
    top = shift(build, shifted, build.sub(length, length.type(1)), left=False)
    negative = build.and_(build.trunc(top, INT1), build.compare("!=", length, length.type(0)))
    return build.select(negative, build.or_(field, build.not_(mask)), field)


def insert_field(build, field, value, start, length):
    start = _low_byte(build, start)
    mask = shift(build, _low_ones(build, _low_byte(build, length)), start, left=True)
    field = build.and_(shift(build, field, start, left=True), mask)
    return build.or_(field, build.and_(value, build.not_(mask)))


def permute_bytes(build, low, high, selectors):
    pair, result = _concatenate(build, low, high), INT32(0)
    for position in range(4):
        if isinstance(selectors, ir.Constant):
            selector = selectors.constant >> 4 * position
            start, sign_only = INT64(8 * (selector & 7)), INT1(selector >> 3 & 1)
        else:
            selector = build.lshr(build.resize(selectors, 64), INT64(4 * position))
            start = build.shl(build.and_(selector, INT64(7)), INT64(3))
            sign_only = build.trunc(build.lshr(selector, INT64(3)), INT1)
        byte = build.resize(build.lshr(pair, start), 8)
        byte = build.select(sign_only, build.ashr(byte, byte.type(7)), byte)
        result = build.or_(result, build.shl(build.resize(byte, 32), INT32(8 * position)))
    return result


def float_extreme(build, a, b, *, operator):
    """A NaN loses to a number, and -0 is below +0."""
    merge = build.or_ if operator == "<" else build.and_
    tie = build.bitcast(merge(build.as_integer(a), build.as_integer(b)), a.type)
    first = build.or_(build.fcmp_ordered(operator, a, b), build.fcmp_unordered("uno", b, b))
    return build.select(build.fcmp_ordered("==", a, b), tie, build.select(first, a, b))


def convert(build, value, target, source, modifiers):
    """`cvt`. Returns None for a form that is not implemented."""
    result, signed = llvm_type(target), target[0] == "s"
    rounding = ROUNDINGS.get(modifiers.removesuffix(".sat"))
    if source[0] != "f":
        if target[0] == "f":
            to_float = build.sitofp if source[0] == "s" else build.uitofp
            return to_float(value, result) if modifiers == "rn" else None
        value = build.resize(value, 128 if modifiers else result.width, source[0] == "s")
        if modifiers == "sat":
            highest = (1 << result.width - signed) - 1
            value = build.intrinsic("smin", value, value.type(highest))
            value = build.intrinsic("smax", value, value.type(~highest if signed else 0))
        return build.resize(value, result.width) if modifiers in ("", "sat") else None
    if target[0] == "f":
        if target == source and modifiers in ROUNDINGS:
            return build.intrinsic(rounding, value)
        resize = {("f64", ""): build.fpext, ("f32", "rn"): build.fptrunc}.get((target, modifiers))
        return resize and resize(value, result)
    if rounding is None:
        return None
    saturate = "fptosi.sat" if signed else "fptoui.sat"
    integer = build.intrinsic(saturate, build.intrinsic(rounding, value), result=result)
    # NaN gives the top bit alone if either type has 64 bits, and zero otherwise.
    from_nan = 1 << result.width - 1 if source == "f64" or result.width == 64 else 0
    return build.select(build.fcmp_unordered("uno", value, value), result(from_nan), integer)


def _intrinsic(name, *extra):
    return lambda build, *values: build.intrinsic(name, *values, *extra)


def _comparison(method, operator):
    return lambda build, a, b: method(build, operator, a, b)


def _select(build, a, b, condition):
    return build.select(build.resize(build.as_integer(condition), 1), a, b)


ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNSIGNED_ORDERS = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}

INTEGER = {
    "add": Builder.add,
    "sub": Builder.sub,
    "neg": Builder.neg,
    "abs": _intrinsic("abs", INT1(0)),
    "mul.lo": Builder.mul,
    "mul.hi": multiply_high,
    "mul.wide": multiply_wide,
    "mad.lo": lambda build, a, b, c: build.add(build.mul(a, b), c),
    "mad.hi": lambda build, a, b, c: build.add(multiply_high(build, a, b), c),
    "mad.wide": lambda build, a, b, c: build.add(multiply_wide(build, a, b), c),
    "div": partial(divide, remainder=False),
    "rem": partial(divide, remainder=True),
    "min": lambda build, a, b: build.select(build.compare("<", a, b), a, b),
    "max": lambda build, a, b: build.select(build.compare(">", a, b), a, b),
    "and": Builder.and_,
    "or": Builder.or_,
    "xor": Builder.xor,
    "not": Builder.not_,
    "shl": partial(shift, left=True),
    "shr": partial(shift, left=False),
    "shf.l.wrap": partial(funnel_shift, left=True, clamp=False),
    "shf.l.clamp": partial(funnel_shift, left=True, clamp=True),
    "shf.r.wrap": partial(funnel_shift, left=False, clamp=False),
    "shf.r.clamp": partial(funnel_shift, left=False, clamp=True),
    "bfe": extract_field,
    "bfi": insert_field,
    "prmt": permute_bytes,
    "popc": _intrinsic("ctpop"),
    "clz": _intrinsic("ctlz", INT1(0)),
    "brev": _intrinsic("bitreverse"),
    "selp": _select,
    **{
        f"setp.{name}": _comparison(Builder.compare, operator)
        for name, operator in (ORDERS | UNSIGNED_ORDERS).items()
    },
}

# Forms without `.rn`, and `.approx` ones, are left out on purpose: the driver may fuse the first
# into multiply-adds and the second vary by card, so neither has one right answer.
FLOAT = {
    "add.rn": Builder.fadd,
    "sub.rn": Builder.fsub,
    "mul.rn": Builder.fmul,
    "div.rn": Builder.fdiv,
    "fma.rn": _intrinsic("fma"),
    "rcp.rn": lambda build, a: build.fdiv(a.type(1.0), a),
    "sqrt.rn": _intrinsic("sqrt"),
    "neg": Builder.fneg,
    "abs": _intrinsic("fabs"),
    "copysign": lambda build, sign, magnitude: build.intrinsic("copysign", magnitude, sign),
    "min": partial(float_extreme, operator="<"),
    "max": partial(float_extreme, operator=">"),
    "selp": _select,
    "setp.num": _comparison(Builder.fcmp_ordered, "ord"),
    "setp.nan": _comparison(Builder.fcmp_unordered, "uno"),
    **{f"setp.{name}": _comparison(Builder.fcmp_ordered, sign) for name, sign in ORDERS.items()},
    **{f"setp.{name}u": _comparison(Builder.fcmp_unordered, sign) for name, sign in ORDERS.items()},
}

# What `atom` and `red` store, given the old value and their sources.
ATOMIC_UPDATES = {
    **{name: INTEGER[name] for name in ("add", "min", "max", "and", "or", "xor")},
    "exch": lambda build, old, new: new,
    "cas": lambda build, old, wanted, new: build.select(build.compare("==", old, wanted), new, old),
}
