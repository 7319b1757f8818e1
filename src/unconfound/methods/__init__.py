"""One file for each method or family. Every file here registers its own methods on import."""

import importlib
import pkgutil

from unconfound.distributed import whole_batch
from unconfound.methods.base import (
    Method,
    Needs,
    Task,
    method_class,
    method_names,
    register_method,
)
from unconfound.methods.batch import Batch, TargetBatch
from unconfound.methods.erm import Erm, ErmSettings
from unconfound.settings import setting

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = [
    "Batch",
    "Erm",
    "ErmSettings",
    "Method",
    "Needs",
    "TargetBatch",
    "Task",
    "method_class",
    "method_names",
    "register_method",
    "setting",
    "whole_batch",
]
