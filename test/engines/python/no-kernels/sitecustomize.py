"""Lets SGLang start on CPUs, on PyTorch's own operators.

It imports `sgl_kernel` whatever its backends are, and that is published only for GPUs. Here the names can be
imported, and a call to any of them fails.
"""

import sys
from importlib.machinery import ModuleSpec


class Finder:
    def find_spec(self, name, path=None, target=None):
        # SGLang reads values from `scalar_type`, and has its own for when that is missing.
        if name.split(".")[0] == "sgl_kernel" and not name.endswith(".scalar_type"):
            return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__getattr__ = kernel


def kernel(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*args, **kwargs):
        raise NotImplementedError(f"the kernel {name} is not installed")

    return missing


sys.meta_path.append(Finder())
