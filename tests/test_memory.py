import platform
import subprocess
import sys

import pytest

_STEPS = """
import resource
from fedmdmn.memory import reusing_freed_memory

def faults_of_a_step():
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        activations = [bytearray(2**23) for _ in range(12)]
        del activations
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

with reusing_freed_memory():
    print(faults_of_a_step())
print(faults_of_a_step())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators differ")
def test_freed_memory_is_reused_during_a_call_and_given_back_after_it():
    during, after = map(int, subprocess.check_output([sys.executable, "-c", _STEPS]).split())
    assert during < after / 10
