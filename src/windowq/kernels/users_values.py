"""What a compiled loop needs to handle values of whatever type the user's functions choose."""

from typing import Any

from numba import literal_unroll, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from windowq.core.arrays import Floats


def store(observation: Any, readings: Floats, row: Any) -> Any:
    """Copy an observation's entries as far as they fit, and return their number. Kernels only."""
    raise NotImplementedError


@overload(store, strict=False, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _choose_store(observation: Any, readings: Any, row: Any) -> Any:
    def number(observation: Any, readings: Any, row: Any) -> Any:
        readings[row, 0] = observation
        return 1

    def entries(observation: Any, readings: Any, row: Any) -> Any:
        count = 0
        for entry in literal_unroll(observation):
            if count < readings.shape[1]:
                readings[row, count] = entry
            count += 1
        return count

    def array(observation: Any, readings: Any, row: Any) -> Any:
        for axis in range(min(observation.size, readings.shape[1])):
            readings[row, axis] = observation.flat[axis]
        return observation.size

    for kinds, implementation in (
        ((types.Number, types.Boolean), number),
        (types.BaseTuple, entries),
        (types.Array, array),
    ):
        if isinstance(observation, kinds):
            return implementation
    return lambda observation, readings, row: 0


@intrinsic  # type: ignore[untyped-decorator]
def borrowed(_: Any, argument: Any) -> Any:
    """Return a kernel's argument without reference counts, since its caller keeps it alive.

    The user's code may allocate, so the loop around it cannot be a `lean_kernel`. Counting
    references to the loop's own arrays and generator would then double the time of a step.
    """

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            for index, part in enumerate(kind):
                stripped = strip(context, builder, part, builder.extract_value(value, index))
                value = builder.insert_value(value, stripped, index)
        elif isinstance(kind, types.Array | types.NumPyRandomGeneratorType):
            fields = cgutils.create_struct_proxy(kind)(context, builder, value=value)
            fields.meminfo = cgutils.get_null_value(fields.meminfo.type)
            value = fields._getvalue()
        return value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return strip(context, builder, argument, arguments[0])

    return argument(argument), generate
