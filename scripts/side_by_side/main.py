"""Times workloads on tjit and on its peers. An engine is timed only after it has given the right answer."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import report
from case import Case, WrongAnswer, arrays_in, machine_to_ourselves
from peers import PEERS, Workers

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="GRAPH.toml or MODEL.onnx=INPUTS.npz; by default all of graphs/benchmarks")
    add(
        "--tjit", default=str(ROOT / "scripts/tjit"), metavar="PROGRAM", help="the tjit to time; '' for the peers alone"
    )
    add("--peers", default=",".join(PEERS), metavar="A,B", help="by default %(default)s")
    add("--reuse", action="store_true", help="take a peer's time from an earlier run, where there is one")
    add("--saved", default=ROOT / "build/benchmark", type=Path, metavar="DIR", help="where data and times are kept")
    add("--exclusive", default=[], type=shlex.split, metavar="PREFIX", help="held while timing, as in 'flock FILE'")
    add("--table", type=Path, metavar="FILE.md", help="also write the table here")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups")
    arguments = parser.parse_args()

    arguments.peers = [name for name in arguments.peers.split(",") if name]
    if unknown := [name for name in arguments.peers if name not in PEERS]:
        parser.error(f"there is no peer '{unknown[0]}'; choose from {', '.join(PEERS)}")
    if arguments.tjit and not shutil.which(arguments.tjit):
        parser.error(f"there is no program {arguments.tjit}")
    workloads = arguments.workloads or sorted(map(str, ROOT.glob("graphs/benchmarks/*.toml")))
    try:
        arguments.cases = [Case.named(workload, arguments.saved) for workload in workloads]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return arguments


def time_tjit(program: str, case: Case, prefix: list[str]) -> float | None:
    """The first run also fills the kernel cache, so the second spends no time on compiling."""
    bench = [program, "bench", str(case.graph), "--backend=omp", f"--input={case.folder / 'values'}", "--json"]
    try:
        with tempfile.TemporaryDirectory() as results:
            subprocess.run([*bench, "--runs=1", f"--out={results}"], check=True, capture_output=True, text=True)
            case.check(arrays_in(Path(results)))
        with machine_to_ourselves(prefix):
            timed = subprocess.run(bench, check=True, capture_output=True, text=True)
        return float(json.loads(timed.stdout)["median_ms"])
    except subprocess.CalledProcessError as error:
        print(f"{case.name} on tjit: exit status {error.returncode}: {error.stderr.strip()}", file=sys.stderr)
    except WrongAnswer as error:
        print(f"{case.name} on tjit: {error}", file=sys.stderr)
    return None


def compare(case: Case, workers: Workers, arguments: argparse.Namespace) -> report.Row:
    if not case.is_prepared():
        try:
            workers.prepare(case)
        except Exception as error:  # The graph may use anything that the translation or the peer lacks.
            print(f"{case.name} has no reference answer: {error!r}", file=sys.stderr)
            return report.Row(case.name, {}, None)
    peers = [name for name in arguments.peers if case.graph.suffix in PEERS[name].suffixes]
    for name in peers:
        if not (arguments.reuse and name in case.saved_times()):
            case.save_time(name, workers.time(name, case))
    own = time_tjit(arguments.tjit, case, arguments.exclusive) if arguments.tjit else None
    return report.Row(case.name, {name: case.saved_times()[name] for name in peers}, own)


def main() -> int:
    arguments = parse_arguments()
    suffixes = {case.graph.suffix for case in arguments.cases}
    columns = [name for name in arguments.peers if suffixes.intersection(PEERS[name].suffixes)]
    workers = Workers(arguments.exclusive)
    rows, lines = [], [report.heading(columns)]
    print(lines[-1], flush=True)
    for case in arguments.cases:
        rows.append(compare(case, workers, arguments))
        lines.append(report.line(rows[-1], columns))
        print(lines[-1], flush=True)
    lines.append("\n" + report.summary(rows))
    print(lines[-1])

    if arguments.table:
        arguments.table.write_text("\n".join(lines) + "\n")
    if arguments.chart:
        report.draw_chart(rows, arguments.chart)
    return int(bool(arguments.tjit) and not all(row.tjit for row in rows))


if __name__ == "__main__":
    sys.exit(main())
