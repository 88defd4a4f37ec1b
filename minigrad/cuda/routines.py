"""Importing this registers every GPU routine."""

import importlib
import pkgutil

from minigrad import cuda

for _module in pkgutil.iter_modules(cuda.__path__):
    importlib.import_module(f"minigrad.cuda.{_module.name}")
