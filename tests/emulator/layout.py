"""The memory that Python, the scheduler and translated kernels share.

Device addresses are virtual: `slot << OFFSET_BITS | offset`, one slot per allocation. An overrun
therefore never lands in a neighbour, and a stale pointer finds its slot empty.
"""

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

WARP_SIZE = 32
MAX_THREADS = 1024

OFFSET_BITS = 40
OFFSET_MASK = (1 << OFFSET_BITS) - 1
GLOBAL_SLOTS = 1 << 16
# Far enough apart that a pointer used in the wrong state space finds an empty slot.
SHARED_SLOT = 2 * GLOBAL_SLOTS
LOCAL_SLOT = 3 * GLOBAL_SLOTS + 1
LAST_SLOT = 4 * GLOBAL_SLOTS + 1
WINDOWS = {"shared": SHARED_SLOT << OFFSET_BITS, "local": LOCAL_SLOT << OFFSET_BITS}

# A NaN as float32 and, twice over, as float64; as an index it is far out of bounds.
POISON = 0x7FF5A5CD
EVERY_DEVICE = -1

# Kinds of access, as bits of a set.
READ, WRITE, ATOMIC = 1, 2, 4

# Columns of `slots`. The last four bound the offsets that the latest launch read and wrote.
(
    HOST, SIZE, DEVICE, POISONED, WORD_SHADOW, BYTE_SHADOW, LAST_LAUNCH,
    READ_START, READ_STOP, WRITE_START, WRITE_STOP,
) = range(11)  # fmt: skip
SLOT_WORDS = 16
slots = np.zeros((LAST_SLOT + 1, SLOT_WORDS), np.int64)

# Fields of `state`. The *_START fields are readings of CLOCK: see races.py.
(
    THREAD, BLOCK, THREADS, BLOCKS, CURRENT_DEVICE, LAUNCH, TOUCHED_COUNT, RANDOM, BALLOT,
    CLOCK, LAUNCH_START, BLOCK_START, PHASE_START, WARP_START,
    FAULT, FAULT_LINE, FAULT_THREAD, FAULT_ADDRESS, FAULT_SIZE, FAULT_KIND,
) = range(20)  # fmt: skip
state = np.zeros(20, np.int64)

# Values of state[FAULT].
(
    NO_FAULT, OUT_OF_BOUNDS, MISALIGNED, OTHER_DEVICE, UNINITIALIZED, RACE,
    DIVERGENT_BARRIER, DIVERGENT_WARP, TRAP,
) = range(9)  # fmt: skip

# A thread's frame starts with these words; its registers and local memory follow.
STATUS, MEMBERS, OFFERED = range(3)
FRAME_HEADER = 3

# A status is `PTX line << 32 | resume point << REASON_BITS | reason`; 0 starts the thread.
EXITED, AT_BARRIER, AT_COLLECTIVE, AT_WARP_BARRIER = range(1, 5)
REASON_BITS = 3
REASON_MASK = (1 << REASON_BITS) - 1

parameters = np.zeros(512, np.int64)
exchange = np.zeros(WARP_SIZE, np.int64)  # what each lane offered to the latest collective
touched = np.zeros(GLOBAL_SLOTS + 2, np.int64)  # slots that the launch has accessed
scratch = np.zeros(4, np.int64)  # where a faulting access goes

SLOTS, STATE, PARAMETERS, EXCHANGE, TOUCHED, SCRATCH = (
    array.ctypes.data for array in (slots, state, parameters, exchange, touched, scratch)
)

NATIVE_OPTIONS = {
    "error_model": "numpy",
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
native = njit(**NATIVE_OPTIONS)


def _pointer_cast(element):
    pointer = types.CPointer(element)

    def generate(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return intrinsic(lambda typing_context, address: (pointer(types.int64), generate))


int64_at = _pointer_cast(types.int64)
int32_at = _pointer_cast(types.int32)


@intrinsic
def call_address(typing_context, function, argument):
    """Call the native function `int64(int64)` at an address."""

    def generate(context, builder, signature, arguments):
        word = ir.IntType(64)
        callee = builder.inttoptr(arguments[0], ir.FunctionType(word, [word]).as_pointer())
        return builder.call(callee, [arguments[1]])

    return types.int64(types.int64, types.int64), generate
