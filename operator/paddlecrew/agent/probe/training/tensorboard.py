"""Passes on what a program gives to VisualDL or TensorBoard, once the writer itself has made a number of it."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import Any, Callable

from ..events import emit
from ..patching import around, has_parameters
from .steps import steps


def attach_visualdl(module: Any) -> None:
    def add_record(usual: Callable[..., Any], writer: Any, record: Any, *args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            values = {each.tag: each.value for each in record.values if each.HasField("value")}
            for each in record.values:
                if each.HasField("tag_value"):
                    values[f"{each.tag}/{each.tag_value.tag}"] = each.tag_value.value
            _report(values, str(writer.get_logdir()))
        return usual(writer, record, *args, **kwargs)

    if has_parameters(getattr(module, "RecordFileWriter", None), "add_record", "record"):
        around(module.RecordFileWriter, "add_record", add_record)


def attach_tensorboard(module: Any) -> None:
    group = threading.local()

    def add_scalars(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        group.is_open = True
        try:
            return usual(*args, **kwargs)
        finally:
            group.is_open = False

    def add_summary(usual: Callable[..., Any], writer: Any, summary: Any, *args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            folder, member = str(writer.get_logdir()), ""
            # The scalars of a group share one tag, and each gets a folder that is named after it.
            if getattr(group, "is_open", False):
                folder, member = "", "/" + os.path.basename(folder)
            scalars = (each for each in summary.value if each.HasField("simple_value"))
            _report({each.tag + member: each.simple_value for each in scalars}, folder)
        return usual(writer, summary, *args, **kwargs)

    if has_parameters(getattr(module, "FileWriter", None), "add_summary", "summary"):
        around(module.FileWriter, "add_summary", add_summary)
    if has_parameters(getattr(module, "SummaryWriter", None), "add_scalars", "main_tag"):
        around(module.SummaryWriter, "add_scalars", add_scalars)


def _report(values: dict[str, float], folder: str) -> None:
    if values:
        emit("scalars", values=values, step=steps.step, folder=folder[-200:])
