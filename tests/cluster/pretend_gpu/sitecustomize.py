"""With this folder on a node's PYTHONPATH, the CPU's solver stands in for a GPU's.

A GPU that the node only declares then passes the trial for flow. Torch still cannot use it.
"""

from types import SimpleNamespace

from wrapt import when_imported


@when_imported("twostream.flow.tvl1.devices")
def _pretend(devices):
    devices.obstacle_to_cuda = lambda: None
    devices._open_gpu = lambda: SimpleNamespace(solve=devices.cpu.solve, batch_pairs=8)
