"""A test double for GitHub's runner, which knows just enough to run the steps of action.yml."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

ROOT = Path(__file__).resolve().parents[3]
ACTION = YAML(typ="safe").load(ROOT / "action.yml")


@dataclass
class Outcome:
    status: int = 0
    steps_run: list[str] = field(default_factory=list)
    log: str = ""
    summary: str = ""
    outputs: dict[str, str] = field(default_factory=dict)


def expand(template: str, context: dict[str, str]) -> str:
    """As on GitHub, a name that the context lacks is empty."""
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context.get(match[1], ""), template)


def holds(condition: str, context: dict[str, str]) -> bool:
    for comparison in condition.split(" && "):
        name, operator, quoted = comparison.split(" ")
        is_equal = context.get(name, "") == quoted.strip("'")
        if is_equal != {"==": True, "!=": False}[operator]:
            return False
    return True


class Runner:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cache = folder / "cache"
        self.temporary = folder / "temporary"
        self.temporary.mkdir()

    def run(self, workspace: Path, github: dict[str, str], inputs: dict[str, str]) -> Outcome:
        """`github` has the entries of that context, such as `event_name`."""
        context = {f"inputs.{name}": entry.get("default", "") for name, entry in ACTION["inputs"].items()}
        context |= {f"inputs.{name}": value for name, value in inputs.items()}
        context |= {f"github.{name}": value for name, value in github.items()}

        outcome = Outcome()
        for step in ACTION["runs"]["steps"]:
            if outcome.status != 0 or ("if" in step and not holds(step["if"], context)):
                continue
            outcome.steps_run.append(step["name"])
            if "run" in step:
                outputs = self.run_script(step, workspace, context, outcome)
            else:
                outputs = self.use_cache(step, context)
            context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}

        outcome.outputs = {name: expand(entry["value"], context) for name, entry in ACTION["outputs"].items()}
        return outcome

    def run_script(
        self, step: dict[str, Any], workspace: Path, context: dict[str, str], outcome: Outcome
    ) -> dict[str, str]:
        with (
            tempfile.NamedTemporaryFile("r", dir=self.folder) as outputs,
            tempfile.NamedTemporaryFile("r", dir=self.folder) as summary,
        ):
            variables = {name: expand(value, context) for name, value in step.get("env", {}).items()}
            variables |= {
                "GITHUB_ACTION_PATH": str(ROOT),
                "GITHUB_EVENT_NAME": context["github.event_name"],
                "GITHUB_SHA": context["github.sha"],
                "GITHUB_OUTPUT": outputs.name,
                "GITHUB_STEP_SUMMARY": summary.name,
                "RUNNER_TEMP": str(self.temporary),
            }
            ended = subprocess.run(
                [step["shell"], "-eo", "pipefail", "-c", expand(step["run"], context)],
                cwd=workspace / expand(step.get("working-directory", "."), context),
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            outcome.status = ended.returncode
            outcome.log += ended.stdout
            outcome.summary += summary.read()
            return dict(line.split("=", 1) for line in outputs.read().splitlines())

    def use_cache(self, step: dict[str, Any], context: dict[str, str]) -> dict[str, str]:
        path = expand(step["with"]["path"], context)
        entry = self.cache / expand(step["with"]["key"], context)
        match step["uses"].split("@")[0]:
            case "actions/cache/save":
                shutil.copytree(path, entry)
            case "actions/cache/restore":
                if entry.exists():
                    shutil.rmtree(path, ignore_errors=True)
                    shutil.copytree(entry, path)
                    return {"cache-hit": "true"}
            case other:
                raise NotImplementedError(other)
        return {}
