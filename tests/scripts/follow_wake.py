"""A script for gdb, which test_architecture.py runs on a program that raises SIGTRAP twice.

Between the two signals, it notes each visit to a function that is named in the file `symbols`, with
the state word of the cell whose address is in the file `cell`. It writes them to the file `visits`.
"""

import json
from pathlib import Path

import gdb

visits = []


def note(symbol, is_inlined):
    word = gdb.parse_and_eval(f"*(unsigned long long *){state_address}")
    visits.append([symbol, int(word), is_inlined])


class Visit(gdb.Breakpoint):
    def __init__(self, symbol, address, is_inlined):
        super().__init__(f"*{address}", internal=True)
        self.symbol, self.is_inlined = symbol, is_inlined

    def stop(self):
        note(self.symbol, self.is_inlined)
        return False


def functions_at(address):
    """The blocks of the functions that an instruction belongs to, by name, the outermost last."""
    block, found = gdb.block_for_pc(address), {}
    while block:
        if block.function:
            found[block.function.name] = block
        block = block.superblock
    return found


def watch(symbol):
    for place in gdb.decode_line(symbol)[1]:
        functions = functions_at(place.pc)
        if list(functions)[-1].partition(".")[0] == symbol:
            Visit(symbol, place.pc, is_inlined=False)
            continue
        # An inlined copy has no one entrance: a path may skip its first line. So watch every line.
        copy = functions[symbol]
        for each in gdb.newest_frame().architecture().disassemble(copy.start, copy.end - 1):
            address = each["addr"]
            if gdb.find_pc_line(address).pc == address and symbol in functions_at(address):
                Visit(symbol, address, is_inlined=True)


gdb.execute("run")
# The word follows the cell's wl_entry, which is three pointers. The build has no types to ask.
state_address = int(Path("cell").read_text()) + 3 * int(gdb.parse_and_eval("sizeof(void *)"))
for symbol in json.loads(Path("symbols").read_text()):
    watch(symbol)
gdb.execute("continue")
note(None, is_inlined=False)
Path("visits").write_text(json.dumps(visits))
