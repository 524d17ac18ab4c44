"""The benchmarks, on the host and the simulated GPU. Times mean nothing here, but footprints do."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

BUILD = Path(os.environ["CISTERN_BUILD"])
SUITE = Path(__file__).parents[2] / "benchmark" / "suite"

JOB = """Action,Pointer,Size,Stream
allocate,0x1,67108864,0
allocate,0x2,67108864,1
free,0x2,67108864,1
"""


class SuiteTest(unittest.TestCase):
    def setUp(self) -> None:
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        (self.folder / "job.csv").write_text(JOB)
        # A build with no peers, whatever the real one has.
        (self.folder / "bin").symlink_to(BUILD / "bin")

    def install_driver(self, name: str, cupti: str = "") -> None:
        simulated = BUILD / "lib" / "simulated"
        (self.folder / "libcuda.so.1").symlink_to(simulated / name)
        (self.folder / "libcupti.so.13").symlink_to(simulated / (cupti or name))

    def suite(self, *words: str, code: int = 0) -> subprocess.CompletedProcess[str]:
        process = subprocess.run(
            [sys.executable, "-B", str(SUITE), *words],
            cwd=self.folder,
            env=os.environ | {"LD_LIBRARY_PATH": str(self.folder)},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(process.returncode, code, process.stdout + process.stderr)
        return process

    def measure(self, *words: str, code: int = 0) -> subprocess.CompletedProcess[str]:
        quick = ["--build", str(self.folder), "--rounds=1", "--milliseconds=1"]
        return self.suite(*words, *quick, code=code)

    def figures(self, place: str) -> Any:
        return json.loads((self.folder / f"{place}.json").read_text())["figures"]


class Measuring(SuiteTest):
    def test_plays_the_stored_traces_unless_others_are_named(self) -> None:
        self.install_driver("libdriver_with_pool.so")
        self.measure("gpu", "--rows=^trace/prefetch", "--contenders=native")
        self.assertEqual(set(self.figures("gpu")["native"]), {"trace/prefetch_two_streams"})
        self.assertEqual(len(list(self.folder.glob("traces/*.csv"))), 9)

    def test_runs_every_host_row_and_says_why_a_peer_is_absent(self) -> None:
        chosen = ["--contenders=cistern|glibc|umf-scalable", "--rows=^(?!small/blocks_10000000)"]
        output = self.measure("host", "job.csv", *chosen).stdout
        figures = self.figures("host")
        self.assertEqual(len(figures["glibc"]), 16)
        self.assertEqual(set(figures["cistern"]) - set(figures["glibc"]), {"query", "trace/job"})
        # Each of glibc's blocks has a header of 8 bytes, and a size that is a multiple of 16.
        self.assertAlmostEqual(figures["glibc"]["bookkeeping"]["64"], 16, delta=1)
        self.assertIn("- UMF, scalable is absent: not built; it needs the package umf", output)
        self.assertIn("| time / mimalloc's: at most 1 | - | not measured |", output)

    def test_measures_held_memory_from_outside_on_both_kinds_of_stream(self) -> None:
        self.install_driver("libdriver_with_pool.so")
        self.measure("gpu", "job.csv", "--rows=trace|created")
        figures = self.figures("gpu")
        for row in "trace/job", "created/job":
            self.assertEqual(figures["driver"][row]["held"], 1)
            for key in "cistern", "declared", "native":
                self.assertEqual(figures[key][row]["held"], figures[key][row]["own_held"])

    def test_counts_the_drivers_calls_in_the_first_pass_and_the_fourth(self) -> None:
        self.install_driver("libdriver_with_pool.so")
        output = self.measure("gpu", "job.csv", "--rows=^trace", "--contenders=driver").stdout
        figures = self.figures("gpu")
        # This pool sends both blocks to the driver and back in every pass.
        for which in "first", "fourth":
            self.assertEqual(figures["driver"]["trace/job"][f"{which}_driver_allocations"], 2)
            self.assertEqual(figures["driver"]["trace/job"][f"{which}_driver_calls"], 4)
        self.assertIn("### Traces: driver calls in the fourth pass", output)

    def test_says_why_the_drivers_calls_were_not_counted(self) -> None:
        self.install_driver("libdriver_with_pool.so", cupti="libstub_cuda.so")
        output = self.measure("gpu", "job.csv", "--rows=trace", "--contenders=native").stdout
        self.assertIn(
            "not counted for Cistern, backing=native: CUPTI has no cuptiSubscribe", output
        )
        self.assertNotIn("### Traces: driver", output)
        self.assertIn("in the fourth pass, worst trace: none | - | not measured |", output)
        self.assertGreaterEqual(self.figures("gpu")["native"]["trace/job"]["held"], 1)

    def test_marks_the_pools_own_count_for_pinned_and_managed_memory(self) -> None:
        self.install_driver("libdriver_with_pool.so")
        specs = ["cuda:0,memory=pinned", "cuda:0,memory=managed"]
        words = ["job.csv", "--rows=trace", "--contenders=native", *(f"--spec={s}" for s in specs)]
        output = self.measure("gpu", *words).stdout
        for spec in specs:
            row = self.figures("gpu")[spec]["trace/job"]
            self.assertEqual(row["held"], row["own_held"])
            self.assertIn(f"| Cistern, {spec} | {row['held']:.3f} † |", output)
        self.assertNotRegex(output, "backing=native.*†")

    def test_takes_no_more_managed_memory_than_the_device_has_free(self) -> None:
        self.install_driver("libdriver_with_pool.so")
        (self.folder / "huge.csv").write_text("Action,Pointer,Size\nallocate,1,0x1500000000\n")
        words = ["huge.csv", "--rows=trace", "--contenders=^$", "--spec=cuda:0,memory=managed"]
        self.assertRegex(self.measure("gpu", *words, code=1).stdout, "failed on trace/huge.*limit")

    def test_measures_a_further_spec(self) -> None:
        words = ["host", "job.csv", "--rows=trace", "--contenders=cistern", "--spec=os,limit=100M"]
        output = self.measure(*words, code=1).stdout
        self.assertIn("- Cistern, os,limit=100M failed on trace/job: ", output)
        self.assertEqual(set(self.figures("host")), {"cistern"})

    def test_churns_on_several_threads_and_streams(self) -> None:
        self.install_driver("libdriver_with_pool.so")
        self.measure("gpu", "--rows=log_8|streams_10$", "--contenders=declared")
        rows = self.figures("gpu")["declared"]
        self.assertEqual(set(rows), {"churn/log_8", "scaling/streams_10"})
        self.assertGreater(rows["churn/log_8"]["ns"], 0)

    def test_goes_on_after_an_allocator_fails(self) -> None:
        self.install_driver("libdriver_with_pool.so")
        (self.folder / "huge (1).csv").write_text("Action,Pointer,Size\nallocate,1,0x1500000000\n")
        traces = ["job.csv", "huge (1).csv"]
        output = self.measure("gpu", *traces, "--rows=trace|created/job", code=1).stdout
        self.assertRegex(output, r"cuMemAllocAsync failed on trace/huge \(1\): .*csv:2: ")
        self.assertIn("| cuMemAllocAsync | 1.000 | failed | - |", output)
        self.assertEqual(set(self.figures("gpu")["driver"]), {"trace/job", "created/job"})

    def test_says_when_there_is_no_gpu(self) -> None:
        self.install_driver("libstub_cuda.so")
        process = self.measure("gpu", "job.csv", code=1)
        self.assertEqual(process.stdout, "")
        self.assertIn("needs an NVIDIA GPU: cuInit failed", process.stderr)

    def test_names_the_cause_of_bad_input(self) -> None:
        for words, cause in [
            (["host", "missing.csv"], "missing.csv"),
            (["host", "job.csv", "./job.csv"], "a file name of its own"),
            (["host", "--rows=("], "--rows"),
            (["host", "--rows=nothing", "--contenders=cistern"], "no row and contender match"),
        ]:
            self.assertIn(cause, self.measure(*words, code=2).stderr)
        self.assertIn("does not hold", self.suite("plot", "job.csv", code=2).stderr)


class Reporting(SuiteTest):
    """On made-up figures, whose ratios are known."""

    def setUp(self) -> None:
        super().setUp()

        def traces(ns: float, held: float) -> dict[str, dict[str, float]]:
            return {"trace/a": {"ns": ns / 2, "held": 1}, "trace/b": {"ns": ns * 2, "held": held}}

        figures = {
            "cistern": traces(100, 1.0404),
            "native": traces(100, 1.3),
            "stable": traces(40, 1.1),
            "driver": traces(700, 1.1),
            "rmm": traces(400, 2),
            "rmm-half": traces(300, 9),
        }
        for row, first in ("trace/a", 30), ("trace/b", 401):
            figures["native"][row] |= {
                "first_driver_allocations": first,
                "fourth_driver_allocations": 0,
            }
        results = {
            "place": "gpu",
            "hardware": "A <made-up> GPU",
            "cores": 16,
            "titles": {key: key.upper() for key in figures},
            "rows": ["trace/a", "trace/b"],
            "figures": figures,
        }
        (self.folder / "run.json").write_text(json.dumps(results))

    def test_judges_each_target_against_the_best_form_of_its_peer(self) -> None:
        output = self.suite("tables", "run.json").stdout
        self.assertIn("worst trace: at most 1.08 | 1.040 | met |", output)
        self.assertIn("geometric mean: at most 1.035 | 1.020 | met |", output)
        self.assertIn("worst trace: at most 1.25 | 1.300 | **missed** |", output)
        self.assertIn("geometric mean: at most 1.12 | 1.140 | **missed** |", output)
        self.assertIn("first pass, worst trace: at most 400 | 401 | **missed** |", output)
        self.assertIn("fourth pass, worst trace: none | 0 | met |", output)
        self.assertIn("`cuMemAllocAsync`: at least 8 | 7.00 | **missed** |", output)
        self.assertIn("RMM (RMM-HALF): at least 2 | 3.00 | met |", output)
        self.assertIn("`backing=stable`, worst trace: at most 2 | 2.50 | **missed** |", output)
        self.assertIn("UMF: at least 1 | - | not measured |", output)

    def test_plots_the_faster_lower_and_the_tighter_further_left(self) -> None:
        image = ElementTree.fromstring(self.suite("plot", "run.json").stdout)
        means = [
            image.findall(f".//*[@id='{key}']//{{*}}use") for key in ("cistern", "driver", "rmm")
        ]
        cistern, driver, rmm = ((float(dot.attrib["x"]), float(dot.attrib["y"])) for [dot] in means)
        self.assertTrue(cistern[0] < driver[0] < rmm[0])
        self.assertTrue(cistern[1] > rmm[1] > driver[1])
        self.assertIn("A <made-up> GPU", "".join(image.itertext()))


if __name__ == "__main__":
    unittest.main()
