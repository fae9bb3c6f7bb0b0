"""Have `ptxas` assemble the PTX of programs and of their gradients. It needs no GPU.

    python -m tools.check_ptx FILE ...

Each file defines `CASES`: dicts of a function `fn`, its mapped `args`, and whether it has a `grad`.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import loopwise as lw


def assemble(ptx: str) -> str:
    """The errors of `ptxas`, if any."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "kernel.ptx")).write_text(ptx)
        command = ["ptxas", "-arch=sm_90", "-O1", "-o", os.devnull, source]
        done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def main(paths: list[str]) -> int:
    if not shutil.which("ptxas"):
        print("skipped: there is no ptxas")
        return 0
    assembled = failed = 0
    for case in (case for path in paths for case in runpy.run_path(path)["CASES"]):
        fn = case["fn"]
        for form in [fn, lw.grad(fn)] if case["grad"] else [fn]:
            try:
                errors = assemble(lw.explain(lw.vmap(form, backend="cuda"), *case["args"]).assembly)
            except lw.UnsupportedError as refusal:
                errors = "" if case.get("may_refuse") else str(refusal)
                print(f"refused {fn.__name__}: {refusal.cause}")
            else:
                assembled += not errors
            if errors:
                failed += 1
                print(f"{fn.__name__}: {errors}")
    print(f"ptxas: {assembled} assembled, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
