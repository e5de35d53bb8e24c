"""Times workloads on tjit and on its peers. An engine is timed only after it has given the right answer."""

import argparse
import os
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import peers
import report
from case import Case, Footing
from comparison import Comparison

ROOT = Path(__file__).resolve().parents[2]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="GRAPH.toml[:NAME=N,...] or MODEL.onnx=INPUTS.npz; by default graphs/benchmarks")
    add(
        "--tjit", default=str(ROOT / "scripts/tjit"), metavar="PROGRAM", help="the tjit to time; '' for the peers alone"
    )
    add("--backend", default="omp", choices=peers.PEERS, help="tjit's, which also decides where the peers run")
    add("--arch", help="tjit's, such as avx2 or sm_90a")
    add("--peers", metavar="A,B", help="; ".join(f"{key}: {','.join(names)}" for key, names in peers.PEERS.items()))
    add("--reuse", action="store_true", help="take a peer's time from an earlier run, where there is one")
    add("--reuse-from", type=Path, metavar="FILE.json", help="the same, from what an earlier --json wrote")
    add("--saved", default=ROOT / "build/benchmark", type=Path, metavar="DIR", help="where data and times are kept")
    add("--exclusive", default=[], type=shlex.split, metavar="PREFIX", help="held while timing, as in 'flock FILE'")
    add("--patience", default=600, type=float, metavar="SECONDS", help="for one engine on one workload")
    add("--table", type=Path, metavar="FILE.md", help="also write the table here")
    add("--json", type=Path, metavar="FILE.json", help="also write the times here")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups")
    add = parser.add_argument_group("with --backend=cuda").add_argument
    add("--precision", default="f32", choices=("f32", "tf32"), help="of every engine's f32 products")
    add("--autotune", action="store_true", help="let torch.compile search for its kernels, which takes minutes")
    add("--jobs", default=len(os.sched_getaffinity(0)), type=int, metavar="N", help="how many compile at a time")
    add("--rehearse", action="store_true", help="run the peers on the CPU, to try everything without a GPU")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments = parser.parse_args()
    known = peers.PEERS[arguments.backend]
    names = list(known) if arguments.peers is None else [name for name in arguments.peers.split(",") if name]
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no peer '{unknown[0]}'; choose from {', '.join(known)}")
    if arguments.tjit and not shutil.which(arguments.tjit):
        parser.error(f"there is no program {arguments.tjit}")
    device = "cuda" if arguments.backend == "cuda" and not arguments.rehearse else "cpu"
    arguments.footing = Footing(arguments.backend, device, arguments.precision, arguments.autotune)
    workloads = arguments.workloads or sorted(map(str, ROOT.glob("graphs/benchmarks/*.toml")))
    try:
        arguments.cases = [Case.named(workload, arguments.footing, arguments.saved) for workload in workloads]
        arguments.earlier = report.read_json(arguments.reuse_from) if arguments.reuse_from else []
    except (OSError, ValueError) as error:
        parser.error(str(error))
    suffixes = {case.graph.suffix for case in arguments.cases}
    arguments.peers = {name: known[name] for name in names if suffixes.intersection(known[name].suffixes)}
    return arguments


def restore_times(cases: list[Case], earlier: list[report.Row]) -> None:
    times = {row.name: row.peers for row in earlier}
    for case in cases:
        for peer, milliseconds in times.get(case.name, {}).items():
            if milliseconds:
                case.save_time(peer, milliseconds)


def ready_the_gpu(comparison: Comparison, arguments: argparse.Namespace) -> dict[str, Any]:
    start = time.perf_counter()
    comparison.compile_ahead(arguments.cases, arguments.jobs)
    print(f"Compiling and checking took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    machine = comparison.worker("inductor").run(peers.call, "torch_gpu", "describe_machine", arguments.footing.device)
    return dict(machine)


def compare_all(comparison: Comparison, arguments: argparse.Namespace) -> list[report.Row]:
    """The files are written again after each workload, so a run that is cut short leaves what it had."""
    machine = ready_the_gpu(comparison, arguments) if arguments.backend == "cuda" else {}
    table = report.Table(arguments.peers, [case.name for case in arguments.cases], machine.get("copy_bytes_per_second"))
    rows: list[report.Row] = []
    lines: list[str] = []

    def publish(line: str) -> None:
        lines.append(line)
        print(line, flush=True)
        if arguments.table:
            arguments.table.write_text("\n".join(lines) + "\n")
        if arguments.json:
            report.write_json(rows, machine, arguments.json)

    if table.copy_speed:
        publish(f"{machine['device']}, on which a copy reads and writes {table.copy_speed / 1e9:.0f} GB/s.\n")
    publish(table.heading())
    for case in arguments.cases:
        rows.append(comparison.compare(case))
        publish(table.line(rows[-1]))
    publish("\n" + report.summary(rows))
    return rows


def main() -> int:
    arguments = parse_arguments()
    peers.set_environment(arguments.footing)
    restore_times(arguments.cases, arguments.earlier)
    reuse = arguments.reuse or bool(arguments.reuse_from)
    flags = [f"--arch={arguments.arch}"] if arguments.arch else []
    bench = [arguments.tjit, "bench", *flags] if arguments.tjit else []
    comparison = Comparison(bench, arguments.peers, reuse, arguments.exclusive, arguments.patience)
    try:
        rows = compare_all(comparison, arguments)
    finally:
        comparison.stop()
    if arguments.chart:
        report.draw_chart(rows, arguments.chart)
    return int(bool(arguments.tjit) and not all(row.tjit for row in rows))


if __name__ == "__main__":
    sys.exit(main())
