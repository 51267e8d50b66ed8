"""Tests that the binary finds the tools that were installed with it. `.ci/wheel` runs this file, and names the WHEEL."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import unittest
from pathlib import Path

ENVIRONMENT = Path(sys.prefix)
PACKAGES = Path(sysconfig.get_path("platlib"))


def doctor(*command: str | Path, **variables: str) -> dict[str, str]:
    """Gives the detail of each finding."""
    output = subprocess.check_output([*command, "doctor", "--format=json"], env={**os.environ, **variables})
    return {finding["part"]: finding["detail"] for finding in json.loads(output)["findings"]}


def install_without_extras(*options: str | Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-index"]
    subprocess.run([*pip, "--ignore-installed", *options, os.environ["WHEEL"]], check=True, capture_output=True)


class Installation(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def assert_has_tools(self, findings: dict[str, str], packages: Path) -> None:
        self.assertIn(f" in {packages}/nvidia/", findings["NVRTC"])
        self.assertIn("CUB and tensor cores", findings["CUDA headers"])
        self.assertIn(f"{PACKAGES.resolve()}/nvidia/", findings["ptxas"])

    def test_a_link_to_the_binary_finds_the_tools(self) -> None:
        link = self.folder / "warpfleet"
        link.symlink_to(ENVIRONMENT / "bin" / "warpfleet")

        self.assert_has_tools(doctor(link), PACKAGES.resolve())

    def test_the_extra_comes_before_a_toolkit(self) -> None:
        (self.folder / "nvidia").symlink_to(PACKAGES / "nvidia")

        findings = doctor(ENVIRONMENT / "bin" / "warpfleet", CUDA_HOME=str(self.folder))

        self.assert_has_tools(findings, PACKAGES.resolve())

    def test_the_extra_has_cupti_where_the_agent_looks(self) -> None:
        libraries = [*PACKAGES.glob("nvidia/cuda_cupti/lib/libcupti.so.12")]
        libraries += PACKAGES.glob("nvidia/cu13/lib/libcupti.so.13")

        self.assertEqual(len(libraries), 1)

    def test_a_target_folder_has_its_own_binary_and_tools(self) -> None:
        install_without_extras("--target", self.folder)
        (self.folder / "nvidia").symlink_to(PACKAGES / "nvidia")

        self.assert_has_tools(doctor(self.folder / "bin" / "warpfleet"), self.folder)
        self.assert_has_tools(doctor(sys.executable, "-m", "warpfleet", PYTHONPATH=str(self.folder)), self.folder)

    def test_a_missing_nvrtc_comes_with_the_command_for_that_environment(self) -> None:
        install_without_extras("--prefix", self.folder)
        [packages] = self.folder.glob("lib*/python*/site-packages")
        (self.folder / "bin" / "pip").touch()

        # The variable stands in for a machine without any NVRTC.
        findings = doctor(self.folder / "bin" / "warpfleet", WARPFLEET_NVRTC=str(packages))

        self.assertIn(f"{self.folder}/bin/pip install nvidia-cuda-nvrtc-cu12 ", findings["NVRTC"])
