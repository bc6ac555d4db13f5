"""Record what an agent sees, says and does.

import dueprocess

dueprocess.instrument(agent="support")

with dueprocess.run("conv-42") as run:
    ...
    run.finish(success=True)
"""

from dueprocess._run import Run, run
from dueprocess._setup import flush, instrument
from dueprocess._tool import tool

__all__ = ["Run", "flush", "instrument", "run", "tool"]
