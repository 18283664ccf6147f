"""The estimate from assembly against the reports of Intel's KernelCost.

    python -m benchmarks.igc FOLDER

FOLDER holds a folder for each kernel, with DEVICE.asm and DEVICE.kci.txt for each device.
"""

import argparse
import re
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from loopcost.extractors.cost.gen.blocks import build_blocks
from loopcost.extractors.cost.gen.branches import jump_chances
from loopcost.extractors.cost.gen.estimate import AssemblyEstimate, Rules, estimate_assembly
from loopcost.extractors.cost.gen.functions import find_functions
from loopcost.extractors.cost.gen.loops import find_loops
from loopcost.extractors.cost.gen.platforms import choose_platform
from loopcost.extractors.cost.gen.probabilities import block_probabilities
from loopcost.extractors.cost.gen.rules import POINTS
from loopcost.extractors.cost.gen.schedule import block_cost
from loopcost.extractors.cost.gen.totals import add_up
from loopcost.extractors.cost.value import Cost
from loopcost.extractors.frontends.gen import read_assembly
from loopcost.extractors.ir.limits import ASSUMED_TRIPS


@dataclass(frozen=True)
class Report:
    """`bodies` has the cost outside loops, and then that of each loop's body."""

    probabilities: list[float]
    block_cycles: list[int]
    total: Cost
    bodies: list[Cost]


@dataclass(frozen=True)
class Case:
    kernel: str
    device: str
    assembly: str
    report: Report


def read_cases(folder: Path) -> list[Case]:
    cases = []
    for path in sorted(folder.glob("*/*.kci.txt")):
        device = path.name.removesuffix(".kci.txt")
        assembly = path.with_name(f"{device}.asm").read_text(encoding="utf-8")
        report = read_report(path.read_text(encoding="utf-8"))
        cases.append(Case(path.parent.name, device, assembly, report))
    return cases


def read_report(text: str) -> Report:
    blocks = re.findall(r"\((0x\w+)/0x\w+\);\s+cycles = (\d+)", text)
    figures = re.findall(r"Cycles.* = (\d+)\s.*Loaded.* = (\d+)\s.*Stored.* = (\d+)", text)
    total, *bodies = (Cost(*map(float, three)) for three in figures)
    probabilities = [int(points, 16) / POINTS for points, _ in blocks]
    return Report(probabilities, [int(cycles) for _, cycles in blocks], total, bodies)


def replay(case: Case) -> Report:
    """The report that Intel's rules give from the assembly, with Intel's own block cycles."""
    program = read_assembly(case.assembly)
    platform = choose_platform(program, None)
    blocks = build_blocks(program, platform)
    functions = find_functions(blocks)
    forest = find_loops(blocks, functions, Rules.IGC)
    chances = jump_chances(blocks, platform)
    probabilities = block_probabilities(blocks, functions, forest, chances, Rules.IGC)
    live = sorted(functions[-1].order)
    costs = [block_cost(block.instructions, platform) for block in blocks]
    for index, cycles in zip(live, case.report.block_cycles, strict=True):
        costs[index] = replace(costs[index], cycles=cycles)
    trips = [ASSUMED_TRIPS] * len(forest.loops)
    totals = add_up(blocks, functions, forest, costs, probabilities, trips, Rules.IGC)
    kernel = totals.functions[-1]
    bodies = [kernel.body, *(loop.body for loop in totals.loops)]
    chosen = [probabilities[index] for index in live]
    return Report(chosen, case.report.block_cycles, kernel.total, bodies)


def cycle_error(case: Case, estimate: AssemblyEstimate) -> float:
    return abs(estimate.cost.cycles / case.report.total.cycles - 1)


def bytes_match(case: Case, estimate: AssemblyEstimate) -> bool:
    return replace(estimate.cost, cycles=0) == replace(case.report.total, cycles=0)


def _row(name: str, results: Sequence[tuple[Case, AssemblyEstimate]]) -> str:
    errors = [cycle_error(*result) for result in results]
    same_blocks = [
        block.cycles == cycles
        for case, estimate in results
        for block, cycles in zip(estimate.blocks, case.report.block_cycles, strict=True)
    ]
    cells = (
        name,
        len(results),
        sum(replay(case) == case.report for case, _ in results),
        sum(bytes_match(*result) for result in results),
        errors.count(0),
        f"{statistics.median(errors):.1%}",
        f"{max(errors):.1%}",
        f"{sum(same_blocks)} of {len(same_blocks)}",
    )
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare estimates with Intel's reports.")
    parser.add_argument("folder", type=Path)
    cases = read_cases(parser.parse_args().folder)
    if not cases:
        parser.error("the folder has no KERNEL/DEVICE.kci.txt")
    start = time.process_time()
    results = [(case, estimate_assembly(case.assembly, Rules.IGC)) for case in cases]
    seconds = time.process_time() - start
    print(
        "| Device | Reports | Replayed exactly | Bytes exact | Cycles exact "
        "| Median error | Worst error | Blocks exact |"
    )
    print("|---" * 8 + "|")
    for device in sorted({case.device for case in cases}):
        print(_row(device, [result for result in results if result[0].device == device]))
    print(_row("all", results))
    instructions = sum(estimate.instructions for _, estimate in results)
    print(f"\n{1e6 * seconds / instructions:.0f} microseconds of CPU time for each instruction")


if __name__ == "__main__":
    main()
