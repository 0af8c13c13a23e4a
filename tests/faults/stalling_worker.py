"""`manage.py`, but each run stops for good at the point around its write that its item is named after."""

import asyncio
import os
from functools import wraps
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
django.setup()

from config.main import main  # noqa: E402
from runtime.context import RunContext  # noqa: E402
from runtime.tools.gate import Gate  # noqa: E402


async def stall_at(point, context):
    if context.job.request.item["key"] == point:
        Path(f"stalled-{point}").touch()
        await asyncio.sleep(3600)


def stall(owner, name, *, before=None, after=None):
    original = getattr(owner, name)

    @wraps(original)
    async def stalling(self, *arguments):
        context = getattr(self, "_context", self)
        await stall_at(before, context)
        result = await original(self, *arguments)
        await stall_at(after, context)
        return result

    setattr(owner, name, stalling)


stall(Gate, "_carry_out", before="before-intent")
stall(Gate, "_send", before="after-intent", after="after-outcome")
stall(Gate, "record", before="after-call")
stall(RunContext, "execute", after="before-settle")
main()
