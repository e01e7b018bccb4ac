"""What a composite computes, as a value that a compiled kernel can be looked up by."""

from typing import NamedTuple

from landloom.kernels.formulas import Formula

REFLECTANCE_FLOOR = 1e-4  # as in ESA's older products, so that ratios stay in range and agree between providers
CALL_PX = 65536  # pixels in one call of the kernel, so that its compilation does not depend on the tile's shape
NETWORK_DEPTHS = (1, 4, 8, 12, 16, 24, 32, 48)  # stacks are padded to one of these; deeper ones to a multiple of 32


class Reduction(NamedTuple):
    """quantile, mean, std, min, max, first, last, mode, or best: the observation with the highest `score`."""

    kind: str
    quantile: float = 0.5
    score: Formula | None = None


class Recipe(NamedTuple):
    bands: tuple[str, ...]
    floored: tuple[bool, ...]  # which of them are reflectance, and so are floored inside formulas
    outputs: tuple[tuple[Formula, Reduction], ...]


def padded_depth(depth: int) -> int:
    """Each depth costs a compilation, so only a few are used."""
    return next((size for size in NETWORK_DEPTHS if size >= depth), -(-depth // 32) * 32)


def is_deep(depth: int) -> bool:
    """Whether a stack is too deep for a sorting network."""
    return depth > NETWORK_DEPTHS[-1]
