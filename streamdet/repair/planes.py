"""The repair of samples that are in planes already, as the detector's blocks are."""

from streamdet.compiled.address import refer
from streamdet.compiled.jit import lean_kernel
from streamdet.compiled.vector import LANES, if_less, load, splat, store, zeros
from streamdet.repair.block import repair_block
from streamdet.repair.tuning import BLOCK, MARGIN
from streamdet.repair.workspace import START, Workspace, workspace
from streamdet.stream import Array


def idle_arguments() -> tuple[Workspace, Array, int]:
    """Arguments with which ``repair_planes`` does nothing."""
    return workspace(True), zeros(2, 0), 0


def compile_repair() -> None:
    """Compile now. A live stream would lose samples if that waited for its first impulse."""
    repair_planes(*idle_arguments())


@lean_kernel
def repair_planes(work: Workspace, x: Array, size: int) -> bool:
    """Repair so many samples in place, a multiple of 16. Returns whether any may have changed."""
    w, done, changed = refer(work), 0, False
    while done < size:
        origin = max(done - MARGIN, 0)
        count = min(size - origin, BLOCK)
        for n in range(0, BLOCK, LANES):
            store(w.samples, START + n, load(x, origin + n) if n < count else splat(0j))
        own_end = count if origin + count == size else count - MARGIN
        if repair_block(w, START, START + count):
            changed = True
            for n in range(done - origin, own_end, LANES):
                repaired, received = load(w.samples, START + n), load(x, origin + n)
                store(x, origin + n, if_less(0.0, load(w.variances, START + n), repaired, received))
        done = origin + own_end
    return changed
