"""A dpctl program that knows nothing of Cistern."""

import dpctl
import dpctl.memory

queue = dpctl.SyclQueue("level_zero:gpu")
for value in range(24):
    block = dpctl.memory.MemoryUSMDevice(3_000_000, queue=queue)
    block.memset(value)
    copy = block.copy_to_host()
    print(copy[0], copy[-1], block.get_usm_type())
    del block
